"""Simulating events into a file."""

from pathlib import Path

from garnet_edge.atomic import write_arrays
from garnet_edge.progress import progress
from garnet_edge.runs.outputs import require_replaceable
from garnet_edge.settings import load_settings
from garnet_edge.simulation.settings import SETTINGS, DataSet
from garnet_edge.simulation.simulate import simulate


def simulate_to_file(
    data_set: DataSet,
    settings: Path | None,
    out: Path,
    overwrite: bool,
    showers: int,
    events: int,
    seed: int,
    cache: Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> None:
    kind = SETTINGS[data_set]
    chosen = kind() if settings is None else load_settings(kind, settings)
    require_replaceable(out, overwrite, [settings])
    arrays = simulate(chosen, showers, events, seed, cache, jobs, scheduler)
    require_replaceable(out, overwrite, [settings])  # The file may have been created during the simulation.
    out.parent.mkdir(parents=True, exist_ok=True)
    with progress("Writing"):
        write_arrays(out, arrays, compress=True)
