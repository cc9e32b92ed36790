"""Before any training: whether a config's budget can be met, and at how many lanes."""

from typing import Any

import keras
import numpy as np

from garnet_edge.budget.lanes import Entry, fewest_lanes, target_of
from garnet_edge.config import Config
from garnet_edge.data.events import Events
from garnet_edge.hardware.target import Target
from garnet_edge.layers import calibrate
from garnet_edge.layers.parts import Linear
from garnet_edge.models.build import build_model
from garnet_edge.models.graph import ModelGraph

# Widths that training under a budget usually reaches, and the narrowest at which a model still learns.
USUAL = {"inputs": 7, "activations": 5, "weights": 3}
NARROWEST = {"inputs": 4, "activations": 3, "weights": 2}
PRUNED_AT_NARROWEST = 0.75
CALIBRATION_EVENTS = 16


def _estimate_at(config: Config, events: Events, widths: dict[str, int]) -> Entry:
    given: dict[str, Any] = config.precision.model_dump()
    narrowed = {name: min(bits, given[name]) for name, bits in widths.items() if isinstance(given[name], int)}
    keras.utils.set_random_seed(0)
    model = build_model(
        config.model_copy(update={"precision": config.precision.model_copy(update=narrowed)}), events, True
    )
    for layer in model._flatten_layers():
        if widths is NARROWEST and isinstance(layer, Linear):
            size = np.abs(layer.kernel.numpy())
            layer.kernel.assign(
                layer.kernel * (size >= np.quantile(size, PRUNED_AT_NARROWEST, axis=0)).astype("float32")
            )
    sample = events.take(slice(CALIBRATION_EVENTS))
    calibrate(model, [sample.hits, sample.counts.astype("int32")])
    return fewest_lanes(ModelGraph(model), config.hardware, config.budget)


def estimate_untrained(config: Config, events: Events) -> Entry:
    """At the widths that training would reach: the usual ones if they keep the budget, or else the narrowest."""
    for widths in (USUAL, NARROWEST) if config.learns_widths and config.budget.limits else ({},):
        entry = _estimate_at(config, events, widths)
        if not config.budget.exceeded(entry):
            break
    return entry


def plan_target(config: Config, events: Events, planned: Entry | None = None) -> Target:
    """The config's target with its lanes. Refuses a budget that this shape of model cannot meet.

    `planned` is what `estimate_untrained` gives, if that is at hand.
    """
    # Also without limits, so that a layer that cannot be converted is refused before training.
    entry = planned or estimate_untrained(config, events)
    if not config.budget.limits:
        return config.hardware
    reason = "even at the narrowest widths" if config.learns_widths else "at these widths"
    return target_of(entry, config.hardware, config.budget, f"This model cannot meet the budget, {reason}.")
