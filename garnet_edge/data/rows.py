"""Tables in which a row is a hit."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from garnet_edge.data.sources import Chunk, Lists
from garnet_edge.data.storage import concatenate_exactly
from garnet_edge.errors import DataError


def is_blank(values: np.ndarray) -> np.ndarray:
    return values == "" if values.dtype.kind == "U" else values != values


def _require_exact_ids(name: str, ids: np.ndarray) -> None:
    if ids.dtype.kind == "f" and np.spacing(largest := np.abs(ids).max(initial=0)) > 1:
        raise DataError(
            f"'{name}' has the ID {largest:g} as a {ids.dtype}, which cannot tell it from its neighbours. "
            "Store event IDs as integers, with all their digits."
        )


def by_event(chunks: Iterable[Chunk], event: str, features: Sequence[str]) -> Iterator[Chunk]:
    """Every column as a list for each event. An event's only row, if all its `features` are blank, is no hit."""
    seen: list[np.ndarray] = []

    def grouped(rows: dict[str, np.ndarray]) -> Chunk:
        labels = rows[event]
        if is_blank(labels).any():
            raise DataError(f"'{event}' is blank in a row. Every hit must name its event.")
        _require_exact_ids(event, labels)
        starts = np.flatnonzero(np.append(True, labels[1:] != labels[:-1])[: len(labels)])
        lengths = np.diff(starts, append=len(labels))
        seen.append(labels[starts])
        empty = (lengths == 1) & np.all([is_blank(rows[name][starts]) for name in features], axis=0) & bool(features)
        real = np.repeat(~empty, lengths)
        return {
            name: Lists(values[real], lengths - empty) if name in features else Lists(values, lengths)
            for name, values in rows.items()
        }

    waiting: dict[str, np.ndarray] = {}
    for chunk in chunks:
        if nested := [name for name, values in chunk.items() if isinstance(values, Lists) or values.ndim != 1]:
            raise DataError(f"its rows are hits, so '{nested[0]}' must have one value in each.")
        rows = {
            name: concatenate_exactly([waiting[name], np.asarray(it)] if waiting else [np.asarray(it)])
            for name, it in chunk.items()
        }
        # The last event may go on in the next chunk.
        whole = np.flatnonzero(rows[event] != rows[event][-1:]).max(initial=-1) + 1
        waiting = {name: values[whole:] for name, values in rows.items()}
        if whole:
            yield grouped({name: values[:whole] for name, values in rows.items()})
    yield grouped(waiting)

    labels, times = np.unique(concatenate_exactly(seen), return_counts=True)
    if (times > 1).any():
        raise DataError(f"the rows of {event} {labels[times.argmax()]} do not follow each other. Sort it by '{event}'.")


def one_for_each(column: Lists) -> tuple[np.ndarray, np.ndarray]:
    """Each list's value, which may be repeated or left blank after the first, and whether the list has just the one."""
    values, lengths = column
    if not lengths.all():
        return np.zeros(len(lengths)), np.zeros(len(lengths), bool)
    starts = np.cumsum(lengths) - lengths
    agrees = (values == np.repeat(values[starts], lengths)) | is_blank(values)
    return values[starts], np.logical_and.reduceat(agrees, starts) if len(starts) else agrees
