"""Single showers on fixed cells. Any of them add up to an event whose fractions are known."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from garnet_edge.data.events import SHOWER, Events, fit_rows


def overlay(cells: np.ndarray, deposits: np.ndarray, energy_column: int) -> tuple[np.ndarray, np.ndarray]:
    """The hits and the fractions, from deposits of [events, cells, showers]."""
    total = deposits.sum(axis=2, keepdims=True)
    hits = np.insert(np.broadcast_to(cells, (len(deposits), *cells.shape)), [energy_column], total, axis=2)
    return hits, np.divide(deposits, total, out=np.zeros_like(deposits), where=total > 0)


@dataclass(frozen=True)
class Showers:
    """`cells` has all features but the energy. Rows of `deposits` with one label are placements of one shower."""

    cells: np.ndarray
    deposits: np.ndarray
    labels: np.ndarray

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, deposits=self.deposits[rows], labels=self.labels[rows])


@dataclass(frozen=True)
class Mixer:
    """Makes events for a model, with the fractions in the column `target`."""

    showers: Showers
    target: str
    energy_column: int
    capacity: int
    per_event: int = 2

    @classmethod
    def of(cls, events: Events, target: str, energy_column: int) -> Self | None:
        """Takes events apart, if all have the same cells and their showers account for all their energy."""
        if not len(events) or np.ptp(events.counts):
            return None
        hits, shares = (values[:, : events.counts[0]] for values in (events.hits, events.columns[target]))
        cells, energy = np.delete(hits, energy_column, axis=2), hits[..., energy_column]
        deposits, per_event = energy[..., None] * shares, shares.shape[2]
        labels = events.showers.reshape(len(events), -1)
        is_sum = energy.min(initial=0) >= 0 and np.allclose(deposits.sum(axis=2), energy, rtol=0.01)
        if (cells != cells[0]).any() or not is_sum or labels.shape[1] not in (1, per_event):
            return None
        each = np.broadcast_to(labels, (len(events), per_event)).ravel()
        showers = Showers(cells[0], deposits.swapaxes(1, 2).reshape(len(each), -1), each)
        return cls(showers, target, energy_column, events.hits.shape[1], per_event)

    @property
    def size(self) -> int:
        """The most events that `draw` gives."""
        return len(self.showers.labels) // self.per_event

    def draw(self, random: np.random.Generator) -> np.ndarray:
        """The showers' rows in each event. No row comes twice, and no shower meets itself."""
        rows = random.permutation(len(self.showers.labels))[: self.size * self.per_event].reshape(-1, self.per_event)
        labels = np.sort(self.showers.labels[rows], axis=1)
        return rows[(labels[:, 1:] != labels[:, :-1]).all(axis=1)]

    def overlay(self, rows: np.ndarray) -> Events:
        showers = self.showers
        made = overlay(showers.cells, showers.deposits[rows].swapaxes(1, 2), self.energy_column)
        hits, fractions = (fit_rows(values, self.capacity) for values in made)
        columns = {self.target: fractions, SHOWER: showers.labels[rows]}
        return Events(hits, np.full(len(rows), len(showers.cells)), columns)
