"""A chunk of a file's columns as events of a model's capacity."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from garnet_edge.data.events import (
    PER_HIT,
    SHOWER,
    Events,
    column,
    conform,
    is_per_hit,
    numeric,
    require,
    require_counts,
)
from garnet_edge.data.rows import one_for_each
from garnet_edge.data.sources import Chunk, Column, Lists
from garnet_edge.errors import DataError

# The loss tries every order of an event's showers.
MOST_SHOWERS_IN_AN_EVENT = 5
SHARE_TOLERANCE = 0.01


def as_float32(name: str, values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):  # What float32 cannot hold becomes infinite, and is refused later.
        return numeric(name, values).astype(np.float32, copy=False)


def labels_of(values: np.ndarray, events: int, first: int = 0) -> np.ndarray:
    several = values.ndim == 2 and len(values) == events and values.shape[1] > 1
    labels = values if several else column(SHOWER, values, events)
    require(SHOWER, labels, (labels == labels).all(axis=tuple(range(1, labels.ndim))), "a label", first)
    return labels


def _as_lists(name: str, values: Column) -> Lists:
    """With a last axis of values for each hit."""
    if not isinstance(values, Lists):
        if values.ndim not in (2, 3):
            raise DataError(f"'{name}' must have values for each hit, and has shape {values.shape}.")
        rows = values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])
        values = Lists(rows, np.full(len(values), values.shape[1]))
    flat = as_float32(name, values.values)
    return Lists(flat if flat.ndim == 2 else flat[:, None], values.lengths)


@dataclass
class Assembly:
    """Names are the file's. `columns` has those of the targets and the shower, and `trimmed` counts events."""

    features: Sequence[str]
    count: str | None
    columns: Mapping[str, str]
    tasks: Mapping[str, str]
    capacity: int
    width: int | None
    ranking_feature: int | None
    first: int = 0
    trimmed: int = 0

    def _per_event(self, name: str, values: Column) -> np.ndarray:
        if not isinstance(values, Lists):
            return values
        single, agrees = one_for_each(values)
        if not agrees.all():
            raise DataError(f"'{name}' must have one value an event, and event {self.first + agrees.argmin()} has not.")
        return single

    def _hits(self, chunk: Chunk) -> Lists:
        parts = {name: _as_lists(name, chunk[name]) for name in self.features}
        lengths = parts[self.features[0]].lengths
        for name, part in parts.items():
            self._require_lengths(name, part, lengths)
        return Lists(np.concatenate([part.values for part in parts.values()], axis=1), lengths)

    def _require_lengths(self, name: str, part: Lists, lengths: np.ndarray) -> None:
        if (differs := part.lengths != lengths).any():
            event = differs.argmax()
            raise DataError(
                f"'{name}' of event {self.first + event} has {part.lengths[event]} values, "
                f"and '{self.features[0]}' has {lengths[event]}."
            )

    def _places(self, hits: Lists, counts: np.ndarray) -> np.ndarray:
        """[events, capacity]: where each hit that stays is among all values. They keep their order."""
        starts = np.cumsum(hits.lengths) - hits.lengths
        places, feature = starts[:, None] + np.arange(self.capacity), self.ranking_feature
        if feature is None:
            advice = "the model's capacity. Raise that, or name a feature in data.keep_top"
            require(
                self.count or "n_hits",
                counts,
                counts <= self.capacity,
                f"at most {self.capacity}, {advice}",
                self.first,
            )
        elif not -hits.values.shape[1] <= feature < hits.values.shape[1]:
            raise DataError(f"data.keep_top is past its {hits.values.shape[1]} features.")
        for event in np.flatnonzero(counts > self.capacity):
            own = hits.values[starts[event] : starts[event] + counts[event]]
            conform(own[None], counts[event, None], len(own), None, self.first + int(event))
            places[event] = starts[event] + np.sort(np.argsort(-own[:, feature], kind="stable")[: self.capacity])
            self.trimmed += 1
        return places

    def _fractions(self, name: str, shares: np.ndarray) -> np.ndarray:
        if not 2 <= shares.shape[2] <= MOST_SHOWERS_IN_AN_EVENT:
            raise DataError(f"'{name}' must have shape (events, hits, showers), for 2 to {MOST_SHOWERS_IN_AN_EVENT}.")
        valid = (shares >= 0).all(axis=2) & (shares.sum(axis=2) <= 1 + SHARE_TOLERANCE)
        if not valid.all():
            event, hit = np.argwhere(~valid)[0]
            place = f"event {self.first + event}, hit {hit}"
            raise DataError(f"'{name}' of {place} is {shares[event, hit].tolist()}, and must be shares of 1.")
        return shares

    def _target(self, name: str, values: np.ndarray, task: str, real: np.ndarray | None = None) -> np.ndarray:
        valid, expectation = {
            "classification": ((values == 0) | (values == 1), "0 or 1"),
            "regression": (
                np.isfinite(values) & (values > 0),
                "positive, since the loss is relative to it. `task: value` takes any number",
            ),
            "value": (np.isfinite(values), "finite"),
        }[task.removesuffix(PER_HIT)]
        if real is None:
            require(name, values, valid, expectation, self.first)
        elif values.shape[2] != 1:
            raise DataError(f"'{name}' must have one value for each hit, and has {values.shape[2]}.")
        else:
            for event, hit in np.argwhere(real & ~valid[..., 0])[:1]:
                place = f"event {self.first + event}, hit {hit}"
                raise DataError(f"'{name}' of {place} is {values[event, hit, 0]}, and must be {expectation}.")
        return values

    def events(self, chunk: Chunk) -> Events:
        hits = self._hits(chunk)
        counts, size = hits.lengths, len(hits.lengths)
        if self.count:
            given = numeric(self.count, self._per_event(self.count, chunk[self.count]))
            counts = require_counts(self.count, column(self.count, given, size), hits.lengths, self.first)
        places, counts = self._places(hits, counts), np.minimum(counts, self.capacity)
        real = np.arange(self.capacity) < counts[:, None]

        def padded(values: np.ndarray) -> np.ndarray:
            rows = np.concatenate([values, np.zeros((1, values.shape[1]), values.dtype)])
            return rows.take(np.where(real, places, len(values)), axis=0)

        events = Events(*conform(padded(hits.values), counts, self.capacity, self.width, self.first))
        for key, name in self.columns.items():
            task = self.tasks.get(key, "")
            if is_per_hit(task):
                lists = _as_lists(name, chunk[name])
                self._require_lengths(name, lists, hits.lengths)
                rows = padded(lists.values)
                events.columns[key] = (
                    self._fractions(name, rows) if task == "fractions" else self._target(name, rows, task, real)
                )
            elif key == SHOWER:
                events.columns[key] = labels_of(self._labels(name, chunk[name]), size, self.first)
            else:
                values = numeric(name, column(name, self._per_event(name, chunk[name]), size))
                events.columns[key] = self._target(name, values, task)
        self.first += size
        return events

    def _labels(self, name: str, values: Column) -> np.ndarray:
        """Lists of one length that differ within are an event's several showers."""
        if isinstance(values, Lists) and "fractions" in self.tasks.values() and len(set(values.lengths)) == 1:
            return values.values.reshape(len(values.lengths), -1)
        return self._per_event(name, values)
