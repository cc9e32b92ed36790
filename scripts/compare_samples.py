"""Compares cluster files: hit counts and energy sums of electrons and of pions, with errors drawn over showers.

uv run python scripts/compare_samples.py ONE.npz OTHER.npz ...
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np

from garnet_edge.cli.tables import print_physics
from garnet_edge.data.files import read_events
from garnet_edge.physics.bootstrap import Bootstrap
from garnet_edge.physics.figures import Figures

# Both grow with the particle's energy, so samples are compared at one energy, by a straight line through each.
MIDDLE_GEV = 55


def at_middle(energies: np.ndarray, values: np.ndarray, weights: np.ndarray) -> float:
    return np.polyfit(energies - MIDDLE_GEV, values, 1, w=np.sqrt(weights))[1]


def summary(path: Path) -> Figures:
    events = read_events(path, 128, 4, {"energy": "regression", "is_pion": "classification"})
    results: Figures = {}
    for label, particle in enumerate(("electron", "pion")):
        chosen = events.take(events.columns["is_pion"] == label)
        bootstrap = Bootstrap(chosen.showers)
        quantities = {"hits": chosen.counts, "energy_sum": chosen.hits[..., 3].sum(axis=1, where=chosen.real)}
        results[particle] = {
            name: bootstrap.measure(partial(at_middle, chosen.columns["energy"], values))[0]
            for name, values in quantities.items()
        }
    return results


if __name__ == "__main__":
    print_physics({name: summary(Path(name)) for name in sys.argv[1:]})
