"""The clusters data set: an electron or a pion in pile-up."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from loky import ProcessPoolExecutor

from garnet_edge.data.storage import zeros
from garnet_edge.progress import progress
from garnet_edge.simulation.detector import Detector, detector_of
from garnet_edge.simulation.geant4 import Shower
from garnet_edge.simulation.settings import Clusters
from garnet_edge.simulation.sources import PION
from garnet_edge.workers import open_workers

# A hit's z is this far short of its layer's back, as in the events that the published GarNet was trained on.
Z_INSET = 0.025
EVENTS_PER_TASK, FEWEST_EVENTS_IN_PARALLEL = 1024, 8192
# So that a killed command's processes end too.
IDLE_SECONDS = 20


def cluster(detector: Detector, energies: np.ndarray, settings: Clusters) -> np.ndarray:
    """Rows of x and y from the hottest cell, z and energy, by falling energy."""
    lit = np.flatnonzero(energies > settings.threshold)
    lit = lit[np.argsort(-energies[lit], kind="stable")]
    cells = detector.cells[lit]
    across = cells[:, :2] - cells[:1, :2]
    # 11 significant bits are finer than any calorimeter, and halve the file.
    mantissa, exponent = np.frexp(energies[lit])
    measured = np.ldexp(np.round(mantissa * 2048), exponent - 11)
    hits = np.column_stack([across, cells[:, 2] + cells[:, 4] / 2 - Z_INSET, measured])
    return hits[np.hypot(*across.T) <= settings.radius][: settings.capacity]


def _clusters_of(
    settings: Clusters, soft: list[Shower], mean_pile_up: float, seed: int, primaries: list[tuple[Shower, range]]
) -> tuple[list[int], np.ndarray, np.ndarray]:
    """The numbers, hits and counts of each shower's events."""
    detector, events = detector_of(settings), [event for _, rows in primaries for event in rows]
    hits, counts = np.zeros((len(events), settings.capacity, 4), np.float32), list[int]()
    for shower, rows in primaries:
        primary = detector.project(shower)
        for event in rows:
            random = np.random.default_rng([seed, event])
            others = random.integers(max(len(soft), 1), size=random.poisson(mean_pile_up))
            found = cluster(detector, detector.place([primary, *(soft[n] for n in others)], random), settings)
            hits[len(counts), : len(found)] = found
            counts.append(len(found))
    return events, hits, np.array(counts)


def make_clusters(
    settings: Clusters,
    showers: Iterable[tuple[str, float, Shower]],
    pile_up: Iterable[Shower],
    mean_pile_up: float,
    labels: Sequence[int],
    events: int,
    seed: int,
    jobs: int = 1,
    scheduler: str | None = None,
) -> dict[str, np.ndarray]:
    """Event n is made of shower n % len(labels), so only a few showers are in memory at a time."""
    soft = [detector_of(settings).project(shower) for shower in pile_up]
    arrays: dict[str, np.ndarray] = {
        "hits": zeros((events, settings.capacity, 4), np.float32),
        "n_hits": np.zeros(events, np.int32),
        "energy": np.zeros(events, np.float32),
        "is_pion": np.zeros(events, np.int8),
        "shower": np.resize(np.array(labels, np.int64), events),
    }

    def groups() -> Iterator[list[tuple[Shower, range]]]:
        group, size = [], 0
        for first, (name, energy, shower) in zip(range(events), showers, strict=False):
            arrays["energy"][first :: len(labels)], arrays["is_pion"][first :: len(labels)] = energy, name == PION
            rows = range(first, events, len(labels))
            for start in range(0, len(rows), EVENTS_PER_TASK):
                group.append((shower, rows[start : start + EVENTS_PER_TASK]))
                if (size := size + len(group[-1][1])) >= EVENTS_PER_TASK:
                    yield group
                    group, size = [], 0
        yield group

    # This is Python's work, so it needs processes, which take a second to start.
    processes = partial(ProcessPoolExecutor, timeout=IDLE_SECONDS)
    local = (jobs, processes) if jobs > 1 and events >= FEWEST_EVENTS_IN_PARALLEL else (1, ThreadPoolExecutor)
    with open_workers(scheduler, *local) as workers, progress("Making events", events) as advance:
        shared = workers.share(soft)
        tasks = ((settings, shared, mean_pile_up, seed, group) for group in groups())
        for rows, hits, counts in workers.in_order(_clusters_of, tasks):
            arrays["hits"][rows], arrays["n_hits"][rows] = hits, counts
            advance(len(rows))
    return arrays
