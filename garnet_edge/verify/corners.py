"""Events made to break firmware."""

from dataclasses import dataclass

import numpy as np

from garnet_edge.models.graph import ModelGraph


@dataclass(frozen=True)
class Corners:
    names: list[str]
    hits: np.ndarray
    counts: np.ndarray


def corner_events(graph: ModelGraph) -> Corners:
    random = np.random.default_rng(0)
    capacity, shape = graph.capacity, (graph.capacity, graph.features)
    low, high, step = graph.input_range()
    centre, reach = (low + high + step) / 2, (high - low + step) / 2

    def spread(share: float) -> np.ndarray:
        return centre + np.round(reach * share * random.uniform(-1, 1, shape) / step) * step

    sizes = {0, 1, 2, capacity - 1, capacity, *(k + more for k in graph.neighbour_counts() for more in (-1, 0, 1))}
    events = {f"{size} hits": (spread(0.25), size) for size in sorted(sizes) if size <= capacity}
    grid = np.stack(np.unravel_index(np.arange(capacity) % 3 ** min(graph.features, 8), [3] * min(graph.features, 8)))
    full = {
        "hits over the whole range": spread(1.0),
        "small hits": spread(0.03),
        "all hits at the highest value": high,
        "all hits at the lowest value": low,
        "hits at both extremes": np.where(random.random(shape) < 0.5, low, high),
        "hits far out of range": centre + reach * random.choice([-1e4, -1.5, 1.5, 1e4], shape),
        "all hits at zero": np.zeros(shape),
        "all hits at one point": spread(0.25)[0],
        "hits on a regular grid": centre + reach / 8 * np.resize(grid - 1, shape[::-1]).T,
        "every hit twice": np.repeat(spread(0.25), 2, axis=0)[:capacity],
        "hits on rounding ties": spread(0.25) + step / 2,
    }
    events |= {name: (np.broadcast_to(hits, shape), capacity) for name, hits in full.items()}

    real, half = spread(0.25), (capacity + 1) // 2
    junk = {"large values": high * 1e4, "copies of real hits": np.resize(real[:half], shape)}
    if np.issubdtype(graph.hits_dtype, np.floating):
        junk |= {"NaN": np.full(shape, np.nan), "infinity": np.full(shape, -np.inf)}
    for name, padding in junk.items():
        events[f"{name} in the padding"] = (np.where(np.arange(capacity)[:, None] < half, real, padding), half)
    # The same event again, after others have passed: state must not leak.
    events["an earlier event again"] = events["hits over the whole range"]
    hits, counts = zip(*events.values(), strict=True)
    return Corners(list(events), np.stack(hits).astype(graph.hits_dtype), np.array(counts))
