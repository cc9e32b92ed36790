"""Fixed-point arithmetic on one of alkaid's traced variables."""

import math
from typing import Any, TypeAlias

import numpy as np
from alkaid.trace import FVariable, FVArray, HWConfig

from garnet_edge.fixed_point import FixedPoint, QuantizerRange

Variable: TypeAlias = Any

# alkaid's cost model for LUTs with carry chains.
LUT_FABRIC = HWConfig(1, 1, -1)
# Sharing adders may not make a sum deeper: that would save 1% of the LUTs, and cost cycles.
SHALLOWEST_SUMS = {"hard_dc": 0}


def variable(form: FixedPoint) -> Variable:
    return FVariable(form.low, form.high, form.step, hwconf=LUT_FABRIC)


def constant(value: float) -> Variable:
    return FVariable.from_const(value, LUT_FABRIC)


def is_constant(x: Variable) -> bool:
    return x.low == x.high


def format_of(x: Variable) -> FixedPoint:
    return FixedPoint.covering(x.low, x.high, x.step)


def peak(x: Variable) -> float:
    return max(-x.low, x.high)


def array(variables: Any) -> FVArray:
    return FVArray(np.asarray(variables, dtype=object), SHALLOWEST_SUMS, hwconf=LUT_FABRIC)


def each(function: Any, *arguments: Any) -> FVArray:
    """`function` on the entries of broadcast arrays."""
    return array(np.frompyfunc(function, len(arguments), 1)(*(np.asarray(argument) for argument in arguments)))


def floor(x: Variable, fraction: int) -> Variable:
    form = format_of(x)
    if is_constant(x):
        return constant(math.floor(x.low * 2.0**fraction) * 2.0**-fraction)
    if form.fraction <= fraction:
        return x
    if form.integer <= -fraction:  # All its digits go, and only the sign is left.
        return x.is_negative() * -(2.0**-fraction)
    return x.quantize(form.signed, form.integer, fraction)


def bit(x: Variable, place: int) -> Variable:
    """The digit of weight 2**place, as 0 or 1."""
    form = format_of(x)
    if is_constant(x):
        return constant(math.floor(x.low * 2.0**-place) % 2)
    if place < -form.fraction:
        return constant(0)
    if place >= form.integer:
        return x.is_negative()
    return x.quantize(0, place + 1, -place) * 2.0**-place


def select(condition: Variable, x: Variable, otherwise: Variable) -> Variable:
    if is_constant(condition):
        return x if condition.low else otherwise
    if x is otherwise or (is_constant(x) and is_constant(otherwise) and x.low == otherwise.low):
        return x
    return condition.msb_mux(x, otherwise)


def extreme(largest: bool, a: Variable, b: Variable) -> Variable:
    """alkaid takes the top bit of a - b for its sign, even if shared terms leave that difference without one."""
    difference = a - b
    if difference.low >= 0 or difference.high <= 0:
        return a if (difference.low >= 0) == largest else b
    return a.max_of(b) if largest else a.min_of(b)


def at_least(x: Variable, threshold: float) -> Variable:
    """1 where x >= threshold, else 0."""
    if is_constant(x):
        return constant(x.low >= threshold)
    return 1 - (x - math.ceil(threshold / x.step) * x.step).is_negative()


def _round_to_nearest(x: Variable, fraction: int, ties_to_even: bool) -> Variable:
    step = 2.0**-fraction
    if is_constant(x):
        return constant((round(x.low / step) if ties_to_even else math.floor(x.low / step + 0.5)) * step)
    if x.step >= step:
        return x
    nudged = x + step / 2
    if ties_to_even:  # Above an even multiple a tie must fall, so stop one bit short of the half.
        odd = bit(x, -fraction)
        nudged = nudged - (1 - odd if is_constant(odd) else ~odd) * x.step
    return floor(nudged, fraction)


def _round_for_range(x: Variable, limits: QuantizerRange) -> Variable:
    if limits.rounding == "floor":
        return floor(x, limits.fraction)
    return _round_to_nearest(x, limits.fraction, limits.rounding == "ties_to_even")


def quantize_to_range(x: Variable, limits: QuantizerRange) -> Variable:
    return round_and_saturate(_round_for_range(x, limits), limits.fraction, limits.low, limits.high)


def is_range_exceeded(x: Variable, limits: QuantizerRange, is_upper: bool) -> Variable:
    """`QuantizerRange.is_exceeded` as 0 or 1. It repeats the comparisons of `round_and_saturate`, to share them."""
    x = _round_for_range(x, limits)
    if not is_upper:
        return (x - limits.low).is_negative()
    is_within = (x - (limits.high + 2.0**-limits.fraction)).is_negative()
    return constant(1 - is_within.low) if is_constant(is_within) else ~is_within


def round_and_saturate(x: Variable, fraction: int, low: float, high: float, ties_to_even: bool = False) -> Variable:
    step, x = 2.0**-fraction, _round_to_nearest(x, fraction, ties_to_even)
    if is_constant(x) or x.high <= low or x.low >= high:
        return constant(min(max(x.low, low), high))
    if low <= x.low and x.high <= high:
        return x
    # Both tests read x itself, and at a format's limits only its top bits.
    form = FixedPoint.covering(max(x.low, low), min(x.high, high), step)
    kept = x.quantize(form.signed, form.integer, form.fraction)
    if x.high > high:
        kept = (x - (high + step)).msb_mux(kept, constant(high))
    return (x - low).msb_mux(constant(low), kept) if x.low < low else kept


def shift_down(x: Variable, places: Variable, longest: int) -> Variable:
    """x * 2**-places, or zero past the longest shift."""
    zero, digits = constant(0), int(places.high).bit_length()
    options = [x * 2.0**-shift if shift <= longest else zero for shift in range(2**digits)]
    for place in range(digits):
        options = [select(bit(places, place), odd, even) for even, odd in zip(options[::2], options[1::2], strict=True)]
    return options[0]


def look_up(x: Variable, index: FixedPoint, entries: np.ndarray) -> Variable:
    """`x` is a wire or a constant, and takes only values of `index`."""
    reached = np.array([x.low]) if is_constant(x) else format_of(x).values()
    found = entries[np.round((reached - index.low) / index.step).astype(int)]
    return constant(found[0]) if np.ptp(found) == 0 else x.lookup(found)
