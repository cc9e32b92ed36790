"""The k-nearest-neighbour search on a GPU under JAX. It returns indices only, so it stores nothing for the gradient."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas
from jax.experimental.pallas import triton

from garnet_edge.fixed_point import index_bits
from garnet_edge.layers.arrays import Array, distance
from garnet_edge.options import Metric
from garnet_edge.sorting_network import merging_network

# The kernel keeps the k best keys of a hit and one chunk of new keys in the registers of one thread.
MAX_KERNEL_NEIGHBOURS = 64
MIN_CHUNK_SIZE = 16
BLOCK_SIZE, WARP_SIZE = 64, 32
MAX_KEY = np.iinfo(np.int32).max
MAX_SORTED_PAIRS = 2**25


def _select_in_block(points: Any, chunk_counts: Any, nearest: Any, *, chunk_size: int, metric: Metric) -> None:
    """Write `nearest`, [events, k, hits], for one block of hits of one event. `points` is [events, axes, hits].

    A key is a float32 distance whose lowest bits are replaced by the candidate's index. Each chunk of candidates
    passes through a sorting network that merges it into the k smallest keys so far.
    """
    event, first_hit = pallas.program_id(0), pallas.program_id(1) * BLOCK_SIZE
    (_, dimensions, hit_count), k = points.shape, nearest.shape[1]
    block, index_mask = pallas.ds(first_hit, BLOCK_SIZE), 2 ** index_bits(hit_count) - 1
    own_index = first_hit + jnp.arange(BLOCK_SIZE, dtype="int32")
    own_point = [points[event, axis, block] for axis in range(dimensions)]
    first_best, comparators = merging_network(chunk_size, k)

    def compute_key(candidate: Array) -> Array:
        gaps = (own - points[event, axis, candidate] for axis, own in enumerate(own_point))
        first, *others = (jnp.abs(gap) if metric == "l1" else gap * gap for gap in gaps)
        key = jax.lax.bitcast_convert_type(sum(others, first), "int32") & ~index_mask | candidate
        return jnp.where(own_index == candidate, MAX_KEY, key)

    def merge_chunk(chunk: Array, best: list[Array]) -> list[Array]:
        keys = {offset: compute_key(chunk * chunk_size + offset) for offset in range(chunk_size)}
        keys.update(enumerate(best, first_best))
        for low, high in comparators:
            if low in keys:
                keys[low], keys[high] = jax.lax.min(keys[low], keys[high]), jax.lax.max(keys[low], keys[high])
            else:  # An absent key is infinite.
                keys[low] = keys.pop(high)
        return [keys[rank] for rank in range(k)]

    initial = [jnp.full(BLOCK_SIZE, MAX_KEY, "int32")] * k
    for rank, key in enumerate(jax.lax.fori_loop(0, chunk_counts[event], merge_chunk, initial)):
        nearest[event, rank, block] = key & index_mask


def _search_with_kernel(coordinates: Array, mask: Array, k: int, metric: Metric) -> Array:
    event_count, hit_count, _ = coordinates.shape
    chunk_size, block_count = max(2 ** index_bits(k), MIN_CHUNK_SIZE), pallas.cdiv(hit_count, BLOCK_SIZE)
    points = jnp.where(mask[..., None], coordinates, jnp.inf).swapaxes(1, 2)
    points = jnp.pad(points, [(0, 0), (0, 0), (0, block_count * BLOCK_SIZE - hit_count)], constant_values=jnp.inf)
    # Chunks past an event's last real hit are skipped.
    chunk_counts = jnp.max(mask * (jnp.arange(hit_count, dtype="int32") // chunk_size + 1), axis=1)
    nearest = pallas.pallas_call(
        partial(_select_in_block, chunk_size=chunk_size, metric=metric),
        out_shape=jax.ShapeDtypeStruct((event_count, k, points.shape[2]), "int32"),
        grid=(event_count, block_count),
        compiler_params=triton.CompilerParams(num_warps=BLOCK_SIZE // WARP_SIZE, num_stages=1),
        interpret=jax.default_backend() == "cpu",
    )(points, chunk_counts)
    return jnp.minimum(nearest[..., :hit_count].swapaxes(1, 2), hit_count - 1)


def _search_with_sort(coordinates: Array, mask: Array, k: int, metric: Metric) -> Array:
    hit_count = mask.shape[1]

    def search_event(event: tuple[Array, Array]) -> Array:
        points, real = event
        distances = distance(points[:, None], points[None], metric)
        return jax.lax.top_k(jnp.where(real & ~jnp.eye(hit_count, dtype=bool), -distances, -jnp.inf), k)[1]

    batch_size = min(max(MAX_SORTED_PAIRS // hit_count**2, 1), len(mask))
    return jax.lax.map(search_event, (coordinates, mask), batch_size=batch_size)


@partial(jax.jit, static_argnames=("k", "metric"))
def find_nearest(coordinates: Array, mask: Array, k: int, metric: Metric) -> Array:
    """Return the indices, [events, hits, k], of each hit's nearest other real hits, in order. `k` is at most `hits`.

    Ties go to the lower index, and entries for missing neighbours are arbitrary valid indices. In float32, distances
    whose relative difference is under hits / 2**22 may count as ties. In float64 the search is exact.
    """
    uses_kernel = coordinates.dtype == "float32" and k <= MAX_KERNEL_NEIGHBOURS
    return (_search_with_kernel if uses_kernel else _search_with_sort)(coordinates, mask, k, metric)
