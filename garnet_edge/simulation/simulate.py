"""Makes a data set: fills the cache with the showers that it lacks, then builds events from them."""

from pathlib import Path

import numpy as np

from garnet_edge.errors import ConfigError
from garnet_edge.machine import cache_folder, usable_cores
from garnet_edge.simulation.cache import ShowerCache
from garnet_edge.simulation.clusters import make_clusters
from garnet_edge.simulation.detector import Detector
from garnet_edge.simulation.settings import Clusters, Pions, TwoShowers
from garnet_edge.simulation.sources import ELECTRON, PION, Beam, SoftParticles
from garnet_edge.simulation.two_showers import make_pions, make_two_showers

# A shower's label is seed * MOST_SHOWERS + its number, so that files of different seeds can be told apart and joined.
MOST_SHOWERS = 10_000_000
# A file is made in the cache folder first.
MOST_BYTES = 128 * 2**30
LARGEST_SEED = 2**31 - 1


def simulate(
    settings: Clusters | TwoShowers,
    showers: int,
    events: int,
    seed: int,
    cache: Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> dict[str, np.ndarray]:
    """The arrays of an event file. They depend on the settings, the sizes and the seed, and not on who makes them."""
    _check_sizes(settings, showers, events, seed)
    root, jobs = cache or cache_folder(), jobs or usable_cores()
    if isinstance(settings, TwoShowers):
        pions = ShowerCache(root, settings.block, Beam((PION,), *settings.energies, seed), showers)
        pions.fill("Simulating showers", jobs, scheduler)
        make = make_pions if isinstance(settings, Pions) else make_two_showers
        return make(settings, (shower for _, _, shower in pions), _labels(seed, showers), events, seed)

    showers, pile_up = min(showers, events), settings.pile_up  # A cluster has one shower, so more would go unused.
    source = SoftParticles(pile_up.photon_share, pile_up.shift, pile_up.scale, pile_up.highest, seed)
    soft = ShowerCache(root, settings.block, source, pile_up.showers if pile_up.mean else 0)
    beam = ShowerCache(root, settings.block, Beam((ELECTRON, PION), *settings.energies, seed), showers)
    soft.fill("Simulating pile-up", jobs, scheduler)
    beam.fill("Simulating showers", jobs, scheduler)
    mean = pile_up.mean * source.share_with_energy
    soft_showers, labels = (shower for _, _, shower in soft), _labels(seed, showers)
    return make_clusters(settings, beam, soft_showers, mean, labels, events, seed, jobs, scheduler)


def _labels(seed: int, showers: int) -> range:
    return range(seed * MOST_SHOWERS, seed * MOST_SHOWERS + showers)


def _check_sizes(settings: Clusters | TwoShowers, showers: int, events: int, seed: int) -> None:
    least = 2 if isinstance(settings, TwoShowers) else 1
    if not least <= showers <= MOST_SHOWERS:
        raise ConfigError(f"The number of showers must be from {least} to {MOST_SHOWERS:,}; got {showers}.")
    if not 0 <= seed <= LARGEST_SEED:
        raise ConfigError(f"The seed must be from 0 to {LARGEST_SEED}; got {seed}.")
    per_cell = 1 if isinstance(settings, Pions) else 9
    values = per_cell * len(Detector(settings).cells) if isinstance(settings, TwoShowers) else 4 * settings.capacity
    most = MOST_BYTES // (4 * values + 32)
    if not 1 <= events <= most:
        raise ConfigError(
            f"The number of events must be from 1 to {most:,}, which fill {MOST_BYTES >> 30} GB; got {events}."
        )
