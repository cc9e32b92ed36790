"""Lowering for a design that takes several cycles a hit, and reuses its multipliers in them."""

import numpy as np

from garnet_edge.errors import InexactError
from garnet_edge.fixed_point import FixedPoint, index_bits, lowest_bit
from garnet_edge.hardware.netlist import Gather, Map, Matvec, key_format
from garnet_edge.hardware.stages import MOST_WORD_BITS
from garnet_edge.hardware.target import DEVICES, MOST_FOLD, Target
from garnet_edge.layers import GravNet
from garnet_edge.layers.arrays import Array, Neighbourhood, weigh_neighbours
from garnet_edge.lowering import scalars
from garnet_edge.lowering.tracer import MOST_STORED_HITS, MOST_UNROLLED_WEIGHTS, Tracer
from garnet_edge.models.graph import ModelGraph

# With fewer inputs, a multiplier for each output is larger than their shifts and additions.
FEWEST_FOLDED_INPUTS = 6
# A map that runs once an event may take this share of the event's time.
EVENT_SHARE = 1 / 16
DSP_SHARE, LEAST_CHOSEN_FOLD = 0.5, 8


def with_fold(graph: ModelGraph, target: Target) -> Target:
    """Unless the target states lanes or a fold, a model too large to unroll gets the fold that its part needs."""
    layers = [call.layer for call in graph.calls]
    weights = sum(np.prod(it.shape) for layer in layers for it in getattr(layer, "weights", ()) if it.name == "kernel")
    searches = [layer for layer in layers if isinstance(layer, GravNet)]
    unrolls = weights <= MOST_UNROLLED_WEIGHTS and not (searches and graph.capacity > MOST_STORED_HITS)
    if unrolls or target.model_fields_set & {"lanes", "fold"}:
        return target
    products = weights + sum(graph.capacity * it.dimensions + it.neighbours * it.features for it in searches)
    multipliers = DSP_SHARE * (target.device or DEVICES["xcvu13p"]).dsp
    fold = np.clip(2 ** index_bits(int(np.ceil(products / multipliers))), LEAST_CHOSEN_FOLD, MOST_FOLD)
    return target.model_copy(update={"lanes": 1, "fold": int(fold)})


class FoldingTracer(Tracer):
    def __init__(self, capacity: int, fold: int) -> None:
        super().__init__(capacity, 1)
        self.cycles = fold

    def _product(self, x: Array, kernel: np.ndarray, copies: int) -> Array:
        rows, columns = kernel.any(axis=1), kernel.any(axis=0)
        if rows.sum() < min(self.cycles, FEWEST_FOLDED_INPUTS):
            return super()._product(x, kernel, copies)
        recorder, live = self.recorder, kernel[np.ix_(rows, columns)]
        inputs = recorder.wires(x[rows])
        low, high, step = np.array([(it.format.low, it.format.high, it.format.step) for it in inputs]).T[..., None]
        extremes, steps = np.array([low * live, high * live]), lowest_bit(step * live).min(axis=0)
        ranges = zip(extremes.min(axis=0).sum(axis=0), extremes.max(axis=0).sum(axis=0), steps, strict=True)
        per_hit = inputs[0].per_hit
        outputs = tuple(
            recorder.new_wire(FixedPoint.covering(*each), per_hit) for each in np.array(list(ranges)).tolist()
        )
        most_steps = self.cycles * (1 if per_hit else max(int(self.capacity * EVENT_SHARE), 1))
        weights = (step * live / steps).astype(np.int64)
        recorder.steps.append(Matvec(recorder.layer, weights, inputs, outputs, most_steps))
        result = np.zeros(kernel.shape[1], dtype=object)
        result[columns] = np.asarray(recorder.values(outputs))
        return scalars.array(result)

    def gather(self, coordinates: Array, features: Array, around: Neighbourhood) -> list[Array]:
        recorder, k = self.recorder, min(around.k, self.capacity)
        axes, stored = recorder.wires(coordinates), recorder.wires(features)
        measure = self._distance_kernel(axes, around)
        bits = k * key_format(measure.outputs[0], self.capacity).width + recorder.count.format.width
        if bits > MOST_WORD_BITS:
            raise InexactError(f"a hit's neighbours take {bits} bits, past {MOST_WORD_BITS}. Use fewer neighbours.")

        distance = recorder.new_wire(measure.outputs[0], True)
        near = tuple(recorder.new_wire(wire.format, True) for wire in stored)
        before = len(recorder.steps)
        weighted = weigh_neighbours(self, recorder.values([distance]), recorder.values(near)[None], around.potential)
        terms = recorder.wires(weighted)
        message = tuple(step for step in recorder.steps[before:] if isinstance(step, Map))
        reductions = tuple(self._reduction(terms, how, k, per_hit=True) for how in around.ways)
        recorder.steps[before:] = [
            Gather(
                recorder.layer,
                self.capacity,
                k,
                self.cycles,
                measure,
                axes,
                stored,
                distance,
                near,
                message,
                reductions,
            )
        ]
        return [recorder.values(step.outputs) for step in reductions]
