"""Whether a target changes under the 8 symmetries of a square in a plane.

A probe is a function of the hits whose mean over those symmetries is zero. A target that they leave unchanged, such as
a radius, is uncorrelated with every probe, and so is any function of that target.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from garnet_edge.data.events import Events

MAX_EVENTS, MAX_ROWS, MAX_WEIGHT_FEATURES = 4096, 2**18, 8
MAX_FREQUENCY, BIN_COUNT = 10, 4
# A correlation counts from this many standard errors, within these bounds.
SIGNIFICANCE, MIN_THRESHOLD, MAX_THRESHOLD = 4.5, 0.15, 0.6


def _compute_ranks(values: np.ndarray) -> np.ndarray:
    """From -1 to 1, and equal for equal values."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / len(values) - 1


def _expand_values(values: np.ndarray) -> np.ndarray:
    """Shape (rows, functions): the rank of `values`, and an indicator for each of its quantile bins."""
    ranks = _compute_ranks(values)
    bins = np.minimum((ranks + 1) * BIN_COUNT // 2, BIN_COUNT - 1)
    return np.column_stack([ranks, bins[:, None] == np.arange(BIN_COUNT)]).astype(np.float32)


def _compute_probes(points: np.ndarray) -> np.ndarray:
    """Shape (points, probes), for points of the plane as complex numbers: angular harmonics, and plane waves."""
    radii = np.abs(points)
    directions = points / np.where(radii > 0, radii, 1)
    harmonics = [(directions**order).imag for order in (1, 2, 3, 4)] + [(directions**order).real for order in (1, 2, 3)]
    radial = np.column_stack([np.ones(len(points)), radii, _expand_values(radii)[:, 1:]]).astype(np.float32)
    scaled = points * np.sqrt(2 / (np.mean(radii**2) or 1))
    x, y = (np.outer(axis, np.arange(1, MAX_FREQUENCY + 1)).astype(np.float32) for axis in (scaled.real, scaled.imag))
    waves = [np.sin(x), np.sin(y), np.cos(x) - np.cos(y), np.sin(x) * np.sin(y)]
    return np.hstack([*(harmonic.astype(np.float32)[:, None] * radial for harmonic in harmonics), *waves])


def _compute_max_correlation(probes: np.ndarray, target_functions: np.ndarray) -> float:
    def standardize(values: np.ndarray) -> np.ndarray:
        centred = values - values.mean(axis=0, dtype=np.float64).astype(values.dtype)
        norms = np.linalg.norm(centred, axis=0)
        # What is constant but for rounding errors correlates with nothing.
        return centred / np.where(norms > 1e-4 * np.sqrt(len(values)), norms, np.inf)

    return float(np.abs(standardize(probes).T @ standardize(target_functions)).max())


class _Plane:
    """The real hits of events that have any, as points of the plane."""

    def __init__(self, events: Events, columns: tuple[int, int]) -> None:
        hits, self.counts = events.hits[events.real], events.counts
        self.starts = np.cumsum(self.counts) - self.counts
        points = hits[:, columns[0]] + 1j * hits[:, columns[1]].astype(float)
        self.points = points / (np.abs(points).mean() or 1)
        self.offsets = self.points - self.average(self.points).repeat(self.counts)
        other_features = np.delete(hits, columns, axis=1).T[:MAX_WEIGHT_FEATURES]
        self.weights = [np.ones(len(hits)), *map(_compute_ranks, (np.abs(points), *other_features))]

    def average(self, values: np.ndarray) -> np.ndarray:
        return (np.add.reduceat(values, self.starts).T / self.counts).T

    def generate_hit_probes(self) -> Iterator[np.ndarray]:
        probes = _compute_probes(self.points)
        yield from (probes * weight.astype(np.float32)[:, None] for weight in self.weights)
        yield _compute_probes(self.offsets)

    def generate_event_probes(self) -> Iterator[np.ndarray]:
        """Probes of weighted centres and of leading hits, and the orientation of each pair of centres."""
        centres = [self.average(self.points * weight) for weight in self.weights]
        event_indices = np.arange(len(self.counts)).repeat(self.counts)
        orders = [np.arange(len(self.points)), *(np.lexsort((weight, event_indices)) for weight in self.weights[1:])]
        first_and_last = (self.starts, self.starts + self.counts - 1)
        leading = [self.points[order[indices]] for order in orders for indices in first_and_last]
        yield from map(_compute_probes, (*centres, *leading))
        yield np.column_stack([np.sign((a * b.conj()).imag) for a, b in combinations((*centres, *leading[:2]), 2)])


def is_any_target_asymmetric(events: Events, columns: tuple[int, int], targets: list[str]) -> bool:
    """Whether one of `targets`, per event or per hit, depends on the orientation of the plane of features `columns`."""
    rows = np.flatnonzero(events.counts)
    max_event_count = max(min(MAX_EVENTS, MAX_ROWS // events.hits.shape[1]), 1)
    events = events.take(rows[:: max(-(-len(rows) // max_event_count), 1)])
    if not targets or not len(events):
        return False
    plane = _Plane(events, columns)
    of_hits, of_events = [], []
    for name in targets:
        values = events.real_values(name)
        for column in values.reshape(len(values), -1).T:
            is_per_hit = events.columns[name].ndim == 3
            of_hits += [_expand_values(column)] if is_per_hit else []
            of_events.append(_expand_values(plane.average(column.astype(float)) if is_per_hit else column))
    event_functions = np.hstack(of_events)
    correlations = [_compute_max_correlation(probes, event_functions) for probes in plane.generate_event_probes()]
    for probes in plane.generate_hit_probes():
        correlations.append(_compute_max_correlation(plane.average(probes), event_functions))
        correlations += [_compute_max_correlation(probes, np.hstack(of_hits))] if of_hits else []
    return max(correlations) > np.clip(SIGNIFICANCE / np.sqrt(len(events)), MIN_THRESHOLD, MAX_THRESHOLD)
