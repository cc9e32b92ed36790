"""How deep the buffers between an HLS project's processes must be.

A process takes all its inputs at its start and gives all its outputs at its end, so its words wait longer than the
Verilog's. Its length is taken from the Verilog's stage, which is pipelined more deeply than an HLS tool would.
"""

import math

from garnet_edge.hardware.netlist import Gather, Search
from garnet_edge.hardware.schedule import Schedule
from garnet_edge.hardware.stages import Channel, Stage

# One cycle to read the FIFOs, one to write them.
HANDOVER_CYCLES = 2


class Dataflow:
    def __init__(self, plan: Schedule) -> None:
        self.design = plan.design
        self.start: dict[Stage, int] = {}
        self.finish: dict[Stage, int] = {}
        for stage, timing in plan.timing.items():
            self.start[stage] = max(map(self._written, self.design.reads(stage)), default=0)
            self.finish[stage] = self.start[stage] + HANDOVER_CYCLES + timing.finish - timing.start

    def _written(self, channel: Channel) -> int:
        """The cycle in which an event's first word can be read."""
        return self.finish[channel.source] - (channel.source.beats - 1) * channel.per_hit

    def words_waiting(self, channel: Channel) -> int:
        """The most words that a channel holds while events follow each other without a gap."""
        cycles = self.start[channel.target] - self._written(channel)
        return cycles if channel.per_hit else math.ceil(cycles / self.design.beats)

    def fifo_depth(self, channel: Channel) -> int:
        """An HLS tool picks its own latencies, so a FIFO gets half as much again as it should need."""
        return math.ceil(1.5 * self.words_waiting(channel)) + 2

    def events_stored(self, search: Search | Gather) -> int:
        """Buffers that a search needs, from an event's first write to its last read."""
        reader = next(stage for stage in self.design.stages if search in stage.body)
        return math.ceil((self.finish[reader] + 1 - self.start[self.design.store_of(search)]) / reader.beats)
