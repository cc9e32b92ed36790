"""The parts of a folded design that work in every clock cycle.

The rest moves on a tick, in the last of a beat's `fold` cycles. To it, such a unit is a pipeline of a few ticks. To the
unit, its inputs stand still from cycle 0 to fold - 1.
"""

from collections.abc import Mapping
from itertools import count

from garnet_edge.hardware.circuit import ONE, Bits, Kind, Module, Net, Output, ready
from garnet_edge.hardware.fabric import DEEPEST_DISTRIBUTED_MEMORY, Clocking
from garnet_edge.hardware.logic import Logic
from garnet_edge.hardware.pipeline import pipeline
from garnet_edge.hardware.wiring import Wiring

# The port that every module of a folded design has.
TICK = "tick"


class FastUnit(Wiring):
    """Works on the beat that `outer` has in cycle `beat`: on every one, or else only on an event's first."""

    def __init__(self, outer: Wiring, name: str, clocking: Clocking, fold: int, beat: int, per_hit: bool) -> None:
        super().__init__(Net("first", 1), count())
        self.outer, self.name, self.clocking, self.fold, self.beat = outer, name, clocking, fold, beat
        self.tick = Net(TICK, 1, -1).bits
        self._inputs: dict[tuple[Bits, int, int], Net] = {}
        due = (ONE,) if per_hit else self.take(outer.start.bits, beats_early=1, cycle=-1)
        self.add(Kind.REGISTER, [(self._on_tick(due), -1)], [self.start])

    def take(self, bits: Bits, beats_early: int = 0, cycle: int = 0) -> Bits:
        """An input from the outer module."""
        key = (bits, beats_early, cycle)
        return self._inputs.setdefault(key, Net(f"in{len(self._inputs)}", len(bits), cycle)).bits

    def _on_tick(self, condition: Bits) -> Bits:
        (neither,) = self.cell(Kind.ANY, [((~self.tick[0], ~condition[0]), -1)], 1, -1)
        return (~neither,)

    def logic(self) -> Logic:
        return Logic(self.clocking)

    def block(self, logic: Logic, name: str, outputs: Mapping[str, Bits], comment: str) -> Module:
        return pipeline(logic, f"{self.name}_{name}", outputs, comment)

    def memory(self, writing: tuple[Bits, Bits, Bits], beats: int, address: Bits, words: int) -> Bits:
        """Reads one of two banks of `words`; an address's lowest bit is the bank.

        The outer module gives the enable, the address and the value to write, exactly one event of `beats` before the
        reading. That is what lets two banks do.
        """
        cycle = ready(address)
        enable, place, value = (self.take(bits, beats - cycle // self.fold, cycle=-1) for bits in writing)
        readings = [(self._on_tick(enable), -1), (place, -1), (value, -1), (address, cycle)]
        depth = 2 * words if 2 * words > DEEPEST_DISTRIBUTED_MEMORY else None
        return self.cell(Kind.MEMORY, readings, len(value), cycle + 1, depth)

    def finish(self, result: Bits, comment: str) -> Bits:
        """Gives the outer module a value that is there for one cycle, from the next tick on."""
        held = ready(result) + 1
        result, wait = self.hold(result, held), -held % self.fold
        if wait:
            result = self.hold(self.at_last_beat(result, wait), held + wait)
        output = Output("result", result, held + wait)
        module = Module(self.name, list(self._inputs.values()), self.cells, [output], comment=comment, fast=True)
        net = self.outer.net(len(result), self.beat + output.cycle // self.fold)
        self.outer.add(Kind.INSTANCE, [(bits, self.beat - early) for bits, early, _ in self._inputs], [net], module)
        return net.bits
