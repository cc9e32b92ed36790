"""Events in memory, and the checks that every source of them passes."""

import re
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from garnet_edge.data.storage import take_rows
from garnet_edge.errors import DataError

SHOWER = "shower"
PER_HIT = " per hit"
PLAIN_NUMBER = r"[-+]?[0-9]*[.,]?[0-9]*([eE][-+]?[0-9]+)?"
HITS_PER_STEP, HITS_IN_A_SAMPLE = 2**18, 2**22


@dataclass(frozen=True)
class Events:
    """`hits` is [events, capacity, features]. `columns` has the targets, and `shower`.

    A column has one value an event, or is [events, capacity, values], and `shower` may be several.
    """

    hits: np.ndarray
    counts: np.ndarray
    columns: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.counts)

    def take(self, rows: np.ndarray | slice) -> Self:
        columns = {name: take_rows(values, rows) for name, values in self.columns.items()}
        return type(self)(take_rows(self.hits, rows), self.counts[rows], columns)

    def real_values(self, name: str) -> np.ndarray:
        """A column without its padding."""
        values = self.columns[name]
        return values[self.real] if values.ndim == 3 else values

    def sample(self) -> Self:
        """All events, or of very many some at even steps: enough to set scales by."""
        return self.take(slice(None, None, max(-(-len(self) * self.hits.shape[1] // HITS_IN_A_SAMPLE), 1)))

    def steps(self) -> list[slice]:
        """Parts small enough for any engine to take at once: one at least."""
        size = max(HITS_PER_STEP // self.hits.shape[1], 1)
        return [slice(start, start + size) for start in range(0, max(len(self), 1), size)]

    @property
    def showers(self) -> np.ndarray:
        """Without that column, each event is its own shower."""
        return self.columns.get(SHOWER, np.arange(len(self)))

    @property
    def real(self) -> np.ndarray:
        """[events, capacity]: true for real hits."""
        return np.arange(self.hits.shape[1]) < self.counts[:, None]


def is_per_hit(task: str) -> bool:
    return task == "fractions" or task.endswith(PER_HIT)


def numeric(name: str, values: Any) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        texts = array.ravel().tolist() if array.dtype.kind == "U" else []
        held = next((f"'{text:.40}'" for text in texts if not re.fullmatch(PLAIN_NUMBER, text)), array.dtype)
        raise DataError(f"'{name}' must hold numbers, and holds {held}.")
    return array


def column(name: str, values: np.ndarray, events: int) -> np.ndarray:
    if values.shape not in ((events,), (events, 1)):
        raise DataError(f"'{name}' must have one value for each of the {events} events, and has shape {values.shape}.")
    return values.reshape(events)


def fit_rows(values: np.ndarray, capacity: int) -> np.ndarray:
    """Pads or trims [events, rows, values] to `capacity` rows."""
    missing = capacity - values.shape[1]
    return np.pad(values, [(0, 0), (0, missing), (0, 0)]) if missing > 0 else values[:, :capacity]


def require(name: str, values: np.ndarray, valid: np.ndarray, expectation: str, first: int = 0) -> None:
    """`first` is the number of the first event."""
    if not valid.all():
        event = int(np.argmin(valid))
        raise DataError(f"'{name}' of event {first + event} is {values[event]}, and must be {expectation}.")


def require_counts(name: str, counts: np.ndarray, rows: np.ndarray, first: int = 0) -> np.ndarray:
    whole = (counts >= 0) & (counts <= rows) & (counts == np.floor(counts))
    require(name, counts, whole, f"a whole number from 0 to {rows[np.argmin(whole)] if len(rows) else 0}", first)
    return counts.astype(np.int64)


def conform(
    hits: Any, counts: Any, capacity: int, features: int | None, first: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Checks hits and counts, and pads or trims the padding to `capacity`. Padding may hold anything."""
    hits = numeric("hits", hits)
    if hits.ndim != 3 or hits.shape[2] != (features or hits.shape[2] or 1):
        raise DataError(f"'hits' must have shape (events, hits, {features or 'features'}), and has {hits.shape}.")
    counts = column("n_hits", numeric("n_hits", counts), len(hits))
    counts = require_counts("n_hits", counts, np.full(len(hits), hits.shape[1]), first)
    require("n_hits", counts, counts <= capacity, f"at most {capacity}, the model's capacity", first)
    hits = fit_rows(hits, capacity)
    if not np.isfinite(hits).all():
        broken = ~np.isfinite(hits).all(axis=2) & (np.arange(capacity) < counts[:, None])
        for event, hit in np.argwhere(broken)[:1]:
            raise DataError(f"Hit {hit} of event {first + event} is not finite: {hits[event, hit].tolist()}.")
    return hits, counts
