"""Finds the k smallest of many numbers by counting, so that no keys are moved through comparators.

A binary search, one bit at a time, finds the k-th smallest value. Then the numbers below it, and the first of those
equal to it, are picked out by their running counts. They come out in the order of their places, not of their sizes.
"""

from collections.abc import Sequence

from garnet_edge.fixed_point import index_bits
from garnet_edge.hardware.arithmetic import Number, add, at_least, choose, tree
from garnet_edge.hardware.circuit import ZERO, Bit, Bits, joined
from garnet_edge.hardware.logic import Logic

GROUP_BITS = 3
GROUP = 2**GROUP_BITS
# The loads of one copy of a broadcast register.
FANOUT = 16


class Counting:
    """Counts are exact below 2**digits. Past that their top bit sticks."""

    def __init__(self, logic: Logic, most: int) -> None:
        self.logic, self.digits = logic, max(index_bits(most), GROUP_BITS)

    def add(self, a: Bits, b: Bits) -> Bits:
        logic, digits = self.logic, self.digits
        total = add(logic, Number(a[:digits], False), Number(b[:digits], False)).bits
        return (*total[:digits], logic.any(total[digits:] + a[digits:] + b[digits:]))

    def count(self, flags: Bits) -> Bits:
        pieces = -(-len(flags) // self.logic.fabric.lut_inputs)
        parts = [tuple(flag for flag in flags[start::pieces] if flag != ZERO) for start in range(pieces)]
        tables = [self.logic.table(it, [row.bit_count() for row in range(2 ** len(it))], GROUP_BITS) for it in parts]
        return tree(self.add, tables)

    def running(self, counts: list[Bits]) -> list[Bits]:
        """Each count plus all before it, in a depth of log2."""
        if len(counts) == 1:
            return counts
        first, second = self.running(counts[: len(counts) // 2]), self.running(counts[len(counts) // 2 :])
        return first + [self.add(first[-1], count) for count in second]

    def reaches(self, count: Bits, number: int) -> Bit:
        return at_least(self.logic, Number(count, False), number)


def on_trial(logic: Logic, digits: Bits, certain: Bits, possible: Bits) -> Bits:
    """The numbers up to the k-th smallest, if its next digit is 0. `digits` has each number's."""
    return joined(logic.select(x, (a,), (b,)) for x, a, b in zip(digits, certain, possible, strict=True))


def after_trial(logic: Logic, enough: Bit, trial: Bits, certain: Bits, possible: Bits) -> tuple[Bits, Bits]:
    """Which numbers are now certainly below the k-th smallest, and which are possibly not above it."""
    parts = [slice(start, start + FANOUT) for start in range(0, len(trial), FANOUT)]
    copies = [logic.copy((enough,), number)[0] for number in range(len(parts))]
    below, within = (
        joined(logic.select(copy, yes[part], no[part]) for copy, part in zip(copies, parts, strict=True))
        for yes, no in ((certain, trial), (trial, possible))
    )
    return below, within


def ties(logic: Logic, certain: Bits, possible: Bits) -> Bits:
    return tuple(logic.all([~below, within]) for below, within in zip(certain, possible, strict=True))


def _up_to_kth(counting: Counting, numbers: Sequence[Bits], eligible: Bits, k: int) -> tuple[Bits, Bits]:
    """Which numbers lie below the k-th smallest, and which equal it."""
    logic = counting.logic
    certain, possible = (ZERO,) * len(numbers), eligible
    for place in reversed(range(len(numbers[0]))):
        trial = on_trial(logic, tuple(x[place] for x in numbers), certain, possible)
        certain, possible = after_trial(logic, counting.reaches(counting.count(trial), k), trial, certain, possible)
    return certain, ties(logic, certain, possible)


def last_set(logic: Logic, passed: Bits) -> Bits:
    """The place of the last 1, among 2**n flags that are 1 up to some place and 0 after it."""
    half = len(passed) // 2
    if not half:
        return ()
    return (*logic.select(passed[half], last_set(logic, passed[half:]), last_set(logic, passed[:half])), passed[half])


def _nth_set(counting: Counting, flags: Bits, n: Bits) -> Bits:
    """The place of the n-th 1 in a group, counted from 0."""
    logic, half = counting.logic, GROUP // 2
    steps = [
        wanted if wanted < low else half + (wanted - low) % half for wanted in range(GROUP) for low in range(GROUP)
    ]
    *remaining, upper = logic.table(counting.count(flags[:half]) + n, steps, GROUP_BITS)
    ones = [[place for place in range(half) if row >> place & 1] + [0] * half for row in range(2**half)]
    index = (*logic.select(upper, flags[half:], flags[:half]), *remaining)
    return (*logic.table(index, [places[wanted] for wanted in range(half) for places in ones], GROUP_BITS - 1), upper)


def smallest(logic: Logic, numbers: Sequence[Bits], eligible: Bits, k: int) -> list[tuple[Bits, Bit]]:
    """For each of the k smallest eligible numbers, its place and whether there is one. Ties go to the lower place."""
    counting = Counting(logic, k)
    padding = (ZERO,) * (max(2 ** index_bits(len(numbers)), GROUP) - len(numbers))
    flags = joined(part + padding for part in _up_to_kth(counting, numbers, eligible, k))
    groups = [flags[start : start + GROUP] for start in range(0, len(flags), GROUP)]
    *before, total = [(ZERO,) * GROUP_BITS, *counting.running([counting.count(group) for group in groups])]
    rows = [group + count[:GROUP_BITS] for group, count in zip(groups, before, strict=True)]
    found = []
    for rank in range(k):
        group = last_set(logic, tuple(~counting.reaches(count, rank + 1) for count in before))
        row = choose(logic, group, rows)
        within = logic.table(row[GROUP:], [rank - skipped for skipped in range(GROUP)], GROUP_BITS)
        # The group's top bit only tells a tie from the rest.
        found.append((_nth_set(counting, row[:GROUP], within) + group[:-1], counting.reaches(total, rank + 1)))
    return found
