"""Retrains presets, verifies their firmware, and replaces the weights that `garnet-edge init` gives out.

    uv run python scripts/retrain_presets.py [PRESET ...] [--directory DIR] [--train-only]

The two-shower presets train on more showers than the embedded sample has, which Geant4 simulates into DIR. Work that
is already in DIR is not repeated, so simulation, training and verification can each run on a different machine.
"""

import argparse
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from garnet_edge.cli.tables import print_report
from garnet_edge.config import find_config, load_config, preset_names
from garnet_edge.data.files import SAMPLES
from garnet_edge.data.showers import Showers
from garnet_edge.data.splits import TWO_SHOWERS, Splits, load_splits
from garnet_edge.runs.folder import MODEL_FILES
from garnet_edge.runs.simulate import simulate_to_file
from garnet_edge.runs.train import train_on

SHOWER_COUNT, PLACEMENTS_PER_SHOWER, SIMULATION_SEED = 1200, 6, 62


def add_transposed_rows(showers: Showers) -> Showers:
    """Append each row with x and y exchanged, which is the detector's one exact symmetry."""
    cell_indices = {tuple(cell): index for index, cell in enumerate(showers.cells.tolist())}
    transposed = [cell_indices[y, x, *others] for x, y, *others in showers.cells.tolist()]
    deposits = np.concatenate([showers.deposits, showers.deposits[:, transposed]])
    return replace(showers, deposits=deposits, labels=np.tile(showers.labels, 2))


def load_preset_splits(preset: str, directory: Path) -> Splits:
    config = load_config(preset)
    embedded = load_splits(config, None)
    if not embedded.mixer:
        return embedded
    path, row_count = directory / "pions.npz", SHOWER_COUNT * PLACEMENTS_PER_SHOWER
    if not path.exists():
        simulate_to_file("pions", None, path, False, SHOWER_COUNT, row_count, SIMULATION_SEED)
    # The test events are the embedded ones, so the files give up only a few showers for a test split.
    training = config.training.model_copy(update={"test_share": 0.002})
    splits = load_splits(config.model_copy(update={"training": training}), [SAMPLES / TWO_SHOWERS[0], path])
    assert splits.mixer
    mixer = replace(splits.mixer, showers=add_transposed_rows(splits.mixer.showers))
    return replace(splits, test=embedded.test, mixer=mixer)


def retrain_preset(preset: str, directory: Path, train_only: bool) -> None:
    run = train_on(preset, load_preset_splits(preset, directory), directory / preset)
    if train_only:
        return
    from garnet_edge.runs.report import report  # It needs the C++ toolchain's packages, and training does not.

    content = report(run)
    print_report(run, content)
    if not content.passed:
        sys.exit(f"{preset} failed verification, so its shipped weights stay as they are.")
    for name in MODEL_FILES:
        shutil.copyfile(run.path / name, find_config(preset).parent / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=preset_names())
    parser.add_argument("--directory", type=Path, help="keeps the simulated showers and the runs")
    parser.add_argument("--train-only", action="store_true", help="stops before verification")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for preset in options.presets:
            retrain_preset(preset, options.directory or Path(scratch), options.train_only)


if __name__ == "__main__":
    main()
