"""Calibrates a quantized model, and chooses the widths that its precision does not state."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from garnet_edge.data.events import Events
from garnet_edge.data.outliers import is_rare
from garnet_edge.hardware.target import Target
from garnet_edge.layers import calibrate
from garnet_edge.layers.base import EventLayer
from garnet_edge.lowering.model import require_supported
from garnet_edge.models.cloning import quantized_twin, require_runnable
from garnet_edge.models.graph import ModelGraph
from garnet_edge.options import Precision
from garnet_edge.precision.convertible import ensure_convertible
from garnet_edge.precision.objective import PrecisionObjective
from garnet_edge.precision.search import list_automatic_tensors, search_widths
from garnet_edge.verify.accuracy import find_saturated_events

# Bounds on the sample on which each width is tried: events, rows, and rows times weights.
MIN_EVENTS, MAX_EVENTS, MAX_ROWS, MAX_PRODUCTS = 16, 2048, 2**16, 2**28
# Each class fills at least this fraction of the sample, if it has enough events.
MIN_CLASS_FRACTION = 1 / 4


@dataclass(frozen=True)
class AccuracyGoal:
    """`tasks` has the outputs with a truth, and `tolerances` the limits that replace the defaults."""

    tasks: Mapping[str, str] = field(default_factory=dict)
    tolerances: Mapping[str, float] = field(default_factory=dict)
    energy_column: int = 0

    def build_objective(
        self, reference: ModelGraph, quantized: ModelGraph, events: Events
    ) -> tuple[Events, PrecisionObjective]:
        """Return `events` without a few that saturate the inputs of `quantized`, and the objective on them."""
        saturated = find_saturated_events(quantized, events)
        events = events.take(~saturated) if is_rare(saturated) else events
        outputs = reference.predict(events.hits, events.counts)
        return events, PrecisionObjective(self.tasks, self.tolerances, events, outputs, self.energy_column)


def _select_sample(graph: ModelGraph, goal: AccuracyGoal, events: Events) -> Events:
    """Return the first of `events`, and later ones of a rare class."""
    weight_count = sum(math.prod(variable.shape) for variable in graph.model.trainable_variables)
    row_count = min(MAX_ROWS, MAX_PRODUCTS // max(weight_count, 1))
    priority = np.arange(len(events), dtype=float)
    for labels in (events.columns[name] for name, task in goal.tasks.items() if task == "classification"):
        rank_in_class = np.where(labels > 0, np.cumsum(labels > 0), np.cumsum(labels == 0))
        priority = np.minimum(priority, rank_in_class / MIN_CLASS_FRACTION)
    size = int(np.clip(row_count // graph.capacity, MIN_EVENTS, MAX_EVENTS))
    return events.take(np.argsort(priority, kind="stable")[:size])


def _calibrate_graph(graph: ModelGraph, events: Events, headroom: int, seed: int) -> None:
    counts = events.counts.astype(np.int32).reshape(-1, *graph.count_input.shape[1:])
    calibrate(graph.build_training_model(), [events.hits, counts], headroom, only_new=True, seed=seed)


def _build_probe(reference: ModelGraph, quantized: ModelGraph) -> ModelGraph:
    """Return a copy of `quantized` in which every tensor has its widest format, whatever its precision states.

    Fine-tuning recovers much of what a narrow stated width costs, so that cost must not excuse any in other tensors.
    """
    by_layer = {
        call.layer.name: Precision(truncate=call.layer.precision.truncate)
        for call in quantized.calls
        if isinstance(call.layer, EventLayer) and call.layer.precision
    }
    if (hits := quantized.hits_layer).raw:
        by_layer[hits.name] = Precision(inputs=hits.precision.inputs)
    probe = ModelGraph(quantized_twin(reference.model, Precision(), by_layer))
    for tensor in list_automatic_tensors(probe):
        tensor.set_bits(tensor.width.choices[-1])
    return probe


def select_precision(
    reference: ModelGraph,
    quantized: ModelGraph,
    calibration: Events,
    validation: Events,
    goal: AccuracyGoal,
    target: Target,
    headroom: int = 0,
    seed: int = 0,
) -> None:
    """Set the ranges of `quantized` on `calibration`, and its automatic widths on the first events of `validation`.

    `reference` is its float model. `headroom` applies to the tensors with stated widths.
    """
    require_supported(quantized)
    require_runnable(reference)
    tensors = {(tensor.layer.name, tensor.name): tensor for tensor in list_automatic_tensors(quantized)}
    if tensors:
        probe = _build_probe(reference, quantized)
        _calibrate_graph(probe, calibration, 0, seed)
        searched = [tensor for tensor in list_automatic_tensors(probe) if (tensor.layer.name, tensor.name) in tensors]
        search_widths(probe, searched, *goal.build_objective(reference, probe, _select_sample(probe, goal, validation)))
        for tensor in searched:
            tensors[tensor.layer.name, tensor.name].set_bits(tensor.bits)
    _calibrate_graph(quantized, calibration, headroom, seed)
    if tensors:
        ensure_convertible(quantized, list(tensors.values()), target)
