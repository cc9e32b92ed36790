"""Reading and writing event files."""

import math
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import numpy as np

from garnet_edge.atomic import write_arrays
from garnet_edge.data.chunks import Assembly, as_float32, labels_of
from garnet_edge.data.events import SHOWER, Events, column, is_per_hit
from garnet_edge.data.layout import MOST_FEATURES, Layout
from garnet_edge.data.names import find_column, require_column
from garnet_edge.data.rows import by_event
from garnet_edge.data.selection import select_columns
from garnet_edge.data.showers import Showers
from garnet_edge.data.sources import Chunk, Hdf5, Lists, Npz, Parquet, Root, Source
from garnet_edge.data.storage import Spool
from garnet_edge.data.text_sources import Csv, Dat
from garnet_edge.errors import DataError
from garnet_edge.progress import console

SAMPLES = Path(__file__).parent / "samples"
# Of events once they are padded, which lie on disk; and of single showers, which are held in memory.
MOST_BYTES, MOST_SHOWER_BYTES = 2**40, 2**33
HITS_PER_CHUNK, ROWS_PER_CHUNK = 2**20, 2**16

FORMATS = {
    "NumPy .npz": (".npz",),
    "HDF5": (".h5", ".hdf5", ".hdf"),
    "ROOT": (".root",),
    "Parquet": (".parquet", ".pq"),
    "CSV": (".csv", ".tsv", ".txt"),
    "hls4ml .dat": (".dat",),
}

Files = Path | Sequence[Path]


def listed(files: Files) -> list[Path]:
    return [files] if isinstance(files, Path) else list(files)


def _format_of(path: Path) -> str:
    for name, suffixes in FORMATS.items():
        if path.suffix.lower() in suffixes:
            return name
    raise DataError(f"its name does not tell its format. It must end in one of {' '.join(chain(*FORMATS.values()))}.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Names the file in every error."""
    try:
        if not path.is_file():
            raise DataError("there is no such file.")
        yield
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    except Exception as error:
        damage = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, LookupError, OSError)
        library = type(error).__module__.partition(".")[0] in (
            "uproot",
            "pyarrow",
            "cramjam",
            "_csv",
            "struct",
            "_lzma",
        )
        # With a number it is the system's, such as a full disk.
        if getattr(error, "errno", None) or not (library or isinstance(error, damage)):
            raise
        raise DataError(f"{path}: it is not a whole {_format_of(path)} file ({str(error)[:200]}).") from None


def open_source(path: Path, layout: Layout, features: int | None = None) -> Source:
    match _format_of(path):
        case "HDF5":
            return Hdf5(path, layout.tree)
        case "ROOT":
            return Root(path, layout.tree)
        case "Parquet":
            return Parquet(path)
        case "CSV":
            return Csv(path, identifiers=(layout.event, layout.shower))
        case "hls4ml .dat":
            return Dat(path, len(layout.features or ()) or features, layout.after_hits or [layout.count])
    return Npz(path)


def rows_are_hits(source: Source, feature: str) -> bool:
    values = next(source.chunks([feature], 1))[feature]
    return not isinstance(values, Lists) and values.ndim == 1


