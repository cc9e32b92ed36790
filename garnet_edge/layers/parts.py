"""Pieces that layers are assembled from. Without a precision, each is its plain float self."""

import math
from functools import partial
from typing import Any

import keras

from garnet_edge.layers.arrays import Array, Arrays, Weights
from garnet_edge.layers.backend import backend
from garnet_edge.layers.quantizers import (
    Floor,
    LearnedWeightQuantizer,
    QKerasWeightQuantizer,
    Quantizer,
    WeightQuantizer,
)
from garnet_edge.layers.tables import activation_table, reciprocal, reciprocal_table, softmax_tables
from garnet_edge.layers.widths import ACTIVATION_WIDTHS, BIAS_WIDTHS, KERNEL_WIDTHS, TABLE_WIDTHS, TensorWidth
from garnet_edge.options import Activation, MeanOver, Pooling, Precision

# Floors on the integer bits: weights that are nearly zero must not bring their low bits into every sum.
LEAST_KERNEL_INTEGER = -8
LEAST_BIAS_INTEGER = -2
EXTRA_BIAS_BITS = 2
# For each channel, relative to one weight: the cost of a bit in the adders that an activation feeds, and in a table.
ACTIVATION_BIT_COST, TABLE_BIT_COST = 4, 8


class Linear(keras.Layer):
    """A kernel and a bias, rounded as they are read."""

    def __init__(
        self,
        inputs: int,
        units: int,
        precision: Precision | None,
        name: str,
        dtype: Any,
        initializer: Any = "glorot_uniform",
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        self.kernel = self.add_weight(name="kernel", shape=(inputs, units), initializer=initializer)
        self.bias = self.add_weight(name="bias", shape=(units,), initializer="zeros")
        self.precision = precision
        if precision is not None:
            self.kernel_quantizer = self._kernel_quantizer(precision)
            self.bias_quantizer = WeightQuantizer(precision.activations + EXTRA_BIAS_BITS, LEAST_BIAS_INTEGER)
        self.built = True

    def _kernel_quantizer(self, precision: Precision) -> WeightQuantizer | QKerasWeightQuantizer:
        if isinstance(precision.weights, str):
            return QKerasWeightQuantizer(precision.weights)
        if precision.learned:
            return LearnedWeightQuantizer(precision.weights, LEAST_KERNEL_INTEGER, self, self.kernel.shape)
        return WeightQuantizer(precision.weights, LEAST_KERNEL_INTEGER)

    @property
    def learned(self) -> LearnedWeightQuantizer | None:
        quantizer = self.precision and self.kernel_quantizer
        return quantizer if isinstance(quantizer, LearnedWeightQuantizer) else None

    def list_widths(self) -> dict[str, TensorWidth]:
        inputs, units = self.kernel.shape
        widths = {
            "bias": TensorWidth("activations", BIAS_WIDTHS, units, partial(setattr, self.bias_quantizer, "bits"), False)
        }
        if isinstance(self.kernel_quantizer, WeightQuantizer):
            widths["kernel"] = TensorWidth("weights", KERNEL_WIDTHS, inputs * units, self._set_kernel_bits)
        return widths

    def _set_kernel_bits(self, bits: int) -> None:
        assert isinstance(self.kernel_quantizer, WeightQuantizer)
        self.kernel_quantizer.bits = bits
        if self.learned:
            with backend.enter_eager_scope():
                self.learned.start_from(self.kernel.value)

    def rounded(self) -> tuple[Weights, Weights]:
        kernel, bias = backend.read_variable(self.kernel), backend.read_variable(self.bias)
        if self.precision is None:
            return kernel, bias
        return self.kernel_quantizer.round(kernel), self.bias_quantizer.round(bias)

    def forward(self, xp: Arrays, x: Array) -> Array:
        return xp.dense(x, *xp.weights(self))


class Rounding(keras.Layer):
    """An activation function and the rounding of its result."""

    def __init__(
        self,
        shape: tuple[int, ...],
        precision: Precision | None,
        name: str,
        activation: Activation = "linear",
        per_hit: bool = True,
        biased: bool = True,
        floor: Floor | None = None,
    ) -> None:
        super().__init__(name=name)
        self.rectifies = activation == "relu"
        self.activation, self.value_shape, self.per_hit, self.precision = activation, shape, per_hit, precision
        self._build_tables()
        self.quantizer = None
        if precision is not None and self.table is None:
            self.quantizer = Quantizer(
                precision.activations,
                shape,
                precision.learned,
                not (self.rectifies or self.softmax),
                per_hit,
                truncates=precision.truncate and not biased,
                floor=floor,
            )
        self.built = True

    def _build_tables(self) -> None:
        activation, precision = self.activation, self.precision
        self.table = activation_table(activation, precision) if activation in ("tanh", "sigmoid") else None
        self.softmax = softmax_tables(self.value_shape[-1], precision) if activation == "softmax" else None

    def list_widths(self) -> dict[str, TensorWidth]:
        if self.precision is None:
            return {}
        size, widths = math.prod(self.value_shape), {}
        if self.table or self.softmax:
            setter = partial(self._set_bits, "tables")
            widths["table"] = TensorWidth("tables", TABLE_WIDTHS, TABLE_BIT_COST * size, setter, self.per_hit)
        setter = partial(self._set_bits, "activations")
        widths["value"] = TensorWidth(
            "activations", ACTIVATION_WIDTHS, ACTIVATION_BIT_COST * size, setter, self.per_hit
        )
        return widths

    def _set_bits(self, setting: str, bits: int) -> None:
        assert self.precision is not None
        self.precision = self.precision.model_copy(update={setting: bits})
        self._build_tables()
        if self.quantizer is not None and setting == "activations":
            self.quantizer.set_bits(bits)

    def forward(self, xp: Arrays, x: Array) -> Array:
        if self.table is not None:
            return xp.lookup(x, self.table)
        if self.softmax is not None:
            falling, inverse = self.softmax
            terms = xp.lookup(xp.fold(x[..., None], "max") - x, falling)
            x = xp.weigh(xp.lookup(xp.fold(terms[..., None], "sum"), inverse), terms[..., None, :])[..., 0, :]
        if self.quantizer is None:
            return xp.relu(x) if self.rectifies else x
        return xp.quantize(x, self.quantizer)  # An unsigned quantizer rectifies as it saturates.


def pool(
    xp: Arrays, x: Array, how: Pooling, mean_over: MeanOver, precision: Precision | None, weights: Array | None = None
) -> Array:
    """Reduces over an event's real hits, and leaves the result unrounded."""
    if how != "mean":
        return xp.reduce(x, how, weights)
    total = xp.reduce(x, "sum", weights)
    if mean_over == "capacity":
        return xp.scale(total, reciprocal(xp.capacity, xp.capacity, precision))
    return xp.divide_by_count(total, reciprocal_table(xp.capacity, precision))
