"""Quantizing any functional model from Python."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from garnet_edge.data.events import Events, conform
from garnet_edge.data.outliers import sample_with_extremes
from garnet_edge.errors import DataError
from garnet_edge.hardware.target import Target
from garnet_edge.models.cloning import quantized_twin
from garnet_edge.models.graph import ModelGraph
from garnet_edge.options import Precision
from garnet_edge.physics.accuracy import DEFAULT_TOLERANCES, DEVIATION
from garnet_edge.precision.selection import AccuracyGoal, select_precision


def quantize(
    model: keras.Model,
    inputs: Any,
    precision: Precision | None = None,
    by_layer: Mapping[str, Precision] | None = None,
    *,
    output_deviation: float = DEFAULT_TOLERANCES[DEVIATION],
) -> keras.Model:
    """Return a new model that converts exactly, calibrated on the events in `inputs`. It can be trained further.

    Widths that neither `precision` nor `by_layer` states are the narrowest that keep the outputs within
    `output_deviation` of those of `model`, as a fraction of their standard deviation.
    """
    reference, twin = ModelGraph(model), quantized_twin(model, precision or Precision(), by_layer)
    events = Events(*conform(*reference.pick_inputs(inputs), reference.capacity, reference.features))
    if not len(events):
        raise DataError("quantize needs at least one event in `inputs`.")
    shuffled = sample_with_extremes(events)
    shuffled = shuffled.take(np.random.default_rng(0).permutation(len(shuffled)))
    goal = AccuracyGoal(tolerances={DEVIATION: output_deviation})
    select_precision(reference, ModelGraph(twin), events, shuffled, goal, Target(lanes=1))
    return twin
