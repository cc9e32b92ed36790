"""Joins pipelined modules, each starting in the first cycle that its inputs allow."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from garnet_edge.hardware.circuit import ZERO, Bits, Cell, Kind, Module, Net, Output, inverse, ready

# Inputs, each with the cycle in which it is taken.
Readings = list[tuple[Bits, int]]


class Wiring:
    """The cells of one module. `start` is high in an event's first beat, and `names` is shared by all modules."""

    def __init__(self, start: Net, names: Iterator[int]) -> None:
        self.start, self.names = start, names
        self.cells: list[Cell] = []
        self._held: dict[tuple[Bits, int, int], Bits] = {}

    def net(self, width: int, cycle: int) -> Net:
        return Net(f"n{next(self.names)}", width, cycle)

    def cell(self, kind: Kind, inputs: Readings, width: int, cycle: int, detail: Any = None) -> Bits:
        net = self.net(width, cycle)
        self.add(kind, inputs, [net], detail)
        return net.bits

    def add(self, kind: Kind, readings: Readings, outputs: list[Net], detail: Any = None) -> None:
        inputs, reads = tuple(bits for bits, _ in readings), tuple(cycle for _, cycle in readings)
        self.cells.append(Cell(kind, inputs, tuple(outputs), detail, reads))
        for net in outputs:
            net.driver = self.cells[-1]

    def at_last_beat(self, bits: Bits, beats: int) -> Bits:
        """Of a value that changes with each beat, the last."""
        return self.cell(Kind.ALIAS, [(bits, ready(bits))], len(bits), ready(bits) + beats - 1)

    def bundle(self, bits: Bits) -> Bits:
        """As one net, so that they wait in one wide memory and not in many half-empty ones."""
        return self.at_last_beat(bits, 1)

    def in_beat(self, beat: int, cycle: int) -> Bits:
        """High in one beat of an event that begins in `cycle`."""
        return self.cell(Kind.ALIAS, [(self.start.bits, cycle + beat)], 1, cycle)

    def hold(self, bits: Bits, cycle: int, late: int = 0) -> Bits:
        """A register that shows a value from `cycle` until the next event's. `late` picks a later beat's value."""
        if (bits, cycle, late) not in self._held:
            readings = [(self.start.bits, cycle - 1), (bits, cycle - 1 - late)]
            self._held[bits, cycle, late] = self.cell(Kind.HOLD, readings, len(bits), cycle)
        return self._held[bits, cycle, late]

    def toggle(self) -> Bits:
        """A bit that changes with each event."""
        net = self.net(1, 1)
        self.add(Kind.HOLD, [(self.start.bits, 0), (inverse(net.bits), 1)], [net])
        return net.bits

    def instance(self, module: Module, inputs: Mapping[str, Bits], held: Collection[str] = ()) -> dict[str, Bits]:
        """The inputs named in `held` come once an event, and are needed in every beat."""
        used = [net for net in module.inputs if net in module.used]
        offset = max((ready(inputs[net.name]) + (net.name in held) - net.cycle for net in used), default=0)
        readings = []
        for net in module.inputs:
            places = set().union(*module.used.get(net, {}).values())
            bits = tuple(bit if place in places else ZERO for place, bit in enumerate(inputs[net.name]))
            cycle = offset + net.cycle
            readings.append((self.hold(bits, cycle) if places and net.name in held else bits, cycle))
        outputs = [self.net(len(output.bits), offset + output.cycle) for output in module.outputs]
        self.add(Kind.INSTANCE, readings, outputs, module)
        return {output.name: net.bits for output, net in zip(module.outputs, outputs, strict=True)}

    def reads(self) -> list[Net]:
        return list(dict.fromkeys(bit.net for cell in self.cells for bits in cell.inputs for bit in bits if bit.net))

    def close(self, name: str, comment: str, read_outside: Collection[Net]) -> Cell:
        """Makes the cells a module, and gives the instance of it that takes their place."""
        own = dict.fromkeys(net for cell in self.cells for net in cell.outputs)
        inputs = [net for net in self.reads() if net not in own]
        given = tuple(net for net in own if net in read_outside)
        outputs = [Output(f"{net.name}_out", net.bits, net.cycle) for net in given]
        module = Module(name, inputs, self.cells, outputs, comment=comment)
        return Cell(Kind.INSTANCE, tuple(net.bits for net in inputs), given, module, tuple(net.cycle for net in inputs))
