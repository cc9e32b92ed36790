"""Keeping both classes of each classification target in every part of a split."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from garnet_edge.data.events import Events
from garnet_edge.errors import DataError


class _Class(NamedTuple):
    """`in_event` tells for each event whether it has the class, or has a hit of it."""

    column: str
    label: int
    in_event: np.ndarray


def _list_classes(events: Events, columns: Mapping[str, str]) -> list[_Class]:
    classes = []
    for target, column in columns.items():
        values = events.columns[target]
        for label in (0, 1):
            in_event = values == label if values.ndim == 1 else ((values[..., 0] == label) & events.real).any(axis=1)
            classes.append(_Class(column, label, in_event))
    return classes


def _create_rare_class_error(rare: _Class, classes: list[_Class], part_count: int) -> DataError:
    counts = [f"{each.in_event.sum():,} events of class {each.label}" for each in classes if each.column == rare.column]
    return DataError(
        f"Column '{rare.column}' has {' and '.join(counts[:2])}. Training, validation and test events each need both "
        f"classes, so class {rare.label} must occur in at least {part_count} events that share no shower."
    )


def spread_classes(
    events: Events, parts: np.ndarray, part_count: int, columns: Mapping[str, str], random: np.random.Generator
) -> np.ndarray:
    """Return `parts`, with as few showers moved as it takes for every part to have both classes of every target.

    `parts` has the part of each of `events.showers`, and `columns` maps each target to its column in the file.
    """
    classes, part_of_shower = _list_classes(events, columns), np.zeros(parts.size, int)
    if not classes:
        return parts
    shower_indices = np.unique(events.showers, return_inverse=True)[1].reshape(len(events), -1)
    part_of_shower[shower_indices] = parts.reshape(shower_indices.shape)
    in_event = np.array([each.in_event for each in classes])

    def count_events() -> np.ndarray:
        """Shape (classes, parts). An event whose showers lie in different parts counts in none."""
        event_parts = part_of_shower[shower_indices]
        return np.stack([in_event[:, (event_parts == part).all(axis=1)].sum(axis=1) for part in range(part_count)], 1)

    while not (counts := count_events()).all():
        class_index, part = np.argwhere(counts == 0)[0]
        candidates = random.permutation(np.flatnonzero(in_event[class_index]))
        # One event for each shower, from the part with the most of that class first.
        candidates = candidates[np.sort(np.unique(shower_indices[candidates], axis=0, return_index=True)[1])]
        supply = counts[class_index, part_of_shower[shower_indices[candidates, 0]]]
        for showers in shower_indices[candidates[np.argsort(-supply, kind="stable")]]:
            previous_parts, part_of_shower[showers] = part_of_shower[showers], part
            if count_events()[counts > 0].all():
                break
            part_of_shower[showers] = previous_parts
        else:
            raise _create_rare_class_error(classes[class_index], classes, part_count)
    return part_of_shower[shower_indices].reshape(parts.shape)
