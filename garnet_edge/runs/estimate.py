"""What follows from a model's lowered steps alone, with no firmware written: its estimate, and its emulator.

Both are cached by content, so a repeat does not wait for TensorFlow.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from garnet_edge.config import Config, find_config, preset_names
from garnet_edge.content import cached_value
from garnet_edge.data.files import Files
from garnet_edge.data.splits import load_splits
from garnet_edge.runs.folder import MODEL_FILES, RunFolder
from garnet_edge.runs.train import require_trainable

if TYPE_CHECKING:
    from garnet_edge.emulation import Emulator
    from garnet_edge.models.graph import ModelGraph


class Estimate(NamedTuple):
    entry: dict[str, Any]
    config: Config
    trained: bool


def firmware_recipe(run: RunFolder) -> str:
    """All that a run's firmware depends on."""
    hardware, limits = run.config.hardware, run.config.budget.limits
    stated = sorted(hardware.model_fields_set & {"lanes", "fold"})
    lanes_follow = limits if "lanes" not in hardware.model_fields_set else {}
    return f"{run.digest(MODEL_FILES[-1])} {hardware.model_dump_json()} {stated} {lanes_follow}\n"


def estimate_of(run: RunFolder, graph: "ModelGraph | None" = None) -> dict[str, Any]:
    """At the lanes that its budget asks for. `graph` is its quantized model, if that is at hand."""

    def make() -> dict[str, Any]:
        from garnet_edge.budget.lanes import fewest_lanes

        return fewest_lanes(graph or run.load_graph("quantized"), run.config.hardware, run.config.budget)

    run.require_models()
    return cached_value("estimate", firmware_recipe(run), make)


def emulator_of(run: RunFolder) -> "Emulator":
    from garnet_edge.emulation import emulate

    return cached_value(
        "emulator", firmware_recipe(run), lambda: emulate(run.load_model("quantized"), run.config.hardware)
    )


def estimate(source: str | Path, data: Files | None = None) -> Estimate:
    """Of a preset's shipped model, of a run folder's, or of an untrained one from a config and some events."""
    is_preset = str(source).lower() in preset_names() and not isinstance(source, Path)
    if not data and (is_preset or Path(source).is_dir()):
        run = RunFolder(find_config(source).parent) if is_preset else RunFolder.open(Path(source))
        return Estimate(estimate_of(run), run.config, trained=True)
    config = require_trainable(source)
    events = load_splits(config, data).training
    from garnet_edge.budget.planning import estimate_untrained

    return Estimate(estimate_untrained(config, events), config, trained=False)
