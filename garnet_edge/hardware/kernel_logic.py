"""A kernel's operations as logic."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise
from typing import Any

import numpy as np

from garnet_edge.fixed_point import FixedPoint, lowest_bit
from garnet_edge.hardware.arithmetic import Number, add, at_least, multiply, negate_if
from garnet_edge.hardware.circuit import ONE, Bit, Bits, constant, inverse
from garnet_edge.hardware.logic import Logic
from garnet_edge.hardware.netlist import Kernel, Opcode


def number(bits: Bits, form: FixedPoint) -> Number:
    return Number(bits, form.signed, -form.fraction)


def bits_in(x: Number, form: FixedPoint) -> Bits:
    return x.window(-form.fraction, form.width)


def split(bits: Bits, formats: Sequence[FixedPoint]) -> list[Bits]:
    return [bits[start:stop] for start, stop in pairwise([0, *accumulate(form.width for form in formats)])]


def _constant(steps: int, fraction: int) -> Number:
    return Number(constant(steps, steps.bit_length() + 1), True, -fraction)


def _operands(operation: Any) -> tuple[int, int, int]:
    """Those of a sum or a difference, and the shift between them, whichever comes first."""
    (a, b), (shift,) = operation.addr, operation.data
    return min((a, b, shift), (b, a, -shift))


class _Builder:
    def __init__(self, logic: Logic, kernel: Kernel, arguments: Sequence[Bits]) -> None:
        self.logic, self.kernel, self.arguments = logic, kernel, arguments
        self.operations = kernel.logic.ops
        self.values: list[Number] = []
        self.readers = Counter([*kernel.logic.out_idxs, *(source for it in self.operations for source in it.addr)])
        self.sums = {(it.opcode, _operands(it)) for it in self.operations if it.opcode in (Opcode.ADD, Opcode.SUBTRACT)}
        self.depths: list[int] = []
        for operation in self.operations:
            self.depths.append(max((self.depths[source] + 1 for source in operation.addr), default=0))
            form = FixedPoint.covering(*operation.qint)
            self.values.append(number(bits_in(self._result(operation, form), form), form))

    def _result(self, operation: Any, form: FixedPoint) -> Number:
        logic, data = self.logic, operation.data
        if operation.qint.min == operation.qint.max:
            return _constant(round(operation.qint.min / form.step), form.fraction)
        if operation.opcode == Opcode.INPUT:
            return number(self.arguments[data[0]], self.kernel.inputs[data[0]])
        x, *others = (self.values[source] for source in operation.addr)
        match Opcode(operation.opcode):
            case Opcode.NEGATE:
                return negate_if(logic, ONE, x)
            case Opcode.ADD | Opcode.SUBTRACT as opcode:
                twinned = all((it, _operands(operation)) in self.sums for it in (Opcode.ADD, Opcode.SUBTRACT))
                return add(logic, x, others[0].times_power(data[0]), opcode is Opcode.SUBTRACT, twinned)
            case Opcode.ADD_CONSTANT:
                return self._plus(operation.addr[0], data[0] * 2.0 ** -data[1], self.depths[operation.addr[0]])
            case Opcode.RELU:
                return number(logic.select(x.sign, constant(0, form.width), bits_in(x, form)), form)
            case Opcode.WRAP if form.width == 1 and -form.fraction == x.top - 1 + data[0]:
                return number((self._top_bit(operation.addr[0]),), form)
            case Opcode.WRAP:
                return x.times_power(data[0])
            case Opcode.SELECT:
                return self._select(operation, form)
            case Opcode.MULTIPLY:
                return multiply(logic, x, others[0])
            case Opcode.LOOKUP:
                return number(logic.table(x.bits, self._entries(operation), form.width), form)
            case Opcode.UNARY_BITS if data[0] == 0:
                return x._replace(bits=inverse(x.bits))
            case Opcode.UNARY_BITS:
                return Number(((logic.any, logic.all)[data[0] - 1](x.bits),), False, -form.fraction)
            case Opcode.BINARY_BITS:
                operands = bits_in(x, form), bits_in(others[0].times_power(data[0]), form)
                return number(self._bitwise(data[1], *sorted(operands, key=lambda bits: len(set(bits)))), form)
        raise NotImplementedError(f"alkaid operation {operation}")

    def _spare_path(self, source: int, depth: int) -> bool:
        """Whether a sum has a term, read by nothing else, that an adder more would not make deeper than `depth`."""
        operation = self.operations[source]
        if self.depths[source] < depth:
            return True
        is_own_sum = operation.opcode in (Opcode.ADD, Opcode.SUBTRACT) and self.readers[source] == 1
        return is_own_sum and any(self._spare_path(term, depth - 1) for term in operation.addr)

    def _plus(self, source: int, amount: float, depth: int) -> Number:
        """Adds a bias where the sum has time to spare, so that it costs no level of its own."""
        operation, (low, high, step) = self.operations[source], self.operations[source].qint
        form = FixedPoint.covering(low + amount, high + amount, min(step, float(lowest_bit(np.array(amount)))))
        if self.depths[source] < depth or not self._spare_path(source, depth):
            total = add(self.logic, self.values[source], _constant(round(amount / form.step), form.fraction))
        else:
            (left, right), (shift,), subtract = operation.addr, operation.data, operation.opcode == Opcode.SUBTRACT
            a, b = self.values[left], self.values[right]
            if self._spare_path(left, depth - 1):
                a = self._plus(left, amount, depth - 1)
            else:
                b = self._plus(right, (-amount if subtract else amount) * 2.0**-shift, depth - 1)
            total = add(self.logic, a, b.times_power(shift), subtract)
        return number(bits_in(total, form), form)

    def _bitwise(self, symbol: int, mask: Bits, bits: Bits) -> Bits:
        """And, or, or exclusive or. alkaid masks a number with copies of one bit, which is a single choice."""
        result: Bits = ()
        for condition, run in groupby(mask):
            x = bits[len(result) : len(result) + len(list(run))]
            outcomes = ((x, constant(0, len(x))), (constant(-1, len(x)), x), (inverse(x), x))[symbol]
            result += self.logic.select(condition, *outcomes)
        return result

    def _select(self, operation: Any, form: FixedPoint) -> Number:
        (first, second, tested), shift = operation.addr, operation.data[0]
        condition, otherwise = self._top_bit(tested), self.values[second].times_power(shift)
        if self.operations[first].opcode == Opcode.NEGATE and self.operations[first].addr == (second,) and not shift:
            return (tested == second and self._small_distance(second, form)) or negate_if(
                self.logic, condition, otherwise
            )
        return number(self.logic.select(condition, bits_in(self.values[first], form), bits_in(otherwise, form)), form)

    def _small_distance(self, source: int, form: FixedPoint) -> Number | None:
        """|a - b| as one table, if both numbers fit in a LUT."""
        difference = self.operations[source]
        if difference.opcode != Opcode.SUBTRACT or not self.values[source].signed:
            return None
        a, b = self.values[difference.addr[0]], self.values[difference.addr[1]].times_power(difference.data[0])
        if len(a.bits + b.bits) > self.logic.fabric.lut_inputs:
            return None
        entries = [round(abs(x - y) / form.step) for y in b.values() for x in a.values()]
        return number(self.logic.table(a.bits + b.bits, entries, form.width), form)

    def _top_bit(self, source: int) -> Bit:
        operation = self.operations[source]
        if operation.opcode != Opcode.ADD_CONSTANT or not self.values[source].signed:
            return self.values[source].bits[-1]
        x, (steps, fraction) = self.values[operation.addr[0]], operation.data
        return ~at_least(self.logic, x, math.ceil(-steps * 2.0 ** (-fraction - x.shift)))

    def _entries(self, operation: Any) -> list[int]:
        """By the index's bits. alkaid's table begins at the lowest value that the index can take."""
        index, span = self.values[operation.addr[0]], self.operations[operation.addr[0]].qint
        table = self.kernel.logic.lookup_tables[operation.data[0]].table.tolist()
        size, lowest = 2 ** len(index.bits), round(span.min / 2.0**index.shift)
        return [table[min((code - lowest) % size, len(table) - 1)] for code in range(size)]


def apply_kernel(logic: Logic, kernel: Kernel, arguments: Sequence[Bits]) -> list[Bits]:
    values, graph = _Builder(logic, kernel, arguments).values, kernel.logic
    return [
        bits_in((negate_if(logic, ONE, values[source]) if negated else values[source]).times_power(shift), form)
        for form, source, shift, negated in zip(
            kernel.outputs, graph.out_idxs, graph.out_shifts, graph.out_negs, strict=True
        )
    ]
