"""Rounding of activations and weights. Widths are fixed or learned; binary points come from the values."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import qkeras
from keras import ops

from garnet_edge.errors import ConfigError
from garnet_edge.fixed_point import FixedPoint
from garnet_edge.layers.arrays import Array
from garnet_edge.layers.backend import backend

# A table, because `pow` is not promised to be exact.
LOWEST_EXPONENT = -64
POWERS_OF_TWO = 2.0 ** np.arange(LOWEST_EXPONENT, -LOWEST_EXPONENT)

# Without a floor, a channel that is nearly zero would widen every sum that it enters.
LEAST_ACTIVATION_INTEGER = -12
# An input has the unit that the user gave it, however small.
MIN_INPUT_INTEGER = -40
# The range of a tensor with a width of its own is at least this multiple of the largest value seen in calibration.
RANGE_MARGIN = 1.5

LARGEST_WEIGHT_FRACTION = 14
# Adam moves every variable about as fast, and a width has further to go than a weight.
LEARNING_SPEED = 8

UNSEEN, TRACKING, CALIBRATED = range(3)


attach_gradient = backend.attach_gradient


def power_of_two(exponent: Array, dtype: str) -> Array:
    return backend.take_entries(POWERS_OF_TWO, ops.cast(exponent, "int32") - LOWEST_EXPONENT, dtype)


def integer_bits(peak: Array, least: int) -> Array:
    """The fewest integer bits whose range lies above `peak`."""
    powers = POWERS_OF_TWO[least - LOWEST_EXPONENT : -1].astype(np.float32)
    return least + ops.sum(ops.cast(ops.cast(peak, "float32")[..., None] >= powers, "float32"), axis=-1)


class Learned:
    """Whole numbers that training moves."""

    def __init__(self, layer: keras.Layer, name: str, shape: tuple[int, ...], start: int, low: int, high: int) -> None:
        self.low: Any = low
        self.high: Any = high
        self.variable = layer.add_weight(
            name=name,
            shape=shape,
            initializer=keras.initializers.Constant(start / LEARNING_SPEED),
            constraint=lambda x: ops.clip(x, (self.low - 0.4) / LEARNING_SPEED, (self.high + 0.4) / LEARNING_SPEED),
        )

    @property
    def value(self) -> Array:
        smooth = self.variable.value * LEARNING_SPEED
        return attach_gradient(smooth, ops.round(smooth))

    def assign(self, values: Array) -> None:
        self.variable.assign(values / LEARNING_SPEED)

    def narrow(self, bits: float | Array) -> None:
        self.variable.assign(self.variable.constraint(self.variable - bits / LEARNING_SPEED))


def straight_through(x: Array, rounded: Array, fraction: Array | None = None) -> Array:
    """`rounded`, with the gradient of `x`, and the knowledge that one more bit of `fraction` halves the error."""
    if fraction is not None:
        x = x - ops.stop_gradient(rounded - x) * math.log(2) * ops.cast(fraction, x.dtype)
    return attach_gradient(x, rounded)


class Floor(NamedTuple):
    """The least that a learned width leaves: so many bits, and so many of them below the point."""

    bits: int
    fraction: int


class Quantizer(keras.Layer):
    """Rounds activations, ties upward or else all down, and saturates. Each entry of `shape` has its own range.

    Until `calibrate` fixes the ranges, training widens them to the largest value it has seen. If `learned`, training
    may drop low bits, and unless it `keeps_range` high ones too.
    """

    def __init__(
        self,
        bits: int,
        shape: tuple[int, ...],
        learned: bool,
        signed: bool = True,
        per_hit: bool = True,
        keeps_range: bool = False,
        truncates: bool = False,
        floor: Floor | None = None,
    ) -> None:
        super().__init__(name="width", dtype="float32")
        self.initial_bits: int | np.ndarray = bits
        self.signed, self.per_hit = signed, per_hit
        self.min_integer = MIN_INPUT_INTEGER if keeps_range else LEAST_ACTIVATION_INTEGER
        self.covers_peak = False
        # Integer bits that calibration must give each entry; NaN where it chooses them.
        self.required_integers = np.full(shape, np.nan, np.float32)
        self.truncates, self.calibrating, self.fixed = truncates, False, False
        self.headroom = 0
        # During calibration, the integer bits that the calls so far need; -inf for an entry that was always zero.
        self._needed_integers = np.full(shape, -np.inf, np.float32)
        # Is shown every value before it is rounded.
        self.watcher: Callable[[Array], None] | None = None
        middle = keras.initializers.Constant(bits // 2 - 1)
        self.integer = self.add_weight(name="integer", shape=shape, initializer=middle, trainable=False)
        self.state = self.add_weight(name="state", shape=(), initializer="zeros", trainable=False)
        self.floor = floor if learned else None
        self.width = (
            Learned(self, "bits", shape, bits, min(floor.bits, bits) if floor else 1 + signed, bits)
            if learned
            else None
        )
        self.widening = Learned(self, "widening", shape, 0, -4, 2) if learned and not keeps_range else None
        self.built = True

    def fix(self, integer: np.ndarray) -> None:
        """Gives it a range that no calibration moves."""
        self.fixed = True
        with backend.enter_eager_scope():
            self.integer.assign(integer)
            self.state.assign(CALIBRATED)

    def set_bits(self, bits: int, index: int | None = None) -> None:
        """Set the width of all entries, or of the entry at `index`. Calibration then saturates no value it sees."""
        widths = np.array(np.broadcast_to(self.initial_bits, tuple(self.integer.shape)), np.float32)
        widths[... if index is None else index] = bits
        self.initial_bits, self.covers_peak = widths, True
        if self.width:
            self.width.low, self.width.high = (
                np.minimum(self.floor.bits if self.floor else 1 + self.signed, widths),
                widths,
            )
            with backend.enter_eager_scope():
                self.width.assign(widths)

    def start_calibration(self, headroom: int) -> None:
        self.calibrating, self.headroom = True, headroom
        self._needed_integers = np.full_like(self._needed_integers, -np.inf)

    @property
    def is_new(self) -> bool:
        return int(self.state.numpy()) == UNSEEN

    def bits(self) -> Array:
        return self.width.value if self.width else ops.convert_to_tensor(self.initial_bits, "float32")

    def _integer(self) -> Array:
        integer = self.integer + self.widening.value if self.widening else self.integer.value
        return ops.minimum(integer, self.bits() - float(self.signed + self.floor.fraction)) if self.floor else integer

    def round(self, x: Array) -> Array:
        integer = self._integer()
        clipped, rounded = self._round(x, integer)
        return straight_through(clipped, rounded, self.bits() - integer if self.width else None)

    def _round(self, x: Array, integer: Array) -> tuple[Array, Array]:
        dtype = x.dtype.name
        limit = power_of_two(integer, dtype)
        step = power_of_two(integer + self.signed - self.bits(), dtype)
        if self.widening:
            limit = attach_gradient(limit * math.log(2) * ops.cast(integer, dtype), limit)
        low, high = -limit * float(self.signed), limit - step
        clipped = backend.clip_to_range(x, low, high)
        return clipped, ops.floor(clipped * (1 / step) + (0.0 if self.truncates else 0.5)) * step

    def watches(self, training: bool) -> bool:
        if self.calibrating or not (training and self.trainable):
            return self.calibrating or self.watcher is not None
        state = backend.get_static_value(self.state)  # Read at trace time, so a calibrated model has no overhead.
        return state is None or int(state) != CALIBRATED

    def observe(self, x: Array) -> None:
        if self.watcher:
            self.watcher(x)
            return
        x = x if self.signed else ops.relu(x)
        others = tuple(range(len(x.shape) - len(self.integer.shape)))
        peak = ops.max(ops.abs(x), axis=others)
        covering = integer_bits(peak * RANGE_MARGIN if self.covers_peak else peak, self.min_integer)
        if self.calibrating:
            self._calibrate(x, covering, ops.convert_to_numpy(peak) > 0, others)
            return
        widened = ops.where(self.state.value == UNSEEN, covering, ops.maximum(covering, self.integer))
        self.integer.assign(ops.where(self.state.value == CALIBRATED, self.integer.value, widened))
        self.state.assign(ops.maximum(self.state, TRACKING))

    def _calibrate(self, x: Array, covering: Array, is_active: np.ndarray, others: tuple[int, ...]) -> None:
        """Saturating a few large values can pay for a finer step: keep the range with the least squared error."""
        best = covering
        if not self.covers_peak:
            errors = [ops.sum(ops.square(self._round(x, covering - less)[1] - x), axis=others) for less in range(4)]
            best = covering - np.argmin(np.stack(errors), axis=0).astype("float32") + self.headroom
        # A layer that is called several times needs the widest range of all its calls.
        needed = np.maximum(self._needed_integers, np.where(is_active, ops.convert_to_numpy(best), -np.inf))
        self._needed_integers = needed
        # A silent channel may wake in training, so it gets the range of the others.
        silent = needed.max() if np.isfinite(needed).any() else self.integer.numpy()
        chosen = np.where(np.isfinite(needed), needed, silent)
        self.integer.assign(np.where(np.isnan(self.required_integers), chosen, self.required_integers))
        self.state.assign(CALIBRATED)
        if self.widening:
            self.widening.assign(ops.zeros_like(best))

    def formats(self, shape: tuple[int, ...]) -> np.ndarray:
        """A `FixedPoint` for each entry of an array of this shape."""
        integers = np.broadcast_to(ops.convert_to_numpy(self._integer()), shape).astype(int)
        widths = np.broadcast_to(ops.convert_to_numpy(self.bits()), shape).astype(int)
        describe = np.frompyfunc(lambda i, bits: FixedPoint(self.signed, i, bits - i - self.signed), 2, 1)
        return describe(integers, widths)


class WeightQuantizer:
    """Rounds weights symmetrically. Each column's range follows its largest weight."""

    def __init__(self, bits: int, least_integer: int) -> None:
        self.bits, self.least_integer = bits, least_integer

    def integer(self, weights: Array) -> Array:
        return integer_bits(ops.max(ops.abs(weights), axis=0), self.least_integer)

    def round(self, weights: Array) -> Array:
        dtype, integer = weights.dtype.name, self.integer(weights)
        step = power_of_two(integer + 1 - self.bits, dtype)
        high = power_of_two(integer, dtype) - step
        return straight_through(weights, ops.clip(ops.round(weights / step) * step, -high, high))


