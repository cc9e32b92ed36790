"""A kernel as operations on whole numbers: each value is held in units of its own lowest bit."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from garnet_edge.fixed_point import FixedPoint
from garnet_edge.hardware.netlist import Kernel, Opcode


class Shifted(NamedTuple):
    """Value `source` times 2**places, rounded down. A kernel's input n is source ~n."""

    source: int
    places: int = 0


Operand = Shifted | int


class Instruction(NamedTuple):
    """Its result is shifted by `places`, and cut to `format`.

    An operation is one of C's operators, or `copy`, `max`, `choose` (by its last operand's lowest bit) or `table`
    (the entry at the sum of its first two operands, in the table that the third numbers).
    """

    operation: str
    operands: tuple[Operand, ...]
    places: int
    format: FixedPoint


@dataclass(frozen=True)
class Listing:
    tables: list[list[int]]
    values: list[Instruction]
    results: list[Instruction]


class _Translator:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.operations = kernel.logic.ops
        self.formats = [FixedPoint.covering(*operation.qint) for operation in self.operations]

    def operand(self, source: int, fraction: int, shift: int = 0) -> Operand:
        """Value `source` times 2**shift, in units of 2**-fraction."""
        if self.operations[source].qint.min == self.operations[source].qint.max == 0:
            return 0
        return Shifted(source, fraction + shift - self.formats[source].fraction)

    def translate(self, operation: Any, fraction: int) -> tuple[str, tuple[Operand, ...], int]:
        sources, data = operation.addr, operation.data
        first = self.formats[sources[0]] if sources else None
        match Opcode(operation.opcode), first:
            case Opcode.INPUT, _:
                return "copy", (Shifted(~data[0], fraction - self.kernel.inputs[data[0]].fraction),), 0
            case Opcode.CONSTANT, _:
                return "copy", (round(operation.qint.min * 2.0**fraction),), 0
            case Opcode.NEGATE, _:
                return "-", (0, self.operand(sources[0], fraction)), 0
            case Opcode.ADD | Opcode.SUBTRACT | Opcode.BINARY_BITS as opcode, FixedPoint():
                finest = max(first.fraction, self.formats[sources[1]].fraction - data[0])
                symbol = "&|^"[data[1]] if opcode == Opcode.BINARY_BITS else "+-"[opcode]
                both = self.operand(sources[0], finest), self.operand(sources[1], finest, data[0])
                return symbol, both, fraction - finest
            case Opcode.RELU, _:
                return "max", (self.operand(sources[0], fraction), 0), 0
            case Opcode.WRAP, _:
                return "copy", (self.operand(sources[0], fraction, data[0]),), 0
            case Opcode.ADD_CONSTANT, FixedPoint():
                finest = max(first.fraction, data[1])
                return "+", (self.operand(sources[0], finest), data[0] * 2 ** (finest - data[1])), fraction - finest
            case Opcode.SELECT, _:
                top_bit = Shifted(sources[2], 1 - self.formats[sources[2]].width)
                return (
                    "choose",
                    (self.operand(sources[0], fraction), self.operand(sources[1], fraction, data[0]), top_bit),
                    0,
                )
            case Opcode.MULTIPLY, FixedPoint():
                places = fraction - first.fraction - self.formats[sources[1]].fraction
                return "*", (Shifted(sources[0]), Shifted(sources[1])), places
            case Opcode.LOOKUP, FixedPoint():
                lowest = round(self.operations[sources[0]].qint.min / first.step)
                return "table", (Shifted(sources[0]), -lowest, data[0]), 0
            case Opcode.UNARY_BITS, FixedPoint():
                all_ones = -1 if first.signed else 2**first.width - 1
                symbol, constant = (("^", -1), ("!=", 0), ("==", all_ones))[data[0]]
                return symbol, (Shifted(sources[0]), constant), 0
        raise NotImplementedError(f"alkaid operation {operation}")


def listing_of(kernel: Kernel) -> Listing:
    translator, logic = _Translator(kernel), kernel.logic
    values = [
        Instruction(*translator.translate(operation, form.fraction), form)
        for operation, form in zip(translator.operations, translator.formats, strict=True)
    ]
    results = []
    for form, source, shift, negated in zip(
        kernel.outputs, logic.out_idxs, logic.out_shifts, logic.out_negs, strict=True
    ):
        value = translator.operand(source, form.fraction, shift)
        results.append(Instruction("-", (0, value), 0, form) if negated else Instruction("copy", (value,), 0, form))
    return Listing([table.table.tolist() for table in logic.lookup_tables or ()], values, results)
