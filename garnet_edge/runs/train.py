"""Making a run folder: by training, or from a preset's shipped weights."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from garnet_edge.atomic import replacing
from garnet_edge.config import Config, find_config, load_config, preset_names
from garnet_edge.data.files import Files
from garnet_edge.data.splits import Splits, load_splits, tasks_of
from garnet_edge.errors import ConfigError
from garnet_edge.physics.figures import Figures, figures, truth_of
from garnet_edge.runs.creation import RunInputs, create_run
from garnet_edge.runs.folder import CHECKPOINTS, MODEL_FILES, ModelKind, RunFolder


def require_trainable(source: str | Path) -> Config:
    config = load_config(source)
    if config.model.imported:
        raise ConfigError(f"{source} is of an imported model, which only `garnet-edge import` trains.")
    return config


def train(
    source: str | Path, out: Path, data: Files | None = None, overwrite: bool = False, last_file: str = MODEL_FILES[-1]
) -> RunFolder:
    """Trains a preset or a config file. An interrupted run of the same config and data goes on where it stopped."""
    return train_on(source, load_splits(require_trainable(source), data), out, overwrite, last_file)


def train_on(
    source: str | Path,
    splits: Splits,
    out: Path,
    overwrite: bool = False,
    last_file: str = MODEL_FILES[-1],
    planned: dict[str, Any] | None = None,
) -> RunFolder:
    """`planned` is the untrained model's estimate, if that is at hand."""
    with create_trained_run(source, splits, out, overwrite, last_file, planned):
        pass
    return RunFolder.open(out)


@contextmanager
def create_trained_run(
    source: str | Path,
    splits: Splits,
    output_directory: Path,
    overwrite: bool,
    last_file: str,
    planned: dict[str, Any] | None = None,
) -> Iterator[RunFolder]:
    """Train, then yield the run inside the transaction of `create_run`, so that the caller can add later steps."""
    config = load_config(source)
    origin = hashlib.sha256((config.model_dump_json() + splits.digest()).encode()).hexdigest()
    inputs = RunInputs(config, find_config(source).read_bytes(), splits, origin)
    with create_run(output_directory, inputs, overwrite, last_file) as run:
        if not run.model_file("quantized").exists():
            _train_models(run, config, splits, planned)
        yield run


def _train_models(run: RunFolder, config: Config, splits: Splits, planned: dict[str, Any] | None) -> None:
    from garnet_edge.budget.planning import plan_target
    from garnet_edge.models.build import build_model
    from garnet_edge.training.phases import train_float, train_quantized

    # A wrong quantizer or budget must not wait for the float training.
    build_model(config, splits.training, quantized=True)
    target = plan_target(config, splits.training, planned)
    checkpoints = run.path / CHECKPOINTS
    checkpoints.mkdir(exist_ok=True)
    if not run.model_file("float").exists():
        run.save_model("float", train_float(config, splits, checkpoints / "float.npz"))
    quantized = train_quantized(config, splits, run.load_model("float"), target, checkpoints / "quantized.npz")
    run.save_model("quantized", quantized)
    run.remove_checkpoints()


def init(preset: str, out: Path, overwrite: bool = False) -> RunFolder:
    if preset.lower() not in preset_names():
        raise ConfigError(f"There is no preset '{preset}'. The presets are: {', '.join(preset_names())}.")
    config_file, config = find_config(preset), load_config(preset)
    inputs = RunInputs(config, config_file.read_bytes(), load_splits(config, None), f"shipped {preset.lower()}")
    with create_run(out, inputs, overwrite, MODEL_FILES[-1]) as run:
        for name in MODEL_FILES:
            with replacing(run.path / name) as draft:
                shutil.copyfile(config_file.parent / name, draft)
        run.record_digests(*MODEL_FILES)
    return RunFolder.open(out)


def physics_on_test_events(run: RunFolder, kinds: tuple[ModelKind, ...] = ("float", "quantized")) -> dict[str, Figures]:
    events = run.events()
    predictions = {kind: run.load_graph(kind).predict(events.hits, events.counts) for kind in kinds}
    tasks, truth = tasks_of(run.config), truth_of(events, run.config.model.energy_column)
    return {kind: figures(tasks, run.config.trigger, outputs, truth) for kind, outputs in predictions.items()}
