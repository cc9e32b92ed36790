"""Finds Geant4, builds the worker against it, and talks to a worker process."""

import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from garnet_edge.atomic import replacing
from garnet_edge.errors import SimulationError
from garnet_edge.hls.compiler import find_compiler
from garnet_edge.simulation.settings import Block

SOURCE = Path(__file__).with_name("shower_worker.cpp")
INSTALL = 'conda install -c conda-forge "geant4=11.4.*=noqt*"'


class Particle(NamedTuple):
    name: str
    energy: float
    seeds: tuple[int, int]


class Shower(NamedTuple):
    """Ascending voxels, (slice * columns + x) * columns + y, and the GeV left in each."""

    voxels: np.ndarray
    deposits: np.ndarray


def _ask(*command: str) -> str:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        raise SimulationError(f"{Path(command[0]).name} failed while Geant4 was set up:\n{result.stderr[-2000:]}")
    return result.stdout.strip()


def find_geant4_version() -> str | None:
    """The version of the Geant4 on PATH, or None if there is none."""
    config = shutil.which("geant4-config")
    return _ask(config, "--version") if config else None


class Geant4:
    def __init__(self, cache: Path) -> None:
        config = shutil.which("geant4-config")
        if config is None:
            raise SimulationError(
                f"Simulating showers needs Geant4, and geant4-config is not on PATH. Install it with:\n  {INSTALL}"
            )
        self.version = _ask(config, "--version")
        self.environment = {**_data_folders(_ask(config, "--datasets")), **os.environ}

        flags, libraries = (shlex.split(_ask(config, option)) for option in ("--cflags", "--libs-without-gui"))
        search_paths = [f"-Wl,-rpath,{flag[2:]}" for flag in libraries if flag.startswith("-L")]
        command = [*find_compiler(), *flags, "-w", str(SOURCE), *libraries, *search_paths]
        stamp = hashlib.sha256(f"{command} {self.version}".encode() + SOURCE.read_bytes()).hexdigest()[:16]
        self.program = cache / f"shower_worker-{stamp}"
        if not self.program.exists():
            with replacing(self.program) as draft:
                _ask(*command, "-o", str(draft))


def _data_folders(listing: str) -> dict[str, str]:
    """What activating the conda environment would set. conda-forge drops the G4 from the folders' names."""
    folders = {}
    for line in listing.splitlines():
        _, variable, text = line.split(maxsplit=2)
        listed = Path(text)
        folders[variable] = str(listed if listed.exists() else listed.with_name(listed.name.removeprefix("G4")))
    return folders


class Process:
    """It ends by itself when its input closes, so a killed parent leaves none behind."""

    def __init__(self, geant4: Geant4, block: Block) -> None:
        arguments = [block.material, block.physics_list, block.range_cut, block.voxel_width, block.voxel_depth]
        self.version, self._least_deposit = geant4.version, block.least_deposit
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [geant4.program, *map(str, [*arguments, block.columns, block.slices])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=geant4.environment,
        )

    def simulate(self, particle: Particle) -> Shower:
        assert self._process.stdin
        try:
            line = f"{particle.name} {particle.energy!r} {particle.seeds[0]} {particle.seeds[1]}\n"
            os.write(self._process.stdin.fileno(), line.encode())
        except BrokenPipeError:
            raise self._failure() from None
        (size,) = self._read(1, np.uint32)
        voxels, deposits = self._read(int(size), np.uint32), self._read(int(size), np.float32)
        kept = deposits >= self._least_deposit
        return Shower(voxels[kept], deposits[kept])

    def _read(self, count: int, dtype: type) -> np.ndarray:
        assert self._process.stdout
        data = self._process.stdout.read(4 * count)
        if len(data) < 4 * count:
            raise self._failure()
        return np.frombuffer(data, dtype)

    def _failure(self) -> SimulationError:
        status = self._process.wait()
        self._log.seek(0)
        last_lines = "\n".join(self._log.read().decode(errors="replace").strip().splitlines()[-6:])
        return SimulationError(f"Geant4 stopped with status {status}. Its last words:\n{last_lines}")

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()


_idle: dict[Block, list[Process]] = defaultdict(list)
_lending = threading.Lock()


@contextmanager
def borrowed_process(cache: Path, block: Block) -> Iterator[Process]:
    """Geant4 takes longer to start than a task takes, so a process waits for the next."""
    with _lending:
        cache.mkdir(parents=True, exist_ok=True)
        process = _idle[block].pop() if _idle[block] else Process(Geant4(cache), block)
    try:
        yield process
    except BaseException:
        process.stop()
        raise
    with _lending:
        _idle[block].append(process)


def stop_idle_processes() -> None:
    with _lending:
        for processes in _idle.values():
            while processes:
                processes.pop().stop()
