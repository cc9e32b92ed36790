"""Arithmetic on whole numbers, and over the beats of an event, built from `Logic`'s cells."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple, TypeVar

from garnet_edge.fixed_point import index_bits
from garnet_edge.hardware.circuit import ONE, ZERO, Bit, Bits, Kind, constant, inverse
from garnet_edge.hardware.logic import Logic

T = TypeVar("T")

# A narrower product takes a smaller share of a part in LUTs than in a DSP block.
NARROWEST_DSP_OPERAND = 10


class Number(NamedTuple):
    """`bits` times 2**shift."""

    bits: Bits
    signed: bool
    shift: int = 0

    @property
    def sign(self) -> Bit:
        return self.bits[-1] if self.signed else ZERO

    @property
    def top(self) -> int:
        return self.shift + len(self.bits)

    def window(self, lowest: int, width: int) -> Bits:
        """The digits from weight 2**lowest up: what lies below is cut off, and what lies above wraps."""
        places = range(lowest - self.shift, lowest - self.shift + width)
        return tuple(ZERO if n < 0 else self.bits[n] if n < len(self.bits) else self.sign for n in places)

    def values(self) -> list[float]:
        """What each pattern of its bits stands for."""
        size = 2 ** len(self.bits)
        return [(code - size * (self.signed and 2 * code >= size)) * 2.0**self.shift for code in range(size)]

    def times_power(self, exponent: int) -> "Number":
        return self._replace(shift=self.shift + exponent)


def tree(combine: Callable[[T, T], T], terms: Sequence[T]) -> T:
    if len(terms) == 1:
        return terms[0]
    half = 2 ** (index_bits(len(terms)) - 1)
    return combine(tree(combine, terms[:half]), tree(combine, terms[half:]))


def choose(logic: Logic, index: Bits, options: Sequence[Bits]) -> Bits:
    if len(set(options)) == 1:
        return options[0]
    # As one cell, so that no register falls between its two levels and triples its LUTs.
    if len(options) == 4 and logic.fabric.lut_inputs >= 6 and index[0].net and index[1].net:
        return logic.cell(Kind.CHOOSE, (index[:2], *options), len(options[0]))
    if len(options) % 16 == 0:
        return choose(logic, index[2:], [choose(logic, index, options[n : n + 4]) for n in range(0, len(options), 4)])
    half = 2 ** (index_bits(len(options)) - 1)
    deciding = index[half.bit_length() - 1]
    return logic.select(deciding, choose(logic, index, options[half:]), choose(logic, index, options[:half]))


def add(logic: Logic, a: Number, b: Number, subtract: bool = False, twinned: bool = False) -> Number:
    """With room for every result. Bits that nobody reads are dropped later."""
    signed, lowest = a.signed or b.signed, min(a.shift, b.shift)
    width = max(term.top + (signed and not term.signed) for term in (a, b)) + 1 - lowest
    x, y = a.window(lowest, width), b.window(lowest, width)
    total = logic.add(x, inverse(y), ONE, twinned) if subtract else logic.add(x, y, ZERO, twinned)
    return Number(total, signed or subtract, lowest)


def negate_if(logic: Logic, condition: Bit, x: Number) -> Number:
    bits = x.window(x.shift, len(x.bits) + 1)
    flipped = logic.select(condition, inverse(bits), bits)
    return Number(logic.add(constant(0, len(bits)), flipped, condition), True, x.shift)


def less(logic: Logic, a: Bits, b: Bits) -> Bit:
    """Of unsigned numbers of one width."""
    if 2 * len(a) <= logic.fabric.lut_inputs:
        values = range(2 ** len(a))
        return logic.table(a + b, [x < y for y in values for x in values], 1)[0]
    return logic.add((*a, ZERO), (*inverse(b), ONE), ONE)[-1]


def ordered(x: Number) -> Bits:
    """Bits whose unsigned order is that of the numbers. The same change undoes itself."""
    return (*x.bits[:-1], ~x.bits[-1]) if x.signed else x.bits


def at_least(logic: Logic, x: Number, threshold: int) -> Bit:
    """`threshold` is in units of the lowest bit. One near a power of two, as in saturation, needs no carry chain."""
    bits, threshold = ordered(x), threshold + x.signed * 2 ** (len(x.bits) - 1)
    if not 0 < threshold < 2 ** len(bits):
        return ONE if threshold <= 0 else ZERO
    ignored = (threshold & -threshold).bit_length() - 1
    bits, threshold = bits[ignored:], threshold >> ignored
    if len(bits) <= logic.fabric.lut_inputs:
        return logic.table(bits, [value >= threshold for value in range(2 ** len(bits))], 1)[0]
    digits = constant(threshold, len(bits))
    runs = [
        (digit, [bit for _, bit in run]) for digit, run in groupby(zip(digits, bits, strict=True), lambda it: it[0])
    ]
    if len(runs) > 4:
        return ~less(logic, bits, digits)
    result = ONE
    for digit, run in runs:
        result = (logic.all if digit == ONE else logic.any)([*run, result])
    return result


def multiply(logic: Logic, a: Number, b: Number, narrowest_in_dsp: int = NARROWEST_DSP_OPERAND) -> Number:
    narrow, wide = sorted((a, b), key=lambda operand: len(operand.bits))
    width, signed, shift = len(a.bits) + len(b.bits), a.signed or b.signed, a.shift + b.shift
    if len(narrow.bits) >= narrowest_in_dsp:
        product = _multiply_in_dsp(logic, narrow, wide)
    else:
        rows = [
            Number(logic.select(bit, wide.bits, constant(0, len(wide.bits))), wide.signed, shift + place)
            for place, bit in enumerate(narrow.bits)
        ]

        def combine(low: tuple[Number, bool], high: tuple[Number, bool]) -> tuple[Number, bool]:
            return add(logic, low[0], high[0], subtract=high[1]), False

        # The row of a sign bit counts negative.
        product, negative = tree(combine, [(row, narrow.signed and row is rows[-1]) for row in rows])
        product = negate_if(logic, ONE, product) if negative else product
    return Number(product.window(shift, width), signed, shift)


def _multiply_in_dsp(logic: Logic, narrow: Number, wide: Number) -> Number:
    for whole, other, most in zip((narrow, wide), (wide, narrow), logic.fabric.multiplier_bits, strict=True):
        if len(whole.bits) + (not whole.signed) > most:
            low = Number(whole.bits[: most - 1], False, whole.shift)
            high = Number(whole.bits[most - 1 :], whole.signed, low.top)
            return add(logic, multiply(logic, low, other), multiply(logic, high, other))
    operands = tuple(x.window(x.shift, len(x.bits) + (not x.signed)) for x in (narrow, wide))
    return Number(logic.cell(Kind.MULTIPLY, operands, sum(map(len, operands))), True, narrow.shift + wide.shift)


def running_sum(logic: Logic, x: Bits, first: Bit) -> Bits:
    """The sum since `first`. Each piece that fits the clock is a loop, and hands on its carry a cycle later."""
    fabric = logic.fabric
    size = max(logic.clocking.widest_adder(fabric.lut[3]) - 2, 1)
    total: Bits = ()
    carry = ZERO
    for start in range(0, len(x), size):
        piece = x[start : start + size]
        spare = (ZERO,) * (start + size < len(x))

        def step(previous: Bits, piece: Bits = piece, spare: Bits = spare, carry: Bit = carry) -> Bits:
            return logic.add(piece + spare, logic.select(first, constant(0, len(piece)), previous) + spare, carry)

        state = logic.loop(len(piece), step)
        total, carry = total + state[: len(piece)], state[-1]
    return total


def counter(logic: Logic, size: int, first: Bit) -> Bits:
    """Counts the cycles since `first`, from 0, in enough bits for `size` of them."""
    return running_sum(logic, (~first, *constant(0, max(index_bits(size), 1) - 1)), first)


def _decides(logic: Logic, yes: Bit, no: Bit, a: Bits, b: Bits) -> Bit:
    """Whether a < b, unless higher bits have already said yes or no."""
    if 2 * len(a) + 2 > logic.fabric.lut_inputs:
        return logic.any([yes, logic.all([~no, less(logic, a, b)])])
    values = range(2 ** len(a))
    outcomes = [said == 1 or (said == 0 and x < y) for said in (0, 1, 2, 1) for y in values for x in values]
    return logic.table((*a, *b, yes, no), outcomes, 1)[0]


def running_max(logic: Logic, x: Bits, first: Bit) -> Bits:
    """The unsigned max since `first`. Each piece tells those below it if the new value has won or lost."""
    fabric = logic.fabric
    size = max(logic.clocking.widest_adder(2 * fabric.lut[3]) - 1, 1)
    largest: Bits = ()
    won, lost = first, ZERO
    for stop in range(len(x), 0, -size):
        piece = x[max(stop - size, 0) : stop]

        def step(
            previous: Bits, piece: Bits = piece, won: Bit = won, lost: Bit = lost, last: bool = stop <= size
        ) -> Bits:
            wins = _decides(logic, won, lost, previous, piece)
            kept = logic.select(wins, piece, previous)
            return kept if last else (*kept, wins, _decides(logic, lost, won, piece, previous))

        state = logic.loop(len(piece), step)
        largest = state[: len(piece)] + largest
        won, lost = (*state, ZERO, ZERO)[len(piece) : len(piece) + 2]
    return largest
