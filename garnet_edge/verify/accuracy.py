"""Compares the quantized model's accuracy with the float model's, under a config's budget."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from garnet_edge.config import Config
from garnet_edge.data.events import Events
from garnet_edge.data.splits import tasks_of
from garnet_edge.fixed_point import saturates
from garnet_edge.physics.accuracy import AccuracyCheck, check_output
from garnet_edge.physics.figures import COUNTS, Outputs, truth_of

if TYPE_CHECKING:
    from garnet_edge.models.graph import ModelGraph


def find_saturated_events(quantized: "ModelGraph", events: Events) -> np.ndarray:
    """Return, for each event, whether a real hit has a feature outside the input range of `quantized`."""
    input_range = quantized.input_range()
    parts = map(events.take, events.steps())
    return np.concatenate([(saturates(part.hits, *input_range).any(axis=2) & part.real).any(axis=1) for part in parts])


def check_accuracy(
    config: Config,
    names: Iterable[str],
    events: Events,
    saturated: np.ndarray,
    reference: Outputs,
    quantized: Outputs,
) -> list[AccuracyCheck]:
    """Judge the outputs in `names`, given both models' predictions for `events`."""
    tasks, truth = tasks_of(config), truth_of(events, config.model.energy_column) | {COUNTS: events.counts}
    return [
        check
        for name in names
        for check in check_output(
            name, tasks.get(name), config.budget.tolerances, reference, quantized, truth, saturated
        )
    ]
