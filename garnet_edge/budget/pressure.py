"""Steers the price of a LUT in the loss, epoch by epoch, so that a model ends just inside its budget."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from garnet_edge.budget.cost import rough_luts
from garnet_edge.budget.lanes import Entry, estimate_model
from garnet_edge.errors import ConfigError
from garnet_edge.hardware.limits import Limits, limited_figures
from garnet_edge.hardware.target import Target
from garnet_edge.layers.backend import backend
from garnet_edge.layers.parts import Linear
from garnet_edge.layers.quantizers import Learned, Quantizer
from garnet_edge.models.graph import ModelGraph

# The goal falls from the model's first size to the budget over this share of the epochs; the rest is for recovery.
SHRINKING_SHARE = 0.5
PATIENT_SHARE = 0.75
FORCED_BITS, MOST_FORCED_BITS = 0.5, 8
AIM_BELOW_LIMIT = 0.985
# The price of the whole model, as a share of the loss, and its response to the log of size over goal.
FIRST_PRICE, LOWEST_PRICE, HIGHEST_PRICE = 0.02, 1e-4, 30.0
PROPORTIONAL_GAIN, INTEGRAL_GAIN, LARGEST_ERROR = 5.0, 2.0, 0.3


def learned_widths(model: keras.Model) -> list[Learned]:
    layers = list(model._flatten_layers())
    activations = [layer.width for layer in layers if isinstance(layer, Quantizer) and layer.width]
    return activations + [layer.learned.fraction for layer in layers if isinstance(layer, Linear) and layer.learned]


class Pressure:
    """`sizes` has, before training and after each epoch, the model's largest figure over its limit."""

    def __init__(self, model: keras.Model, target: Target, limits: Limits, epochs: int) -> None:
        self.graph, self.target, self.limits, self.epochs = ModelGraph(model), target, limits, epochs
        self.sizes: list[float] = []
        self.entry: Entry = {}
        self.price = keras.Variable(0.0, dtype="float32", trainable=False)

    def penalty(self, price: Any = None) -> Any:
        """Return a loss term whose value is `price`, by default `self.price`, with the gradient of log(LUTs)."""
        luts = rough_luts(self.graph, self.target.lanes)
        return (self.price.value if price is None else price) * luts / ops.stop_gradient(ops.maximum(luts, 1.0))

    def measure(self) -> None:
        self.entry = estimate_model(self.graph, self.target)
        figures, exceeded = limited_figures(self.entry), self.limits.exceeded(self.entry)
        sizes = {name: figures[name] / limit for name, limit in self.limits.limits.items() if name != "max_interval_ns"}
        # Cycles come in whole steps, so a latency right at its limit is on target.
        if "max_latency_ns" in sizes.keys() - exceeded.keys():
            sizes["max_latency_ns"] *= AIM_BELOW_LIMIT
        self.sizes.append(max(sizes.values(), default=0.5))

    def force(self) -> None:
        """Narrows all learned widths together until the model fits. If it never does, they stay as they were."""
        widths = learned_widths(self.graph.model)
        before = [width.variable.numpy() for width in widths]
        for _ in range(round(MOST_FORCED_BITS / FORCED_BITS)):
            self.entry = estimate_model(self.graph, self.target)
            if not self.limits.exceeded(self.entry):
                return
            for width in widths:
                width.narrow(FORCED_BITS)
        for width, values in zip(widths, before, strict=True):
            width.variable.assign(values)

    def steer(self, loss: float) -> None:
        """Before an epoch. A few epochs are too few for the price to act, so what is left to do is then forced."""
        if len(self.sizes) - 1 == int(PATIENT_SHARE * self.epochs) and min(self.sizes) > 1:
            self.force()
        level = math.log(FIRST_PRICE)
        for epoch, size in enumerate(self.sizes):
            to_go = max(1 - epoch / max(SHRINKING_SHARE * self.epochs, 1), 0)
            goal = AIM_BELOW_LIMIT * max(self.sizes[0], 1) ** to_go
            error = float(np.clip(math.log(size / goal), -LARGEST_ERROR, LARGEST_ERROR))
            level = float(np.clip(level + INTEGRAL_GAIN * error, math.log(LOWEST_PRICE), math.log(HIGHEST_PRICE)))
        self.price.assign(loss * math.exp(level + PROPORTIONAL_GAIN * error))

    def best_epoch(self, losses: list[float]) -> int:
        """The most accurate that fits, or if none does the smallest."""
        return min(range(len(losses)), key=lambda epoch: (max(self.sizes[epoch], 1), losses[epoch]))


class FitToBudget(keras.callbacks.Callback):
    """For `model.fit`. Leaves the model with the best weights that fit, and their estimate in `estimate`."""

    def __init__(self, limits: Limits, target: Target) -> None:
        super().__init__()
        self.limits, self.target = limits, target

    def on_train_begin(self, logs: Any = None) -> None:
        widths = learned_widths(self.model)
        if not widths:
            raise ConfigError("The model has no width to learn. Give its layers `Precision(learned=True)`.")
        self.pressure = Pressure(self.model, self.target, self.limits, self.params["epochs"])
        self.losses: list[float] = []
        # A regularizer is the one way into the loss of a model that is already built.
        self._carrier = widths[0].variable
        self._carrier.regularizer = lambda _: self.pressure.penalty(backend.read_external_variable(self.pressure.price))
        self.model.make_train_function(force=True)
        self.model.make_test_function(force=True)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.losses.append(logs.get("val_loss", logs["loss"]) - float(self.pressure.price.numpy()))
        self.pressure.measure()
        if self.pressure.best_epoch(self.losses) == len(self.losses) - 1:
            self.best_weights = self.model.get_weights()
        self.pressure.steer(min(self.losses))

    def on_train_end(self, logs: Any = None) -> None:
        self._carrier.regularizer = None
        self.pressure.price.assign(0.0)
        self.model.set_weights(self.best_weights)
        self.pressure.force()
        self.estimate = self.pressure.entry
