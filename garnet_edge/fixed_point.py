"""The one description of a fixed-point number."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

FLOAT32_BITS = 24
FLOAT64_BITS = 53


@dataclass(frozen=True)
class FixedPoint:
    """Two's complement with `integer` bits above the point, not counting the sign, and `fraction` bits below."""

    signed: bool
    integer: int
    fraction: int

    @classmethod
    def covering(cls, low: float, high: float, step: float) -> Self:
        """The narrowest format, of one bit at least, for the multiples of `step` from `low` to `high`."""
        if low == high == 0:
            return cls(False, 1, 0)
        fraction = -round(math.log2(step))
        magnitude = max(round(high / step), -round(low / step) - 1, 0).bit_length()
        return cls(low < 0, magnitude - fraction, fraction)

    @property
    def width(self) -> int:
        return self.signed + self.integer + self.fraction

    @property
    def step(self) -> float:
        return 2.0**-self.fraction

    @property
    def low(self) -> float:
        return -(2.0**self.integer) if self.signed else 0.0

    @property
    def high(self) -> float:
        return 2.0**self.integer - self.step

    def as_integer(self) -> Self:
        """The same bits, counted in units of the lowest."""
        return replace(self, integer=self.integer + self.fraction, fraction=0)

    def values(self) -> np.ndarray:
        """Every value of the format, ascending."""
        return self.low + self.step * np.arange(2**self.width)

    def __str__(self) -> str:
        return f"{'' if self.signed else 'u'}fixed<{self.width},{self.integer + self.signed}>"


class QuantizerRange(NamedTuple):
    """A quantizer rounds to `fraction` bits by `rounding`, and then saturates at `low` and `high`."""

    fraction: int
    low: float
    high: float
    rounding: Literal["floor", "ties_upward", "ties_to_even"]

    @classmethod
    def from_format(cls, form: FixedPoint, truncates: bool) -> "QuantizerRange":
        return cls(form.fraction, form.low, form.high, "floor" if truncates else "ties_upward")

    def is_exceeded(self, values: np.ndarray, is_upper: bool) -> np.ndarray:
        """Return where the rounded `values` are above `high` if `is_upper`, otherwise where they are below `low`."""
        step = 2.0**-self.fraction
        if self.rounding == "ties_to_even":
            rounded = np.round(values / step) * step
        else:
            rounded = np.floor(values / step + (0.5 if self.rounding == "ties_upward" else 0)) * step
        return rounded > self.high if is_upper else rounded < self.low


def lowest_bit(values: np.ndarray) -> np.ndarray:
    """The largest power of two that divides each value: infinite for zero."""
    mantissa, exponent = np.frexp(np.asarray(values, np.float64))
    digits = np.abs(mantissa * 2.0**FLOAT64_BITS).astype(np.int64)
    return np.where(digits == 0, np.inf, np.ldexp((digits & -digits).astype(np.float64), exponent - FLOAT64_BITS))


def index_bits(size: int) -> int:
    """Bits that tell `size` things apart."""
    return (size - 1).bit_length()


def saturates(values: np.ndarray, low: np.ndarray, high: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Whether rounding to nearest, ties upward, leaves the range."""
    return (values < low - step / 2) | (values >= high + step / 2)
