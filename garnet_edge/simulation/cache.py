"""Simulated showers on disk. Each small file is written whole, so a killed simulation loses seconds."""

import hashlib
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from garnet_edge.atomic import write_arrays, write_text
from garnet_edge.errors import SimulationError
from garnet_edge.machine import cache_folder
from garnet_edge.progress import progress
from garnet_edge.simulation.geant4 import (
    Geant4,
    Particle,
    Shower,
    borrowed_process,
    find_geant4_version,
    stop_idle_processes,
)
from garnet_edge.simulation.settings import Block
from garnet_edge.simulation.sources import Source
from garnet_edge.workers import open_workers

# Raise it when the worker's scoring or the files' layout changes.
CACHE_VERSION = 2
# Stored in MeV, float16 covers 60 eV to 65 GeV a voxel.
STORED_PER_GEV = 1000


def _simulate_file(root: Path | None, block: Block, particles: list[Particle]) -> dict[str, np.ndarray]:
    with borrowed_process(root or cache_folder(), block) as process:
        showers = [process.simulate(particle) for particle in particles]
    deposits = np.concatenate([shower.deposits for shower in showers]) * STORED_PER_GEV
    return {
        "names": np.array([particle.name for particle in particles]),
        "energies": np.array([particle.energy for particle in particles]),
        "sizes": np.array([len(shower.voxels) for shower in showers]),
        # Steps between ascending voxels are small, and compress well.
        "steps": np.diff(np.concatenate([shower.voxels for shower in showers]).astype(np.int32), prepend=np.int32(0)),
        "deposits": deposits.astype(np.float16 if deposits.max(initial=0) < 60_000 else np.float32),
        "geant4": np.array(process.version),
    }


@contextmanager
def _open_shower_file(file: Path) -> Iterator[Any]:
    try:
        with np.load(file) as stored:
            yield stored
    except (EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise SimulationError(f"{file} is damaged ({error}). Delete it, and it is simulated again.") from None


def _read_geant4_version(file: Path) -> str:
    with _open_shower_file(file) as stored:
        return str(stored["geant4"])


def _is_usable(file: Path, version: str | None) -> bool:
    """Return whether `file` exists, has valid checksums and, if `version` is given, is of that Geant4 version."""
    try:
        with zipfile.ZipFile(file) as archive:
            if archive.testzip():
                return False
    except (FileNotFoundError, EOFError, zipfile.BadZipFile, zlib.error):
        return False
    return not version or _read_geant4_version(file) == version


class ShowerCache:
    """The first `size` showers of a source in a block."""

    def __init__(self, root: Path, block: Block, source: Source, size: int) -> None:
        self.root, self.block, self.source, self.size = root.resolve(), block, source, size
        self.description = f"version {CACHE_VERSION}\n{block.model_dump_json()}\n{source!r}\n"
        self.folder = self.root / "showers" / hashlib.sha256(self.description.encode()).hexdigest()[:16]
        self.files = [self.folder / f"{number}.npz" for number in range(math.ceil(size / source.showers_per_file))]

    def fill(self, title: str, jobs: int, scheduler: str | None = None) -> None:
        """Simulates what is missing, damaged or of another version than the local Geant4, which only that needs."""
        version = None if scheduler else find_geant4_version()
        missing = [index for index, file in enumerate(self.files) if not _is_usable(file, version)]
        if missing:
            self._simulate_files(missing, title, jobs, scheduler)
        if len(versions := {_read_geant4_version(file) for file in self.files}) > 1:
            raise SimulationError(
                f"{self.folder} holds showers of Geant4 {' and '.join(sorted(versions))}. "
                "Delete it, and simulate with one version."
            )

    def _simulate_files(self, missing: list[int], title: str, jobs: int, scheduler: str | None) -> None:
        root, per_file = None if scheduler else self.root, self.source.showers_per_file
        if root:
            root.mkdir(parents=True, exist_ok=True)
            Geant4(root)  # So that a missing one is found before there is a progress bar.
        with (
            open_workers(scheduler, jobs) as workers,
            progress(title, per_file * len(self.files), per_file * (len(self.files) - len(missing))) as advance,
        ):
            self.folder.mkdir(parents=True, exist_ok=True)
            write_text(self.folder / "description.txt", self.description)
            tasks = ((root, self.block, self.source.particles(number)) for number in missing)
            try:
                for number, arrays in zip(missing, workers.in_order(_simulate_file, tasks), strict=True):
                    write_arrays(self.files[number], arrays, compress=True)
                    advance(per_file)
            finally:
                workers.everywhere(stop_idle_processes)

    def __iter__(self) -> Iterator[tuple[str, float, Shower]]:
        """Each particle's name, its energy and its shower."""
        left = self.size
        for file in self.files:
            with _open_shower_file(file) as stored:
                ends = np.cumsum(stored["sizes"])[:-1]
                voxels = np.split(np.cumsum(stored["steps"], dtype=np.int32), ends)
                deposits = np.split(stored["deposits"].astype(np.float32) / STORED_PER_GEV, ends)
                names, energies = stored["names"].tolist(), stored["energies"].tolist()
            yield from list(zip(names, energies, map(Shower, voxels, deposits), strict=True))[:left]
            left -= len(names)
