"""The array namespace on Keras tensors."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from garnet_edge.fixed_point import index_bits
from garnet_edge.layers.arrays import Array, Neighbourhood, Neighbours, Weights, distance, pool_neighbours
from garnet_edge.layers.backend import backend
from garnet_edge.layers.parts import Linear
from garnet_edge.layers.quantizers import Quantizer, attach_gradient
from garnet_edge.layers.tables import Table
from garnet_edge.options import Metric, Reduction

FOLDS = {"sum": ops.sum, "min": ops.min, "max": ops.max}
MOST_PASSES = 16
# Up to these, tensors of hits x hits distances are faster than `neighbour_loops`, which runs on the CPU.
MOST_PAIRED_ON_CPU, MOST_PAIRED_ON_GPU = 32, 256


def uses_gpu_search() -> bool:
    """Return whether GravNet finds its neighbours with `backend.jax_knn`."""
    return keras.config.backend() == "jax" and backend.is_gpu_active()


def searches_by_loops(capacity: int) -> bool:
    """Return whether GravNet on `capacity` hits runs `neighbour_loops` on the host."""
    return not uses_gpu_search() and capacity > (MOST_PAIRED_ON_GPU if backend.is_gpu_active() else MOST_PAIRED_ON_CPU)


def can_compile_search(capacity: int) -> bool:
    """Return whether XLA can compile a whole program with a GravNet on `capacity` hits."""
    return backend.COMPILES_HOST_CALLS or not searches_by_loops(capacity)


def _smallest_by_passes(distances: Array, k: int) -> Array:
    """[events, candidates, hits] gives [events, hits, k], in half of top_k's time.

    The index takes the place of a distance's lowest bits, so nearly equal ones count as ties: enough for training.
    """
    size = distances.shape[1]
    low_bits = 2 ** index_bits(size) - 1
    indices = ops.arange(size, dtype="int32")[:, None]
    keys = backend.bitcast(backend.bitcast(distances, "int32") & ~low_bits | indices, "uint32")
    found, floor = [], ops.zeros((), "uint32")
    for _ in range(k):  # Keys below the floor wrap round to the top.
        found.append(ops.min(keys - floor, axis=1, keepdims=True) + floor)
        floor = found[-1] + 1
    return ops.transpose(backend.bitcast(ops.concatenate(found, axis=1), "int32") & low_bits, (0, 2, 1))


class KerasArrays:
    """`mask` is [events, hits], true for real hits; None where a layer sees one row an event."""

    def __init__(self, mask: Array | None, dtype: str, training: bool) -> None:
        self.mask: Array = mask
        self.capacity = 1 if mask is None else mask.shape[1]
        self.dtype = dtype
        self.training = training

    def _constant(self, values: Weights) -> Array:
        return ops.cast(values if ops.is_tensor(values) else np.asarray(values, self.dtype), self.dtype)

    def _biased(self, x: Array, bias: Weights | None) -> Array:
        return x if bias is None else x + self._constant(bias)

    def _real_hits(self, x: Array, otherwise: float) -> Array:
        return ops.where(self.mask[(..., *[None] * (len(x.shape) - 2))], x, self._constant(otherwise))

    def weights(self, linear: Linear) -> tuple[Weights, Weights]:
        return linear.rounded()

    def dense(self, x: Array, kernel: Weights, bias: Weights | None = None) -> Array:
        kernel = self._constant(kernel)
        if len(kernel.shape) == 3:
            return self._biased(ops.einsum("bsn,snm->bsm", x, kernel), bias)
        # One large product is several times faster than one for each event.
        flat = ops.matmul(ops.reshape(x, (-1, kernel.shape[0])), kernel)
        return self._biased(ops.reshape(flat, (-1, *x.shape[1:-1], kernel.shape[1])), bias)

    def scale(self, x: Array, gain: Weights, bias: Weights | None = None) -> Array:
        return self._biased(x * self._constant(gain), bias)

    def weigh(self, weights: Array, rows: Array) -> Array:
        return weights[..., None] * rows

    def fold(self, rows: Array, how: Reduction) -> Array:
        return FOLDS[how](rows, axis=-2)

    def concatenate(self, parts: Sequence[Array]) -> Array:
        return ops.concatenate(list(parts), axis=-1)

    def relu(self, x: Array) -> Array:
        return ops.relu(x)

    def where(self, condition: Array, x: Array, otherwise: Array) -> Array:
        return ops.where(condition > 0, x, otherwise)

    def quantize(self, x: Array, quantizer: Quantizer) -> Array:
        if quantizer.watches(self.training):
            quantizer.observe(self._real_hits(x, 0.0) if quantizer.per_hit and self.mask is not None else x)
        return quantizer.round(x)

    def lookup(self, x: Array, table: Table) -> Array:
        smooth = table.function(x)
        if table.index is None:
            return smooth
        index = table.index
        position = ops.floor(ops.clip(x, index.low, index.high) / index.step + 0.5) - index.low / index.step
        return attach_gradient(smooth, backend.take_entries(table.entries, ops.cast(position, "int32"), self.dtype))

    def reduce(self, x: Array, how: Reduction, weights: Array | None = None) -> Array:
        if how == "sum":
            x = self._real_hits(x, 0.0)
            return (
                ops.sum(x, axis=1) if weights is None else backend.matmul_transposed(self._real_hits(weights, 0.0), x)
            )
        if weights is not None:
            x = self.weigh(weights, x[..., None, :])
        extreme = FOLDS[how](self._real_hits(x, np.inf if how == "min" else -np.inf), axis=1)
        any_hit = ops.any(self.mask, axis=1)[(..., *[None] * (len(x.shape) - 2))]
        return ops.where(any_hit, extreme, ops.zeros_like(extreme))

    def divide_by_count(self, x: Array, table: Table) -> Array:
        count = ops.sum(ops.cast(self.mask, self.dtype), axis=1)
        return x * self.lookup(count, table)[(..., *[None] * (len(x.shape) - 1))]

    def hold(self, x: Array) -> Array:
        return ops.broadcast_to(x[:, None, :], (ops.shape(x)[0], self.capacity, x.shape[-1]))

    def mix(self, weights: Array, rows: Array) -> Array:
        return ops.matmul(weights, rows)

    def gather(self, coordinates: Array, features: Array, around: Neighbourhood) -> list[Array]:
        others = ops.sum(ops.cast(self.mask, "int32"), axis=1, keepdims=True) - 1
        found = ops.where(self.mask, ops.minimum(others, around.k), 0)
        if searches_by_loops(self.capacity):
            from garnet_edge.layers.neighbour_loops import sum_and_max  # Numba takes a second to load.

            total, largest = sum_and_max(coordinates, features, self.mask, found, around)
            return [total if how == "sum" else largest for how in around.ways]
        index = self._nearest(ops.stop_gradient(coordinates), min(around.k, self.capacity), around.metric)
        index = ops.pad(index, [(0, 0), (0, 0), (0, max(around.k - self.capacity, 0))])
        exists = ops.arange(around.k, dtype="int32") < found[..., None]
        # A missing neighbour points at the hit itself, so that a GPU's atomic gradient updates do not collide.
        index = ops.where(exists, index, ops.arange(self.capacity, dtype="int32")[:, None])
        present = ops.cast(exists, self.dtype)
        # Distances are computed again for the chosen few, so the gradient never holds hits x hits values.
        picked = backend.gather_rows(self.concatenate([coordinates, features]), index)
        dimensions = coordinates.shape[-1]
        own, other = coordinates[..., None, :], picked[..., :dimensions]
        if around.metric == "l1":  # JAX gives abs a slope of 1 at zero. Subtracting `own` from itself cancels it.
            other = ops.where(own == other, own, other)
        distances = distance(own, other, around.metric)
        near = Neighbours(distances * present, self.weigh(present, picked[..., dimensions:]), present)
        return pool_neighbours(self, near, around)

    def _nearest(self, coordinates: Array, k: int, metric: Metric) -> Array:
        if uses_gpu_search():
            from garnet_edge.layers.backend.jax_knn import find_nearest

            return find_nearest(coordinates, self.mask, k, metric)
        distances = distance(coordinates[:, :, None, :], coordinates[:, None, :, :], metric)
        others = ~np.eye(self.capacity, dtype=bool)
        if self.training and self.dtype == "float32" and k <= MOST_PASSES:
            return _smallest_by_passes(ops.where(self.mask[:, :, None] & others, distances, np.inf), k)
        # Of equal entries, top_k puts the lower index first.
        return ops.top_k(ops.where(self.mask[:, None, :] & others, -distances, self._constant(-np.inf)), k)[1]

    def clear_padding(self, x: Array) -> Array:
        return x if self.mask is None else self._real_hits(x, 0.0)
