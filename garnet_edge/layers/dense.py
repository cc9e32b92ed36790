"""Layers that treat each hit, or each event, on its own."""

from typing import Any

from garnet_edge.layers.arrays import Array, Arrays
from garnet_edge.layers.base import EventLayer, Shape, choice, positive, register
from garnet_edge.layers.parts import Linear, Rounding
from garnet_edge.options import Activation, Precision


@register
class Dense(EventLayer):
    """A dense layer. With a precision, its ranges come from the data and its tanh and sigmoid are tables."""

    saved = ("units", "activation")
    needs_hits = False

    def __init__(
        self, units: int, activation: Activation = "linear", precision: Precision | None = None, **keras_arguments: Any
    ) -> None:
        super().__init__(precision, **keras_arguments)
        self.units = positive("units", units)
        self.activation = choice("activation", activation, Activation)

    def create(self, channels: int) -> None:
        initializer = "he_uniform" if self.activation == "relu" else "glorot_uniform"
        self.output_map = Linear(channels, self.units, self.precision, "output_map", self.dtype, initializer)
        self.result = Rounding((self.units,), self.precision, "result", self.activation)

    def output_shape_for(self, shape: Shape) -> Shape:
        return (*shape[:-1], self.units)

    def forward(self, xp: Arrays, x: Array) -> Array:
        return xp.clear_padding(self.result.forward(xp, self.output_map.forward(xp, x)))


@register
class Activate(EventLayer):
    """An activation function on its own, which with a precision is rounded as in `Dense`."""

    saved = ("activation",)
    needs_hits = False

    def __init__(self, activation: Activation, precision: Precision | None = None, **keras_arguments: Any) -> None:
        super().__init__(precision, **keras_arguments)
        self.activation = choice("activation", activation, Activation)

    def create(self, channels: int) -> None:
        self.result = Rounding((channels,), self.precision, "result", self.activation)

    def forward(self, xp: Arrays, x: Array) -> Array:
        return xp.clear_padding(self.result.forward(xp, x))


@register
class Affine(EventLayer):
    """A gain and a bias for each channel: what batch normalization is once its statistics are frozen."""

    needs_hits = False

    def create(self, channels: int) -> None:
        self.output_map = Linear(1, channels, self.precision, "output_map", self.dtype, "ones")
        self.result = Rounding((channels,), self.precision, "result")

    def take_over(self, normalization: Any) -> None:
        """Adopts what a trained `BatchNormalization` computes at inference."""
        gain = (normalization.moving_variance.numpy() + normalization.epsilon) ** -0.5
        gain = gain * normalization.gamma.numpy() if normalization.scale else gain
        shift = normalization.beta.numpy() if normalization.center else 0.0
        self.output_map.kernel.assign(gain[None])
        self.output_map.bias.assign(shift - gain * normalization.moving_mean.numpy())

    def forward(self, xp: Arrays, x: Array) -> Array:
        gain, bias = xp.weights(self.output_map)
        return xp.clear_padding(self.result.forward(xp, xp.scale(x, gain[0], bias)))