def _chunks(source: Source, layout: Layout, assembly: Assembly) -> Iterator[Chunk]:
    first = assembly.features[0]
    names = list(dict.fromkeys([*assembly.features, *filter(None, [assembly.count]), *assembly.columns.values()]))
    shape = source.shape(first) or ()
    if math.prod(shape[2:]) > MOST_FEATURES:
        raise DataError(f"'{first}' has more than {MOST_FEATURES} features.")
    if rows_are_hits(source, first):
        event = require_column(source.names, layout.event, "data.event")
        of_hits = [name for key, name in assembly.columns.items() if is_per_hit(assembly.tasks.get(key, ""))]
        return by_event(
            source.chunks(list(dict.fromkeys([*names, event])), ROWS_PER_CHUNK), event, [*assembly.features, *of_hits]
        )
    _require_room(math.prod(shape[:1]) * assembly.capacity * math.prod(shape[2:]) * len(assembly.features) * 4)
    return source.chunks(names, max(HITS_PER_CHUNK // max(assembly.capacity, *shape[1:2], 1), 1))


def _require_room(size: int) -> None:
    if size > MOST_BYTES:
        raise DataError(f"its events unpack to more than {MOST_BYTES // 2**30} GB, the most that is read at once.")


def read_events(
    files: Files,
    capacity: int,
    features: int | None,
    tasks: Mapping[str, str],
    targets_optional: bool = False,
    layout: Layout | None = None,
    outputs: Collection[str] = (),
) -> Events:
    """`tasks` names the targets, each with its task. `outputs` names any others that the model has."""
    layout, paths = layout or Layout(), listed(files)
    spools: dict[str, Spool] = defaultdict(Spool)
    kinds: dict[str, tuple[int, ...]] = {}
    trimmed = 0
    for number, path in enumerate(paths):
        with reading(path):
            if any(path.samefile(earlier) for earlier in paths[:number]):
                raise DataError("it is given twice.")
            source = open_source(path, layout, features)
            names, count, columns = select_columns(source, layout, tasks, {*tasks, *outputs}, targets_optional)
            assembly = Assembly(names, count, columns, tasks, capacity, features, layout.ranking_feature)
            for events in map(assembly.events, _chunks(source, layout, assembly)):
                arrays = {"hits": events.hits, "n_hits": events.counts, **events.columns}
                shapes = {name: values.shape[1:] for name, values in arrays.items()}
                if differing := dict(shapes.items() ^ (kinds := kinds or shapes).items()):
                    raise DataError(f"it differs from {paths[0]} in having '{min(differing)}', or in its shape.")
                for name, values in arrays.items():
                    spools[name].append(values)
                _require_room(spools["hits"].bytes)
            trimmed += assembly.trimmed
    whole = {name: spool.array() for name, spool in spools.items()}
    events = Events(whole.pop("hits"), whole.pop("n_hits"), whole)
    if trimmed:
        console.print(f"{trimmed:,} of {len(events):,} events have more than {capacity} hits, and keep the top ones.")
    return events


def read_showers(files: Files, capacity: int, layout: Layout | None = None) -> Showers | None:
    """None for files of events."""
    parts: list[Showers] = []
    label_column = layout.shower if layout else SHOWER
    for path in listed(files):
        with reading(path):
            if _format_of(path) not in ("NumPy .npz", "HDF5"):
                return None
            source = open_source(path, Layout())
            if not find_column(source.names, "cells") or find_column(source.names, "n_hits"):
                return None
            parts.append(_showers_in(source, capacity, label_column, sum(len(part.labels) for part in parts)))
            if not np.array_equal(parts[0].cells, parts[-1].cells):
                raise DataError("its cells are not those of the first file.")
    return Showers(
        parts[0].cells, *(np.concatenate([getattr(it, name) for it in parts]) for name in ("deposits", "labels"))
    )


def _showers_in(source: Source, capacity: int, label_column: str, first: int) -> Showers:
    def whole(name: str) -> np.ndarray:
        if 4 * math.prod(source.shape(name) or ()) > MOST_SHOWER_BYTES:
            raise DataError(f"'{name}' unpacks to more than {MOST_SHOWER_BYTES // 2**30} GB, the most that is held.")
        return np.asarray(next(source.chunks([name], MOST_SHOWER_BYTES))[name])

    cells, deposits = (as_float32(name, whole(require_column(source.names, name))) for name in ("cells", "deposits"))
    if cells.ndim != 2 or deposits.shape[1:] != cells.shape[:1]:
        raise DataError(
            "'cells' must have shape (cells, features) and 'deposits' (showers, cells); "
            f"they have {cells.shape} and {deposits.shape}."
        )
    if len(cells) > capacity:
        raise DataError(f"it has {len(cells)} cells, and the model's capacity is {capacity}.")
    for name, valid in (("cells", np.isfinite(cells)), ("deposits", np.isfinite(deposits) & (deposits >= 0))):
        if not valid.all():
            raise DataError(f"row {np.argwhere(~valid)[0, 0]} of '{name}' is not finite, or a negative energy.")
    if label_column != SHOWER:
        require_column(source.names, label_column, "data.shower")
    named = find_column(source.names, label_column)
    labels = whole(named) if named else first + np.arange(len(deposits))
    return Showers(cells, deposits, column(SHOWER, labels_of(labels, len(deposits)), len(deposits)))


def write_events(path: Path, events: Events) -> None:
    write_arrays(path, {"hits": events.hits, "n_hits": events.counts, **events.columns}, compress=True)
