"""Batches of one size, so that each step is compiled once, in stacks, so that it is not called for each."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import keras
import numpy as np

from garnet_edge.data.events import HITS_PER_STEP, Events
from garnet_edge.data.showers import Mixer


class Batch(NamedTuple):
    """Or a stack of them, with one more axis in front."""

    hits: np.ndarray
    counts: np.ndarray
    truth: dict[str, np.ndarray]
    # Zero for the repeats that fill the last batch and the last stack.
    counted: np.ndarray


class BatchSource(NamedTuple):
    """The events that a loop reads, the names of their target columns, and how they are batched and augmented."""

    events: Events | Mixer
    targets: tuple[str, ...]
    batch_size: int
    capacity: int
    mirror_columns: tuple[int, int] | None = None


def stacks(
    take: Callable[[np.ndarray], Events], targets: Iterable[str], order: np.ndarray, size: int, capacity: int
) -> Iterator[Batch]:
    """`take` gives the events for some of `order`."""
    height = min(max(HITS_PER_STEP // (size * capacity), 1), -(-len(order) // size))
    for start in range(0, len(order), height * size):
        places = np.arange(start, start + height * size)
        events = take(order[places % len(order)])
        truth = {name: events.columns[name].astype(np.float32) for name in targets}
        flat = Batch(events.hits, events.counts.astype(np.int32), truth, (places < len(order)).astype(np.float32))
        yield keras.tree.map_structure(lambda values: values.reshape(height, size, *values.shape[1:]), flat)
