"""Trains the peers' shapes, and a plain pooled network, in float on the embedded sample: the median of 3 seeds.

uv run python scripts/train_yardsticks.py [garnet-peer|gravnet-peer|pooled ...]

Each is judged at the working points of garnet-trigger.
"""

import sys
import tempfile
from pathlib import Path

from garnet_edge.cli.tables import print_physics
from garnet_edge.config import Config, load_config
from garnet_edge.data.splits import load_splits, tasks_of
from garnet_edge.models.graph import ModelGraph
from garnet_edge.physics.figures import Figures, figures, truth_of
from garnet_edge.training.phases import train_float

SHAPES = Path(__file__).with_name("yardsticks")
SEEDS = (1, 2, 3)


def train_once(shape: Config, seed: int) -> Figures:
    config = shape.model_copy(update={"training": shape.training.model_copy(update={"seed": seed})})
    splits = load_splits(config, None)
    with tempfile.TemporaryDirectory() as scratch:
        model = train_float(config, splits, Path(scratch, "checkpoint.npz"))
    test = splits.test
    return figures(tasks_of(config), config.trigger, ModelGraph(model).predict(test.hits, test.counts), truth_of(test))


def median(runs: list[Figures]) -> Figures:
    """Of each figure on its own, with the error that it has in that run."""
    return {
        output: {
            figure: sorted((run[output][figure] for run in runs), key=lambda it: it.value or 0)[len(runs) // 2]
            for figure in measured
        }
        for output, measured in runs[0].items()
    }


if __name__ == "__main__":
    for shape in sys.argv[1:] or sorted(path.stem for path in SHAPES.glob("*.yaml")):
        judged = load_config(SHAPES / f"{shape}.yaml").model_copy(
            update={"trigger": load_config("garnet-trigger").trigger}
        )
        results = {f"seed {seed}": train_once(judged, seed) for seed in SEEDS}
        print_physics({**results, f"{shape}, median": median(list(results.values()))})
