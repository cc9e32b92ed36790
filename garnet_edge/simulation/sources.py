"""Endless, numbered series of particles. A particle depends on the seed and its number, and on nothing else."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np
from scipy.stats import landau

from garnet_edge.simulation.geant4 import Particle

ELECTRON, PION, PHOTON = "e-", "pi+", "gamma"
# SciPy's Landau distribution is the usual one, that of CERNLIB and ROOT, only with this location and scale.
LANDAU = landau(loc=np.log(np.pi / 2), scale=np.pi / 2)


class Source(Protocol):
    """Its `repr` names its showers in the cache, so it must hold all that they depend on."""

    showers_per_file: ClassVar[int]

    def particles(self, file_number: int) -> list[Particle]: ...


def _particles(names: list[str], energies: np.ndarray, random: np.random.Generator) -> list[Particle]:
    seeds = random.integers(1, 2**31, (len(names), 2)).tolist()
    return [Particle(*fields) for fields in zip(names, energies.tolist(), map(tuple, seeds), strict=True)]


@dataclass(frozen=True)
class Beam:
    """The named particles in turn, uniform in energy."""

    names: tuple[str, ...]
    lowest: float
    highest: float
    seed: int
    showers_per_file: ClassVar[int] = 10

    def particles(self, file_number: int) -> list[Particle]:
        random = np.random.default_rng([self.seed, len(self.names), file_number])
        first = file_number * self.showers_per_file
        names = [self.names[number % len(self.names)] for number in range(first, first + self.showers_per_file)]
        return _particles(names, random.uniform(self.lowest, self.highest, len(names)), random)


@dataclass(frozen=True)
class SoftParticles:
    """Pile-up, as `settings.PileUp` describes it."""

    photon_share: float
    shift: float
    scale: float
    highest: float
    seed: int
    showers_per_file: ClassVar[int] = 100

    def _quantile_range(self) -> np.ndarray:
        return LANDAU.cdf([-self.shift, self.highest / self.scale - self.shift])

    @property
    def share_with_energy(self) -> float:
        """Only these are simulated."""
        low, high = self._quantile_range()
        return 1 - low / high

    def particles(self, file_number: int) -> list[Particle]:
        random, size = np.random.default_rng([self.seed, 0, file_number]), self.showers_per_file
        # One draw from each of `size` equal shares of the spectrum: its long tail would make a small set noisy.
        shares = (random.permutation(size) + random.random(size)) / size
        low, high = self._quantile_range()
        energies = (LANDAU.ppf(low + shares * (high - low)) + self.shift) * self.scale
        names = [PHOTON if draw < self.photon_share else PION for draw in random.random(size)]
        return _particles(names, energies, random)
