"""Clocked logic, as cells on nets.

Every net has a cycle: that in which it carries an event's first beat, or its one value. A cell that reads a net in a
later cycle gets it through a delay line, so no register of the pipeline is ever written out.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple


@dataclass(eq=False)
class Net:
    name: str
    width: int
    cycle: int = 0
    driver: "Cell | None" = None

    @property
    def bits(self) -> "Bits":
        return tuple(Bit(self, index) for index in range(self.width))

    @property
    def registered(self) -> bool:
        """A module's inputs come from registers too."""
        return self.driver is None or self.driver.kind not in COMBINATIONAL


class Bit(NamedTuple):
    """Without a net it is a constant: 1 if inverted."""

    net: Net | None
    place: int = 0
    inverted: bool = False

    def __invert__(self) -> "Bit":
        return Bit(self.net, self.place, not self.inverted)


ZERO, ONE = Bit(None), ~Bit(None)
# The lowest bit first.
Bits = tuple[Bit, ...]


def constant(value: int, width: int) -> Bits:
    return tuple(ONE if value >> place & 1 else ZERO for place in range(width))


def inverse(bits: Bits) -> Bits:
    return tuple(~bit for bit in bits)


def joined(parts: Iterable[Bits]) -> Bits:
    return tuple(bit for part in parts for bit in part)


def ready(bits: Bits) -> int:
    return max((bit.net.cycle for bit in bits if bit.net), default=0)


class Kind(Enum):
    """A cell's function, and its inputs."""

    ADD = auto()  # a, b; `detail` says if an inverter may come before its chain
    SUBTRACT = auto()  # likewise
    SELECT = auto()  # condition, if 1, if 0
    CHOOSE = auto()  # two bits of index, and the four options
    ANY = auto()  # bits
    TABLE = auto()  # index; `detail` has each output bit's truth table
    PREVIOUS = auto()  # none; what the register in `detail` took in the cycle before
    REGISTER = auto()  # value; a copy that spreads a load has its number in `detail`
    MULTIPLY = auto()  # a, b, both signed; a DSP block with all its registers
    HOLD = auto()  # enable, value
    MEMORY = auto()  # write enable, write address, value, read address; `detail` may have the depth
    ALIAS = auto()  # value; the same wires, counted from another cycle
    INSTANCE = auto()  # those of the module in `detail`


COMBINATIONAL = {Kind.ADD, Kind.SUBTRACT, Kind.SELECT, Kind.CHOOSE, Kind.ANY, Kind.TABLE}
MULTIPLIER_CYCLES = 3


@dataclass(eq=False)
class Cell:
    """`reads` has the cycle in which it takes each input. The cells of a `loop` share one cycle with its register."""

    kind: Kind
    inputs: tuple[Bits, ...]
    outputs: tuple[Net, ...]
    detail: Any = None
    reads: tuple[int, ...] = ()
    loop: "Cell | None" = None


class Output(NamedTuple):
    name: str
    bits: Bits
    cycle: int


class DelayLine(NamedTuple):
    """Carries some `places` of a net on from `start` cycles late to `end` cycles late."""

    net: Net
    places: tuple[int, ...]
    start: int
    end: int


@dataclass(eq=False)
class Module:
    """`logic_ps` is the longest path that pipelining left in it, by the fabric's delays.

    In a folded design, registers move only on a tick, once a beat, and cycles count ticks. A `fast` module and those
    below it move in every clock cycle.
    """

    name: str
    inputs: list[Net]
    cells: list[Cell]
    outputs: list[Output]
    logic_ps: float = 0
    comment: str = field(default="", kw_only=True)
    fast: bool = field(default=False, kw_only=True)

    def readings(self) -> Iterator[tuple[Bits, int]]:
        for cell in self.cells:
            yield from zip(cell.inputs, cell.reads, strict=True)
        yield from ((output.bits, output.cycle) for output in self.outputs)

    @cached_property
    def used(self) -> dict[Net, dict[int, set[int]]]:
        """The places of each net that are read, by how many cycles late."""
        used: dict[Net, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
        for bits, cycle in self.readings():
            for net, place, _ in bits:
                if net is not None:
                    used[net][cycle - net.cycle].add(place)
        return dict(used)

    @cached_property
    def delay_lines(self) -> list[DelayLine]:
        lines: list[DelayLine] = []
        for net, taps in self.used.items():
            assert min(taps) >= 0, f"{net.name} of {self.name} is read before it is ready"
            ends = sorted({0, *taps}, reverse=True)
            places: set[int] = set()
            backwards = []
            for end, start in pairwise(ends):
                places |= taps[end]
                backwards.append(DelayLine(net, tuple(sorted(places)), start, end))
            lines += reversed(backwards)
        return lines

    @property
    def children(self) -> list["Module"]:
        """One entry for each instance."""
        return [cell.detail for cell in self.cells if cell.kind is Kind.INSTANCE]

    def instances(self) -> list["Module"]:
        """Itself, and one entry for each instance at any depth."""
        return [self, *(module for child in self.children for module in child.instances())]

    def hierarchy(self) -> list["Module"]:
        """Itself and every module below it, each once."""
        below = (module for child in dict.fromkeys(self.children) for module in child.hierarchy())
        return list(dict.fromkeys([self, *below]))