class LearnedWeightQuantizer(WeightQuantizer):
    """Each weight has a lowest bit of its own, and is pruned once it is less than half of that."""

    def __init__(self, bits: int, least_integer: int, owner: keras.Layer, shape: tuple[int, ...]) -> None:
        super().__init__(bits, least_integer)
        self.fraction = Learned(owner, "fraction", shape, bits - 1, -LARGEST_WEIGHT_FRACTION, LARGEST_WEIGHT_FRACTION)

    def start_from(self, weights: Array) -> None:
        """Gives each weight the lowest bit that a fixed width would."""
        fraction = ops.minimum(self.bits - 1 - self.integer(weights), LARGEST_WEIGHT_FRACTION)
        self.fraction.assign(ops.broadcast_to(fraction, weights.shape))

    def steps(self, weights: Array) -> Array:
        return ops.round(weights * power_of_two(self.fraction.value, weights.dtype.name))

    def round(self, weights: Array) -> Array:
        fraction = self.fraction.value
        return straight_through(weights, self.steps(weights) * power_of_two(-fraction, weights.dtype.name), fraction)


class QKerasWeightQuantizer:
    """A QKeras quantizer, set up as QDense sets up its kernel's."""

    def __init__(self, text: str) -> None:
        try:
            self.quantizer: Any = qkeras.get_quantizer(text)
        except Exception as error:  # Its parser and its constructors raise all kinds.
            raise ConfigError(f"QKeras does not take the weight quantizer {text}: {error}") from None
        self.quantizer._set_trainable_parameter()

    def round(self, weights: Array) -> Array:
        return self.quantizer(weights)
