"""Finds the narrowest width of each tensor for which no width was stated."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from garnet_edge.data.events import Events
from garnet_edge.layers.base import EventLayer
from garnet_edge.layers.widths import SHIFT_FORM, TensorWidth
from garnet_edge.models.graph import ModelGraph
from garnet_edge.precision.objective import PrecisionObjective
from garnet_edge.progress import progress

# Logic for hits is repeated in each lane.
PER_HIT_COST_FACTOR = 4
# This fraction of the allowance is divided equally among the tensors, and the rest by their cost in hardware.
UNIFORM_FRACTION = 0.2
# A potential in shift form needs no multipliers, which is worth this fraction of the allowance.
SHIFT_FORM_FRACTION = 0.5
# If even the widest tensors exceed the allowance, narrowing them may add this fraction to the cost.
MIN_ADDED_FRACTION = 0.25


@dataclass(frozen=True)
class AutomaticTensor:
    """The tensor `name` of `layer`. `call_index` is the index of the layer's first call in the graph."""

    layer: EventLayer
    name: str
    width: TensorWidth
    call_index: int
    cost: float

    @property
    def bits(self) -> int:
        return self.layer.widths[self.name]

    def set_bits(self, bits: int) -> None:
        self.layer.set_width(self.name, bits)


def list_automatic_tensors(graph: ModelGraph) -> list[AutomaticTensor]:
    """Return the tensors whose setting is not stated in their layer's precision, in the order of the calls."""
    tensors: list[AutomaticTensor] = []
    for index, call in enumerate(graph.calls):
        layer = call.layer
        is_repeat = any(earlier.layer is layer for earlier in graph.calls[:index])
        if is_repeat or not isinstance(layer, EventLayer) or layer.precision is None:
            continue
        stated = layer.precision.model_fields_set
        keeps_shift_form = "shifts" in stated or layer.precision.learned
        for name, width in layer.list_widths().items():
            if width.setting not in stated and not (SHIFT_FORM in width.choices and keeps_shift_form):
                per_hit = width.per_hit and len(call.inputs[0].shape) == 3
                tensors.append(AutomaticTensor(layer, name, width, index, width.cost * PER_HIT_COST_FACTOR**per_hit))
    return tensors


class _IncrementalModel:
    """Runs a model on fixed events, and keeps every layer's values so that a change reruns only what follows it."""

    def __init__(self, graph: ModelGraph, events: Events) -> None:
        self.graph = graph
        counts = events.counts.reshape(-1, *graph.count_input.shape[1:])
        self.values: dict[int, Any] = {
            id(tensor): keras.ops.convert_to_tensor(array.astype(tensor.dtype))
            for tensor, array in ((graph.hits_input, events.hits), (graph.count_input, counts))
        }
        self.first_stale_index = 0

    def run_from(self, call_index: int) -> dict[str, np.ndarray]:
        """Return the outputs, after a change to the layer at `call_index`."""
        for call in self.graph.calls[min(call_index, self.first_stale_index) :]:
            inputs = [self.values[id(tensor)] for tensor in call.inputs]
            self.values[id(call.output)] = call.layer(inputs if len(inputs) > 1 else inputs[0])
        # The search may still choose another width than the one that it tried last.
        self.first_stale_index = call_index
        return {
            name: keras.ops.convert_to_numpy(self.values[id(tensor)]).astype(float)
            for name, tensor in self.graph.outputs.items()
        }


def search_widths(
    graph: ModelGraph, tensors: list[AutomaticTensor], events: Events, objective: PrecisionObjective
) -> None:
    """Narrow `tensors` in turn from their widest, as far as the cost of all those narrowed so far is within its share.

    What a tensor leaves of its share goes to the next, so the whole model ends within the allowance on `events`.
    """
    model = _IncrementalModel(graph, events)
    initial = current = objective.measure(model.run_from(0))
    available = np.maximum(1 - initial, MIN_ADDED_FRACTION * np.maximum(initial, 1))
    costs = np.array([tensor.cost for tensor in tensors])
    shares = UNIFORM_FRACTION / len(tensors) + (1 - UNIFORM_FRACTION) * costs / costs.sum()

    def narrow_tensor(tensor: AutomaticTensor, choices: list[int], allowed: np.ndarray) -> np.ndarray:
        """Give `tensor` the first of `choices` whose cost is `allowed`, or else the width it has. Return the cost."""
        measured = {tensor.bits: current}
        candidates = [*choices, tensor.bits]

        def is_allowed(bits: int) -> bool:
            tensor.set_bits(bits)
            measured[bits] = objective.measure(model.run_from(tensor.call_index))
            return bool((measured[bits] <= allowed).all())

        tensor.set_bits(candidates[bisect_left(choices, True, key=is_allowed)])
        return measured[tensor.bits]

    with progress("Choosing widths", len(tensors)) as advance:
        for tensor, share, spent in zip(tensors, shares, np.cumsum(shares), strict=True):
            if SHIFT_FORM in tensor.width.choices:
                current = narrow_tensor(tensor, [SHIFT_FORM], initial + available * max(spent, SHIFT_FORM_FRACTION))
            narrower = [bits for bits in tensor.width.choices if SHIFT_FORM < bits < tensor.bits]
            current = narrow_tensor(
                tensor, narrower, np.maximum(initial + available * spent, current + available * share)
            )
            advance()
