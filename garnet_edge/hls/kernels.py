"""A kernel's instructions as C++ expressions.

alkaid can write `ap_fixed` code itself, but that instantiates templates for every pair of formats, which g++
compiles and runs many times more slowly. Here only the cut to an exact width is a template.
"""

from dataclasses import dataclass

from garnet_edge.fixed_point import FixedPoint
from garnet_edge.hardware.instructions import Instruction, Operand, Shifted, listing_of
from garnet_edge.hardware.netlist import Kernel

PATTERNS = {
    "copy": "{0}",
    "max": "max_of({0}, {1})",
    "choose": "choose({2} & 1, {0}, {1})",
    "table": "table{2}[{0} + {1}]",
}


@dataclass(frozen=True)
class KernelSource:
    """`values[n]` defines `vn` from the arguments `xn`; `results[n]` is what `yn` receives."""

    tables: list[list[int]]
    values: list[str]
    results: list[str]


def cut(form: FixedPoint, expression: str) -> str:
    return f"{'signed' if form.signed else 'unsigned'}_bits<{form.width}>({expression})"


def _shifted(expression: str, places: int) -> str:
    # Shifting a negative number to the left is undefined in C++11, so it is multiplied.
    if places > 0:
        return f"{expression} * {2**places}"
    return expression if places == 0 else f"({expression} >> {min(-places, 63)})"


def _operand(operand: Operand) -> str:
    if not isinstance(operand, Shifted):
        return str(operand)
    return _shifted(f"v{operand.source}" if operand.source >= 0 else f"x{~operand.source}", operand.places)


def _expression(instruction: Instruction) -> str:
    pattern = PATTERNS.get(instruction.operation, f"{{0}} {instruction.operation} {{1}}")
    text = pattern.format(*map(_operand, instruction.operands))
    return cut(instruction.format, _shifted(f"({text})", instruction.places) if instruction.places else text)


def kernel_source(kernel: Kernel) -> KernelSource:
    listing = listing_of(kernel)
    return KernelSource(listing.tables, list(map(_expression, listing.values)), list(map(_expression, listing.results)))
