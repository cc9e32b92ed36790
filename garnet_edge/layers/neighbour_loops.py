"""GravNet's neighbours on the CPU, as compiled loops over one real hit at a time.

Tensor operations would hold hits x hits distances, and hits x k x features values several times over.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numba
import numpy as np

from garnet_edge.fixed_point import index_bits
from garnet_edge.layers.arrays import Array, Neighbourhood
from garnet_edge.layers.backend import backend
from garnet_edge.layers.tables import Falloff
from garnet_edge.machine import compile_numba_functions, in_parallel, usable_cores

# Sums may be reordered: the quantized model's are exact in any order.
compiled = numba.njit(nogil=True, cache=True, fastmath={"reassoc", "nsz"}, error_model="numpy")
GROUPS_PER_NEIGHBOUR = 2
# Fewer are done before a thread has started.
NEIGHBOURS_PER_THREAD = 2**16


class Weighing(NamedTuple):
    """The metric and the potential: a `Falloff`, or if there are `entries` a table with this `step`."""

    l1: bool
    entries: np.ndarray
    power: Any
    rate: Any
    step: Any


@numba.njit(inline="always")
def _count_below(keys: np.ndarray, size: Any, key: Any) -> np.int32:
    count = np.int32(0)
    for place in range(size):
        count = np.int32(count + np.int32(keys[place] < key))
    return count


@compiled
def _nearest_in_event(
    axes: np.ndarray, absent: np.ndarray, l1: bool, distances: np.ndarray, keys: np.ndarray, index: np.ndarray
) -> None:
    """`keys` is `distances` as whole numbers, which sort alike. A hit's number replaces their lowest bits.

    The k-th smallest of the groups' minima bounds the k-th distance, so only a few more than k need ranking.
    """
    (hits, k), (rows, groups) = index.shape, keys.shape
    flat_distances, flat_keys, size = distances.reshape(-1), keys.reshape(-1), rows * groups
    numbers = np.arange(size).astype(keys.dtype)
    low_bits = keys.dtype.type(2 ** int(np.ceil(np.log2(size))) - 1)
    minima, chosen, ranked = np.empty(groups, keys.dtype), np.empty(size + 1, keys.dtype), np.empty(size, keys.dtype)
    # Unsigned, like `found`, so that no look-up tests for a negative place.
    nearest_groups = np.empty(groups, np.uint64)
    for hit in range(hits):
        if absent[hit]:
            continue
        for other in range(size):
            flat_distances[other] = absent[other]
        for number in range(len(axes)):
            own = axes[number, hit]
            for other in range(size):
                gap = axes[number, other] - own
                flat_distances[other] += abs(gap) if l1 else gap * gap
        flat_distances[hit] = np.inf
        for other in range(size):
            flat_keys[other] = flat_keys[other] & ~low_bits | numbers[other]
        for group in range(groups):
            minima[group] = keys[0, group]
        for row in range(1, rows):
            for group in range(groups):
                minima[group] = min(minima[group], keys[row, group])
        for group in range(groups):
            nearest_groups[_count_below(minima, groups, minima[group])] = group
        bound, found = minima[nearest_groups[k - 1]], np.uint64(0)
        for row in range(rows):
            for rank in range(k):
                chosen[found] = key = keys[row, nearest_groups[rank]]
                found += np.uint64(key <= bound)
        for place in range(found):
            ranked[_count_below(chosen, found, chosen[place])] = chosen[place] & low_bits
        for rank in range(k):
            index[hit, rank] = min(np.int64(ranked[rank]), hits - 1)


@compiled
def _search(l1: bool, keys: np.ndarray, points: np.ndarray, real: np.ndarray, index: np.ndarray) -> None:
    """`keys` is room for one hit's, as [rows, groups]."""
    groups = keys.shape[1]
    for event in range(len(points)):
        places = np.flatnonzero(real[event])
        if not len(places):
            continue
        rows = places[-1] // groups + 1
        axes = np.zeros((points.shape[2], rows * groups), points.dtype)
        absent = np.full(rows * groups, np.inf, points.dtype)
        for hit in places:
            absent[hit] = 0
            for axis in range(len(axes)):
                axes[axis, hit] = points[event, hit, axis]
        _nearest_in_event(axes, absent, l1, keys[:rows].view(points.dtype), keys[:rows], index[event, : places[-1] + 1])


@numba.njit(inline="always")
def _distance(l1: bool, points: np.ndarray, event: int, hit: int, other: Any) -> Any:
    total = points.dtype.type(0)
    for axis in range(points.shape[2]):
        gap = points[event, hit, axis] - points[event, other, axis]
        total += abs(gap) if l1 else gap * gap
    return total


@compiled
def _raised(distance: Any, power: Any) -> Any:
    return distance if power == 1 else distance * distance if power == 2 else np.sqrt(distance)


