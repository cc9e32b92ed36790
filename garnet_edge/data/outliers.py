"""Finds outliers and sentinel values, so that they do not set a feature's scale or range."""

import numpy as np

from garnet_edge.data.events import Events

# Values are outliers only beyond a gap of this many times the range of the values before it.
MIN_GAP_RATIO = 8
# They must also occur in few events, or take few distinct values, as sentinels such as -999 do. Otherwise they are
# signal, as the few cells that a shower lights in each event are.
MAX_EVENT_FRACTION = 0.1
# Up to this fraction of events may be left out of calibration, and of the comparison with the float model.
MAX_RARE_FRACTION = 0.02
MAX_SENTINELS, MIN_DISTINCT_VALUES_IF_CONTINUOUS = 3, 32


def find_inlier_range(values: np.ndarray, real: np.ndarray) -> tuple[float, float]:
    """Return the lowest and the highest value that is no outlier, of `values` where the mask `real` is true.

    Both have shape (events, hits). A long tail without a gap, such as five decades of energy, has no outliers.
    """
    distinct = np.unique(values[real]).astype(float)
    if len(distinct) < 3:
        return (distinct[0], distinct[-1]) if len(distinct) else (0.0, 0.0)
    values, real = values[real.any(axis=1)].astype(float), real[real.any(axis=1)]
    # Sentinels are saturated to one value, so a discrete feature may lose only one at each end.
    sentinel_count = MAX_SENTINELS if len(distinct) >= MIN_DISTINCT_VALUES_IF_CONTINUOUS else 1
    usual_minimum = np.quantile(values.min(axis=1, where=real, initial=np.inf), MAX_EVENT_FRACTION, method="lower")
    usual_maximum = np.quantile(
        values.max(axis=1, where=real, initial=-np.inf), 1 - MAX_EVENT_FRACTION, method="higher"
    )
    first, last = sorted(
        (
            max(int(np.searchsorted(distinct, usual_minimum)), sentinel_count),
            min(int(np.searchsorted(distinct, usual_maximum)), len(distinct) - 1 - sentinel_count),
        )
    )
    gaps = np.diff(distinct)
    min_span = gaps[max(first - 1, 0) : last + 1].min()
    is_gap_above = gaps[last:] > MIN_GAP_RATIO * np.maximum(distinct[last:-1] - distinct[first], min_span)
    last = last + int(is_gap_above.argmax()) if is_gap_above.any() else len(distinct) - 1
    is_gap_below = gaps[:first] > MIN_GAP_RATIO * np.maximum(distinct[last] - distinct[1 : first + 1], min_span)
    first = int(np.flatnonzero(is_gap_below)[-1]) + 1 if is_gap_below.any() else 0
    return distinct[first], distinct[last]


def find_outliers(values: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Return the mask of the real entries of `values` that lie outside `find_inlier_range`."""
    low, high = find_inlier_range(values, real)
    return real & ((values < low) | (values > high))


def is_rare(selected: np.ndarray) -> bool:
    """Return whether the boolean array `selected` marks some events, but few enough to leave them out."""
    return 0 < selected.sum() <= max(MAX_RARE_FRACTION * len(selected), len(selected) > 1)


def find_extreme_events(events: Events) -> np.ndarray:
    """Return the indices of the events with each feature's lowest and highest value, and sum over the hits."""
    lowest, highest = [], []
    for part in map(events.take, events.steps()):
        values, real = part.hits.astype(np.float32, copy=False), part.real[..., None]
        sums = values.sum(axis=1, where=real, dtype=float)
        lowest.append(np.hstack([values.min(axis=1, where=real, initial=np.inf), sums]))
        highest.append(np.hstack([values.max(axis=1, where=real, initial=-np.inf), sums]))
    return np.union1d(np.concatenate(lowest).argmin(axis=0), np.concatenate(highest).argmax(axis=0))


def sample_with_extremes(*parts: Events) -> Events:
    """Return an even sample of each of `parts` in turn. Its extreme events are included, since they may be outliers."""
    samples = []
    for part in parts:
        indexed = Events(part.hits, part.counts, {"index": np.arange(len(part))})
        samples.append(part.take(np.union1d(indexed.sample().columns["index"], find_extreme_events(part))))
    hits, counts = (np.concatenate([getattr(sample, name) for sample in samples]) for name in ("hits", "counts"))
    columns = {name: np.concatenate([sample.columns[name] for sample in samples]) for name in parts[0].columns}
    return Events(hits, counts, columns)
