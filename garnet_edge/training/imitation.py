"""Quantizing an imported model. Fine-tuning follows the float model's outputs, so it needs no truth and no loss."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from garnet_edge.budget.lanes import fewest_lanes
from garnet_edge.budget.pressure import Pressure
from garnet_edge.config import Config
from garnet_edge.data.events import Events
from garnet_edge.data.splits import Splits
from garnet_edge.lowering.model import design_of
from garnet_edge.models.cloning import quantized_twin
from garnet_edge.models.description import Output
from garnet_edge.models.graph import ModelGraph
from garnet_edge.options import Precision
from garnet_edge.precision.search import list_automatic_tensors
from garnet_edge.training.phases import guard_fine_tuning, select_run_precision
from garnet_edge.training.trainer import Trainer

# With this many, one is better spent on events unlike the sample than on the last place.
BITS_WITH_HEADROOM = 12


def calibrated_twin(config: Config, splits: Splits, graph: ModelGraph, by_layer: Mapping[str, Precision]) -> ModelGraph:
    twin = ModelGraph(quantized_twin(graph.model, config.model_precision, by_layer))
    select_run_precision(config, splits, graph, twin, headroom=int(config.precision.activations >= BITS_WITH_HEADROOM))
    # Stated widths, too, must be refused now and not after the fine-tuning.
    if not list_automatic_tensors(twin):
        design_of(twin, config.hardware)
    return twin


def imitate(config: Config, splits: Splits, graph: ModelGraph, twin: ModelGraph, checkpoint: Path) -> None:
    def taught(events: Events) -> Events:
        predicted = graph.predict(events.hits, events.counts)
        return replace(events, columns={name: values.astype("float32") for name, values in predicted.items()})

    lessons = replace(splits, training=taught(splits.training), validation=taught(splits.validation))
    outputs = {name: Output(task="value") for name in graph.outputs}
    as_values = config.model_copy(update={"model": config.model.model_copy(update={"outputs": outputs})})
    model, phase, pressure = twin.build_training_model(), config.training.quantized, None
    if config.learns_widths and config.budget.limits:
        entry = fewest_lanes(twin, config.hardware, config.budget)
        target = config.hardware.model_copy(update={"lanes": entry["lanes"], "fold": entry["fold"]})
        pressure = Pressure(model, target, config.budget, phase.epochs)
    with guard_fine_tuning(config, splits, graph, twin):
        Trainer(model, as_values, phase, lessons, pressure).fit("Fine-tuning", checkpoint)