@compiled
def _pool(
    rule: Weighing,
    points: np.ndarray,
    features: np.ndarray,
    present: np.ndarray,
    index: np.ndarray,
    weights: np.ndarray,
    total: np.ndarray,
    largest: np.ndarray,
) -> None:
    """Over each hit's first `present` neighbours."""
    entries = rule.entries
    for (event, hit), neighbours in np.ndenumerate(present):
        for rank in range(neighbours):
            other = np.uint64(index[event, hit, rank])
            distance = _distance(rule.l1, points, event, hit, other)
            if len(entries):
                place = distance / rule.step + 0.5
                weights[event, hit, rank] = entries[int(place) if place < len(entries) else len(entries) - 1]
            else:
                weights[event, hit, rank] = np.exp(-rule.rate * _raised(distance, rule.power))
        for rank in range(neighbours):
            weight, other = weights[event, hit, rank], np.uint64(index[event, hit, rank])
            for channel in range(features.shape[2]):
                value, before = weight * features[event, other, channel], largest[event, hit, channel]
                total[event, hit, channel] += value
                largest[event, hit, channel] = value if rank == 0 or value > before else before


@compiled
def _pool_gradient(
    rule: Weighing,
    points: np.ndarray,
    features: np.ndarray,
    present: np.ndarray,
    index: np.ndarray,
    weights: np.ndarray,
    largest: np.ndarray,
    by_total: np.ndarray,
    by_largest: np.ndarray,
    by_points: np.ndarray,
    by_features: np.ndarray,
) -> None:
    """Of neighbours that tie for a maximum, the nearest takes its gradient. A table has its function's slope."""
    zero, channels = features.dtype.type(0), features.shape[2]
    unclaimed = np.empty(channels, features.dtype)
    for (event, hit), neighbours in np.ndenumerate(present):
        for channel in range(channels if neighbours else 0):
            unclaimed[channel] = by_largest[event, hit, channel]
        for rank in range(neighbours):
            weight, other, by_weight = weights[event, hit, rank], np.uint64(index[event, hit, rank]), zero
            for channel in range(channels):
                value = features[event, other, channel]
                claimed = unclaimed[channel] if weight * value == largest[event, hit, channel] else zero
                unclaimed[channel] -= claimed
                by_value = by_total[event, hit, channel] + claimed
                by_features[event, other, channel] += by_value * weight
                by_weight += by_value * value
            distance = _distance(rule.l1, points, event, hit, other)
            if distance > 0:
                exponent = rule.rate * _raised(distance, rule.power)
                smooth = np.exp(-exponent) if len(rule.entries) else weight
                by_distance = -by_weight * smooth * rule.power * exponent / distance
                for axis in range(points.shape[2]):
                    gap = points[event, hit, axis] - points[event, other, axis]
                    pull = by_distance * (np.sign(gap) if rule.l1 else gap + gap)
                    by_points[event, hit, axis] += pull
                    by_points[event, other, axis] -= pull


def nearest(points: np.ndarray, real: np.ndarray, l1: bool, index: np.ndarray) -> None:
    """Fills [events, hits, k]. In float32, distances within a thousandth may count as ties; float64 leaves 40 bits."""
    groups = 2 ** index_bits(GROUPS_PER_NEIGHBOUR * index.shape[2])
    _search(l1, np.empty((-(-points.shape[1] // groups), groups), f"u{points.itemsize}"), points, real, index)


def _on_events(work: Callable[..., None], k: int, inputs: list[Array], like: list[tuple[int, Any]]) -> list[Array]:
    """`work` takes some events' part of each input, then of each result, which it fills.

    A result is [events, hits, size], and `like` has its size and its type.
    """

    def run(*given: np.ndarray) -> list[np.ndarray]:
        events, hits = given[0].shape[:2]
        results = [np.zeros((events, hits, size), dtype) for size, dtype in like]
        arrays = [*(np.require(array, requirements=("C", "W")) for array in given), *results]
        compile_numba_functions(lambda: work(*(array[:0] for array in arrays)), globals())
        threads = min(usable_cores(), events, events * hits * k // NEIGHBOURS_PER_THREAD)
        if threads > 1:
            in_parallel(lambda part: work(*part), zip(*(np.array_split(x, threads) for x in arrays), strict=True))
        else:
            work(*arrays)
        return results

    return backend.call_on_host(run, inputs, like)


def sum_and_max(
    coordinates: Array, features: Array, real: Array, present: Array, around: Neighbourhood
) -> tuple[Array, Array]:
    """Of the weighted features of each real hit's nearest, of which `present` exist."""
    table, k, dtype = around.potential, around.k, features.dtype.name
    falloff, number = table.function, np.dtype(dtype).type
    assert isinstance(falloff, Falloff)
    numbers = falloff.power, falloff.rate, table.index.step if table.index else 1
    rule = Weighing(around.metric == "l1", table.entries.astype(number), *map(number, numbers))
    channels = features.shape[2], dtype

    def forward(points: Array, features: Array, real: Array, present: Array, index: Array, *results: Array) -> None:
        nearest(points, real, rule.l1, index)
        _pool(rule, points, features, present, index, *results)

    def run_forward(points: Array, features: Array, real: Array, present: Array) -> Any:
        like = [(k, "int32"), (k, dtype), channels, channels]
        index, weights, total, largest = _on_events(forward, k, [points, features, real, present], like)
        return (total, largest), [points, features, present, index, weights, largest]

    def run_backward(residuals: list[Array], by_total: Array, by_largest: Array) -> list[Array | None]:
        like = [(coordinates.shape[2], dtype), channels]
        return [*_on_events(partial(_pool_gradient, rule), k, [*residuals, by_total, by_largest], like), None, None]

    return backend.call_with_gradient(run_forward, run_backward, coordinates, features, real, present)
