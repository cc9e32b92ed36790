"""Smooth functions and the tables that stand for them. Keras and the firmware read the same entries.

Entries are computed with NumPy, so they do not depend on the Keras back end or the device.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from keras import ops

from garnet_edge.fixed_point import FixedPoint, index_bits
from garnet_edge.layers.arrays import Array
from garnet_edge.options import Activation, Potential, Precision

RECIPROCAL_BITS = 12


@dataclass(frozen=True, eq=False)
class Table:
    """`function` in float. Quantized, the argument is rounded to `index`, which picks one of `entries`."""

    function: Callable[[Array], Array]
    index: FixedPoint | None = None
    entries: np.ndarray = field(default_factory=lambda: np.empty(0))
    # The entries are 2**-n or zero, so a product with one is a shift.
    shifts: bool = False

    @property
    def reach(self) -> float:
        """The argument from which all entries are zero."""
        if self.index is None or self.entries[-1]:
            return math.inf
        return self.index.values()[np.flatnonzero(self.entries)[-1]] + self.index.step / 2


def _rounded(values: np.ndarray, fraction: int) -> np.ndarray:
    return np.round(values * 2.0**fraction) / 2.0**fraction


def activation_table(activation: Activation, precision: Precision | None) -> Table:
    """tanh on -4 to 4, or sigmoid on -8 to 8."""
    signed = activation == "tanh"
    function = ops.tanh if signed else ops.sigmoid
    if precision is None:
        return Table(function)
    integer = 2 if signed else 3
    index = FixedPoint(True, integer, precision.tables - 1 - integer)
    result = FixedPoint(signed, 0, precision.activations - signed)
    # A probability stays clear of 0 and 1, where cross-entropy has no gradient.
    low = -result.high if signed else result.step
    samples = np.tanh(index.values()) if signed else 1 / (1 + np.exp(-index.values()))
    return Table(function, index, np.clip(_rounded(samples, result.fraction), low, result.high))


@dataclass(frozen=True)
class Falloff:
    """exp(-rate * x**power) of a distance, or of a `signed` one's magnitude."""

    power: float
    rate: float
    signed: bool

    def exponent(self, x: Array, xp: Any = ops) -> Array:
        if self.power == 2:
            return xp.square(x)
        x = xp.abs(x) if self.signed else x
        if self.power == 1:
            return x
        # Hits at one point would otherwise have an infinite gradient.
        return xp.where(x > 0, xp.sqrt(xp.where(x > 0, x, xp.ones_like(x))), xp.zeros_like(x))

    def __call__(self, x: Array, xp: Any = ops) -> Array:
        return xp.exp(self.exponent(x, xp) * -self.rate)


def potential_table(
    potential: Potential,
    precision: Precision | None,
    squared: bool = False,
    signed: bool = False,
    allow_shifts: bool = True,
) -> Table:
    """A weight from a distance, or from its square. A `signed` one's magnitude costs less inside the table.

    A base-2 potential rounds its exponent and becomes a shift, unless `allow_shifts` is false.
    """
    base_two = potential.endswith("2")
    power = (2.0 if potential.startswith("gaussian") else 1.0) / (2 if squared else 1)
    function = Falloff(power, math.log(2.0) if base_two else 1.0, signed)
    if precision is None:
        return Table(function)
    # Past these integer bits the weight is negligible. The root is steep near zero, and takes more bits.
    integer, extra_bits = {1.0: (3, 0), 2.0: (2, 0), 0.5: (6, 3)}[power]
    if base_two and not allow_shifts:  # It falls more slowly than in base e.
        integer += {1.0: 1, 2.0: 0, 0.5: 1}[power]
    index = FixedPoint(signed, integer, precision.tables + extra_bits - integer)
    if not (base_two and allow_shifts):
        return Table(function, index, _rounded(function(index.values(), np), precision.tables - 1))
    if power == 1:
        index = FixedPoint(signed, (precision.shifts + 1).bit_length(), 0)
    shift = np.floor(function.exponent(index.values(), np) + 0.5)
    return Table(function, index, np.where(shift <= precision.shifts, 2.0**-shift, 0), shifts=True)


def softmax_tables(classes: int, precision: Precision | None) -> tuple[Table, Table]:
    """exp(-x) of a class's distance below the largest, and the reciprocal of their sum, which is 1 or more."""
    falling = potential_table("exp", precision)
    if precision is None:
        return falling, Table(ops.reciprocal)
    integer = classes.bit_length()
    index = FixedPoint(False, integer, precision.tables - min(integer - 1, precision.tables))
    entries = _rounded(1 / np.maximum(index.values(), 1), min(precision.activations, RECIPROCAL_BITS) + integer - 1)
    return falling, Table(ops.reciprocal, index, entries)


def reciprocal(count: int, largest: int, precision: Precision | None) -> float:
    """1 / count, to as many bits as the activations have at the `largest` count, and 12 at most."""
    if precision is None:
        return 1 / count
    fraction = min(precision.activations, RECIPROCAL_BITS) + index_bits(largest) - 1
    return round(2**fraction / count) / 2**fraction


def reciprocal_table(capacity: int, precision: Precision | None) -> Table:
    def function(count: Array) -> Array:
        return 1 / ops.maximum(count, 1.0)

    if precision is None:
        return Table(function)
    index = FixedPoint(False, capacity.bit_length(), 0)
    counts = np.clip(index.values(), 1, capacity).astype(int)
    return Table(function, index, np.array([reciprocal(count, capacity, precision) for count in counts]))
