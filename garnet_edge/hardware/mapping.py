"""Packs a module's gates into LUTs greedily, as a synthesis tool roughly would, and counts what that takes."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from garnet_edge.hardware.circuit import COMBINATIONAL, Bits, Cell, Kind, Module, Net
from garnet_edge.hardware.fabric import Fabric

# A net, a place in it, and how many cycles late it is read.
Signal = tuple[Net, int, int]
ADDERS = (Kind.ADD, Kind.SUBTRACT)


def _signals(bits: Bits, cycle: int) -> list[Signal]:
    return list(dict.fromkeys((net, place, cycle - net.cycle) for net, place, _ in bits if net))


def _functions(cell: Cell) -> Iterator[Bits]:
    """The bits that each output bit of a gate depends on."""
    for place in range(cell.outputs[0].width):
        yield (*cell.inputs[0], *(option[place] for option in cell.inputs[1:]))


class _Packing:
    def __init__(self, module: Module, fabric: Fabric) -> None:
        self.size = fabric.lut_inputs
        self.readers = Counter(signal for bits, cycle in module.readings() for signal in _signals(bits, cycle))
        for cell in module.cells:
            if cell.kind in (Kind.SELECT, Kind.CHOOSE, Kind.TABLE) and cell.outputs[0].width > 1:
                self.readers.update(_signals(cell.inputs[0], cell.reads[0]))
        self.cones: dict[Signal, list[Signal]] = {}
        self.built: set[Signal] = set()

    def cone(self, inputs: list[Signal], room: int) -> list[Signal]:
        """Takes in the gates that nothing else reads, while they fit."""
        leaves = dict.fromkeys(inputs)
        for signal in inputs:
            if signal in self.cones and self.readers[signal] == 1:
                merged = dict.fromkeys([*(leaf for leaf in leaves if leaf != signal), *self.cones[signal]])
                leaves = merged if len(merged) <= room else leaves
        return list(leaves)

    def build(self, signals: list[Signal]) -> None:
        for signal in signals:
            if signal in self.cones and signal not in self.built:
                self.built.add(signal)
                self.build(self.cones[signal])


@lru_cache(maxsize=64)
def lut_terms(module: Module, fabric: Fabric) -> Counter[str]:
    """Bits of carry chains, of adders and of inverters before a chain; and the other LUTs, by their width."""
    packing, terms = _Packing(module, fabric), Counter[str]()
    registered = {(line.net, place, 0) for line in module.delay_lines if line.start == 0 for place in line.places}
    for cell in module.cells:
        if cell.kind in ADDERS:
            terms["carry"] += cell.outputs[0].width
            for a, b in dict.fromkeys(zip(*cell.inputs, strict=True)):
                first, second = (_signals((bit,), cell.reads[0]) for bit in (a, b))
                if first and second:
                    terms["adder"] += 1
                    second = packing.cone(second, fabric.gate_inputs_in_adder)
                elif (first or second) and (first or second)[0] not in packing.cones:
                    terms["inverter"] += a.inverted ^ b.inverted ^ (cell.kind is Kind.SUBTRACT)
                packing.build(first + second)
        elif cell.kind in COMBINATIONAL:
            for place, bits in enumerate(_functions(cell)):
                own, inputs = (cell.outputs[0], place, 0), _signals(bits, cell.reads[0])
                is_reset = cell.kind is Kind.SELECT and len(inputs) == 2 and None in (bits[1].net, bits[2].net)
                packing.cones[own] = packing.cone(inputs, packing.size)
                if own in registered:
                    packing.build(inputs if is_reset and own not in packing.readers else [own])
        else:
            for bits, cycle in zip(cell.inputs, cell.reads, strict=True):
                packing.build(_signals(bits, cycle))
    for output in module.outputs:
        packing.build(_signals(output.bits, output.cycle))
    terms.update("full" if len(packing.cones[signal]) == packing.size else "lut" for signal in packing.built)
    return terms
