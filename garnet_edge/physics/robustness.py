"""What noise and dead cells do to the figures. Both act on the hits as given: events are not clustered again."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from pydantic import BaseModel

from garnet_edge.data.events import Events
from garnet_edge.physics.figures import Figures, Outputs, figures, truth_of
from garnet_edge.physics.settings import Trigger
from garnet_edge.progress import progress

NOISE_SHARES = (0.1, 0.3, 1.0)
MOST_EVENTS, MOST_LARGE_EVENTS, LARGE_CAPACITY = 10_000, 100, 1024


class Condition(BaseModel):
    """`level` is the noise's width, or the chance that a hit is lost."""

    kind: Literal["as given", "noise", "dead cells"]
    level: float
    figures: Figures


class Robustness(BaseModel):
    events: int
    noise_column: int
    conditions: list[Condition]


def with_noise(events: Events, width: float, column: int) -> Events:
    hits = events.hits.copy()
    hits[..., column] += width * np.random.default_rng(0).standard_normal(hits.shape[:2], np.float32) * events.real
    return replace(events, hits=hits)


def with_dead_cells(events: Events, share: float) -> Events:
    """The other hits close up, in their order."""
    alive = events.real & (np.random.default_rng(0).random(events.real.shape) >= share)
    order = np.argsort(~alive, axis=1, kind="stable")
    hits, *columns = (
        np.take_along_axis(values, order[..., None], axis=1) if values.ndim == 3 else values
        for values in (events.hits, *events.columns.values())
    )
    return Events(hits, alive.sum(axis=1), dict(zip(events.columns, columns, strict=True)))


def robustness(
    tasks: Mapping[str, str],
    trigger: Trigger,
    predict: Callable[[np.ndarray, np.ndarray], Outputs],
    events: Events,
    energy_column: int = 0,
) -> Robustness:
    most = MOST_EVENTS if events.hits.shape[1] < LARGE_CAPACITY else MOST_LARGE_EVENTS
    if len(events) > most:
        events = events.take(np.random.default_rng(0).permutation(len(events))[:most])
    column = trigger.noise_column % events.hits.shape[2]
    widths = trigger.noise
    if widths is None:
        typical = np.median(np.abs(events.hits[events.real, column])) if events.counts.any() else 0
        widths = tuple(float(f"{share * typical:.2g}") for share in NOISE_SHARES)
    variants: list[tuple[Literal["as given", "noise", "dead cells"], float, Callable[[], Events]]] = [
        ("as given", 0.0, lambda: events)
    ]
    variants += [("noise", width, partial(with_noise, events, width, column)) for width in widths]
    variants += [("dead cells", share, partial(with_dead_cells, events, share)) for share in trigger.dead_cells]

    conditions = []
    with progress("Noise and dead cells", len(variants)) as advance:
        for kind, level, make in variants:
            changed = make()
            truth = truth_of(events if kind == "noise" else changed, energy_column)
            measured = figures(tasks, trigger, predict(changed.hits, changed.counts), truth)
            conditions.append(Condition(kind=kind, level=level, figures=measured))
            advance()
    return Robustness(events=len(events), noise_column=column, conditions=conditions)
