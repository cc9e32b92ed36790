"""A model's LUTs, roughly, as a differentiable function of its learned widths.

Layers run their own `forward` on this namespace, in which an array holds the bits of each channel. It need only say
which bits are dear: the estimate decides when a model fits.
"""

from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from garnet_edge.layers.arrays import Array, Neighbourhood, Neighbours, Weights, pool_neighbours
from garnet_edge.layers.base import EventLayer
from garnet_edge.layers.parts import Linear
from garnet_edge.layers.quantizers import Quantizer, attach_gradient
from garnet_edge.layers.tables import Table
from garnet_edge.models.graph import ModelGraph
from garnet_edge.options import Reduction

# Adders that a weight takes for each further bit, after the outputs have shared what they can.
ADDERS_PER_WEIGHT_BIT = 0.4
CARRY_BITS = 2
LUTS_PER_ROUNDED_BIT = 1.5
LUTS_PER_SHIFTED_BIT = 1.3
LUTS_PER_COORDINATE_BIT = 4
BITS_OF_OTHER_LAYERS = 8.0


class CostArrays:
    def __init__(self, capacity: int, lanes: int) -> None:
        self.capacity, self.lanes = capacity, lanes
        self.copies = lanes
        self.luts: Array = ops.zeros(())

    def _spend(self, luts: Array) -> Array:
        self.luts += self.copies * ops.sum(luts)
        return luts

    def weights(self, linear: Linear) -> tuple[Weights, Weights]:
        """The adders that each weight takes."""
        if not linear.learned:
            return ops.stop_gradient(ops.cast(linear.rounded()[0] != 0, "float32")), None
        steps = ops.stop_gradient(ops.abs(linear.learned.steps(linear.kernel.value)))
        bits = attach_gradient(linear.learned.fraction.value, ops.log2(ops.maximum(steps, 1.0)))
        return ops.minimum(steps, 1.0) * (1 + ADDERS_PER_WEIGHT_BIT * bits), None

    def dense(self, x: Array, kernel: Weights, bias: Weights | None = None) -> Array:
        return ops.sum(self._spend((x[..., None] + CARRY_BITS) * kernel), axis=-2)

    def scale(self, x: Array, gain: Weights, bias: Weights | None = None) -> Array:
        if isinstance(gain, float | np.ndarray):
            return x
        return self._spend((x + CARRY_BITS) * gain)

    def weigh(self, weights: Array, rows: Array) -> Array:
        self._spend(weights[..., None] * rows)
        return weights[..., None] + rows

    def fold(self, rows: Array, how: Reduction) -> Array:
        return ops.mean(self._spend(rows), axis=-2)

    def concatenate(self, parts: Sequence[Array]) -> Array:
        return ops.concatenate(list(parts), axis=-1)

    def relu(self, x: Array) -> Array:
        return x

    def where(self, condition: Array, x: Array, otherwise: Array) -> Array:
        return self._spend(x)

    def quantize(self, x: Array, quantizer: Quantizer) -> Array:
        bits = ops.broadcast_to(quantizer.bits(), x.shape)
        self._spend(LUTS_PER_ROUNDED_BIT * bits)
        return bits

    def lookup(self, x: Array, table: Table) -> Array:
        entries = np.unique(table.entries)
        bits = (
            LUTS_PER_SHIFTED_BIT
            if table.shifts or len(entries) < 2
            else np.log2(np.ptp(entries) / np.diff(entries).min())
        )
        return ops.full(x.shape, bits, "float32")

    def reduce(self, x: Array, how: Reduction, weights: Array | None = None) -> Array:
        self.copies = self.lanes
        terms = self._spend(x if weights is None else self.weigh(weights, x))
        self.copies = 1
        return terms

    def divide_by_count(self, x: Array, table: Table) -> Array:
        return x

    def hold(self, x: Array) -> Array:
        self.copies = self.lanes
        return x

    def mix(self, weights: Array, rows: Array) -> Array:
        return self.fold(self.weigh(weights, self.hold(rows)), "sum")

    def gather(self, coordinates: Array, features: Array, around: Neighbourhood) -> list[Array]:
        squaring = 1 if around.metric == "l1" else coordinates / 2
        self._spend(self.capacity * LUTS_PER_COORDINATE_BIT * coordinates * squaring)
        picked = ops.broadcast_to(features, (around.k, features.shape[0]))
        self._spend(self.lanes * picked)
        return pool_neighbours(self, Neighbours(ops.ones((around.k,)), picked, ops.ones((around.k,))), around)

    def clear_padding(self, x: Array) -> Array:
        return x


def rough_luts(graph: ModelGraph, lanes: int) -> Array:
    xp = CostArrays(graph.capacity, lanes)
    bits = {id(graph.hits_input): ops.zeros((graph.features,))}
    for call in graph.calls:
        xp.copies = lanes if len(call.inputs[0].shape) == 3 else 1
        if isinstance(call.layer, EventLayer):
            result = call.layer.forward(xp, bits[id(call.inputs[0])])
        elif isinstance(call.layer, keras.layers.Concatenate):
            result = xp.concatenate([bits[id(tensor)] for tensor in call.inputs])
        else:
            result = ops.full(call.output.shape[-1:], BITS_OF_OTHER_LAYERS)
        bits[id(call.output)] = result
    return xp.luts
