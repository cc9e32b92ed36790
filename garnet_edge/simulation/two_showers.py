"""The two-showers data set: two pions, and each cell's share of either."""

from collections.abc import Iterable, Sequence

import numpy as np

from garnet_edge.data.showers import overlay
from garnet_edge.data.storage import zeros
from garnet_edge.progress import progress
from garnet_edge.simulation.detector import Detector
from garnet_edge.simulation.geant4 import Shower
from garnet_edge.simulation.settings import TwoShowers


def _deposits(settings: TwoShowers, detector: Detector, pion: Shower, random: np.random.Generator) -> np.ndarray:
    deposits = detector.place([pion], random)
    return np.where(deposits < settings.threshold, 0, deposits)


def make_pions(
    settings: TwoShowers, showers: Iterable[Shower], labels: Sequence[int], rows: int, seed: int
) -> dict[str, np.ndarray]:
    """Single showers, for training to overlay. Row n is a placement of shower n % len(labels)."""
    detector = Detector(settings)
    pions = [detector.project(shower) for shower in showers]
    deposits = zeros((rows, len(detector.cells)), np.float16)
    with progress("Placing showers", rows) as advance:
        for row in range(rows):
            deposits[row] = _deposits(settings, detector, pions[row % len(pions)], np.random.default_rng([seed, row]))
            advance()
    return {"cells": detector.cells, "deposits": deposits, "shower": np.resize(np.array(labels, np.int64), rows)}


def make_two_showers(
    settings: TwoShowers, showers: Iterable[Shower], labels: Sequence[int], events: int, seed: int
) -> dict[str, np.ndarray]:
    """Event n has shower n % len(labels) and one other. The shares of an empty cell are both zero."""
    detector = Detector(settings)
    pions, cells = [detector.project(shower) for shower in showers], detector.cells
    hits, fractions = (zeros((events, len(cells), size), np.float32) for size in (1 + cells.shape[1], 2))
    pairs = np.zeros((events, 2), int)
    with progress("Making events", events) as advance:
        for event in range(events):
            random = np.random.default_rng([seed, event])
            pairs[event] = (event + np.array([0, random.integers(1, len(pions))])) % len(pions)
            deposits = np.column_stack([_deposits(settings, detector, pions[n], random) for n in pairs[event]])
            (hits[event],), (fractions[event],) = overlay(cells, deposits[None].astype(np.float32), energy_column=0)
            advance()
    counts = np.full(events, len(cells), np.int32)
    return {"hits": hits, "n_hits": counts, "fractions": fractions, "shower": np.array(labels, np.int64)[pairs]}
