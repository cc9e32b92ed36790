"""Builds a design's stages as one free-running pipeline, in which every value has its cycle.

Cycle 0 is that of an event's first beat. Nothing stalls, so what waits for an event's reduction or for a skip
connection waits in a delay line. In a folded design, these cycles are ticks: one in every `fold` clock cycles.
"""

import gc
from dataclasses import dataclass
from itertools import count

from garnet_edge.hardware import blocks
from garnet_edge.hardware.circuit import ONE, ZERO, Bits, Kind, Module, Net, Output, joined, ready
from garnet_edge.hardware.fabric import Clocking
from garnet_edge.hardware.fast_unit import FastUnit
from garnet_edge.hardware.folded_search import build_gather
from garnet_edge.hardware.kernel_logic import split
from garnet_edge.hardware.matvec import build_matvec
from garnet_edge.hardware.neighbours import NeighbourSearch
from garnet_edge.hardware.netlist import Gather, Matvec, Port, Search, Wire, Wires
from garnet_edge.hardware.stages import Design, Stage
from garnet_edge.hardware.wiring import Wiring

TAG_BITS = 16


@dataclass(frozen=True)
class Timing:
    """A stage has all that it needs for its first beat in cycle `start`, and has given everything in `finish`."""

    start: int
    finish: int


@dataclass(frozen=True)
class Schedule:
    """`latency` is the cycle of an event's last output. `modules` has the part of `datapath` that each stage is."""

    design: Design
    clocking: Clocking
    datapath: Module
    modules: dict[Stage, Module]
    timing: dict[Stage, Timing]
    latency: int

    @property
    def latency_cycles(self) -> int:
        return self.latency * self.design.fold


def _fields(wires: Wires, bits: Bits) -> dict[Wire, Bits]:
    return dict(zip(wires, split(bits, [wire.format for wire in wires]), strict=True))


class _Builder:
    def __init__(self, design: Design, clocking: Clocking) -> None:
        self.design, self.clocking, self.netlist = design, clocking, design.netlist
        row = self.netlist.input.wires
        self.start, self.tag, self.marked = Net("start", 1), Net("tag", TAG_BITS), Net("saturated", design.lanes)
        self.count = Net("count", self.netlist.count.format.width)
        self.hits = Net("hits", design.lanes * sum(wire.format.width for wire in row))
        names = count()
        self.top = Wiring(self.start, names)
        self.wirings = {stage: Wiring(self.start, names) for stage in design.stages}
        # A wire's bits in each lane. An event's wire has one entry.
        fields = split(self.hits.bits, [wire.format for wire in row] * design.lanes)
        self.values = {wire: fields[number :: len(row)] for number, wire in enumerate(row)}
        self.saturation_block = blocks.saturation_block(clocking, design.lanes)
        self.saturated = self._receive()
        self.timing: dict[Stage, Timing] = {}

    def _receive(self) -> Bits:
        first = {"first": self.start.bits}
        counted = self.top.instance(
            blocks.counting_block(self.clocking, self.design), first | {"given": self.count.bits}
        )
        self.values[self.netlist.count] = [counted["count"]]
        self.values[self.netlist.valid] = [(bit,) for bit in counted["valid"]]
        return self._accumulate_flags(self.marked.bits, counted["valid"], counted["excess"])

    def _accumulate_flags(self, lane_flags: Bits, valid: Bits, excess: Bits) -> Bits:
        """Return whether `excess` is set in an event's first beat, or a valid lane's flag in any beat."""
        inputs = {"first": self.start.bits, "marked": lane_flags, "valid": valid, "excess": excess}
        return self.top.at_last_beat(self.top.instance(self.saturation_block, inputs)["flag"], self.design.beats)

    def _build_event_flag(self, flag: Wire) -> Bits:
        bits = joined(self.values[flag])
        return self._accumulate_flags(bits, (ONE,) * len(bits), (ZERO,)) if flag.per_hit else bits

    def _bits(self, wire: Wire, lane: int) -> Bits:
        return self.values[wire][lane if wire.per_hit else 0]

    def _rows(self, wiring: Wiring, wires: Wires, cycle: int | None = None) -> list[Bits]:
        """Each lane's bits of some wires, with those of the event held from `cycle`, by default as soon as can be."""
        cycle = self._ready(wires) if cycle is None else cycle
        return [
            joined(
                self._bits(wire, lane) if wire.per_hit else wiring.hold(self._bits(wire, 0), cycle) for wire in wires
            )
            for lane in range(self.design.lanes)
        ]

    def _ready(self, wires: Wires, per_hit: bool = True) -> int:
        """Holding an event's value for the hits takes a cycle."""
        return max((ready(self.values[wire][0]) + (per_hit > wire.per_hit) for wire in wires), default=0)

    def _matvec(self, stage: Stage, step: Matvec, ready_at: int) -> int:
        wiring = self.wirings[stage]
        if stage.per_hit:  # It may have been put off to a later round.
            start = max([ready_at, *(it.finish for other, it in self.timing.items() if other.round < stage.round)])
            arrived: dict[Wire, Bits] = {}
            for wires in (channel.wires for channel in self.design.reads(stage)):
                arrived |= _fields(wires, wiring.bundle(joined(self._bits(wire, 0) for wire in wires)))
            inputs = [arrived[wire] for wire in step.inputs]
        else:
            start = ready_at + 1
            inputs = [wiring.hold(self._bits(wire, 0), start) for wire in step.inputs]
        unit = FastUnit(wiring, f"{stage.name}_matvec", self.clocking, self.design.fold, start, stage.per_hit)
        self._keep(step.outputs, build_matvec(unit, step, inputs))
        return start

    def _keep(self, wires: Wires, bits: Bits) -> None:
        self.values |= {wire: [field] for wire, field in _fields(wires, bits).items()}

    def _search(self, stage: Stage, search: Search | Gather) -> int:
        wiring = self.wirings[stage]
        rows = [self._rows(wiring, wires) for wires in (search.coordinates, search.features, (self.netlist.valid,))]
        if isinstance(search, Gather):
            (position,), (features,), (valid,) = rows
            stored = ready(position + features + valid) + self.design.beats
            (count,) = self._rows(wiring, (self.netlist.count,), stored)
            fast = FastUnit(wiring, f"{stage.name}_gather", self.clocking, self.design.fold, stored, per_hit=True)
            self._keep(search.outputs, build_gather(fast, search, position, features, valid, count))
            return stored
        unit = NeighbourSearch(wiring, self.clocking, self.design, search, *rows)
        results = [unit.results(lane) for lane in range(self.design.lanes)]
        self.values |= {wire: [lane[wire] for lane in results] for wire in search.outputs}
        return unit.stored

    def _reduce(self, stage: Stage, results: list[dict[str, Bits]]) -> None:
        wiring = self.wirings[stage]
        control = {"first": self.start.bits, "any_hit": self._bits(self.netlist.valid, 0)}
        for step in stage.reductions:
            for wire, total in zip(step.inputs, step.outputs, strict=True):
                block = blocks.reduction_block(
                    self.clocking, step.how, wire.format.as_integer(), total.format.width, stage.lanes, stage.beats
                )
                terms = {f"lane{lane}": result[blocks.term_of(total)] for lane, result in enumerate(results)}
                running = wiring.instance(block, control | terms)["total"]
                self.values[total] = [wiring.at_last_beat(running, stage.beats)]

    def build_stage(self, stage: Stage) -> None:
        wiring = self.wirings[stage]
        arrived = tuple(wire for channel in self.design.reads(stage) for wire in channel.wires)
        start = max([self._ready(arrived, stage.per_hit), *(self._search(stage, it) for it in stage.searches)])
        if isinstance(stage.folded, Matvec):
            start = self._matvec(stage, stage.folded, start)

        required_wires = [wire for channel in self.design.writes(stage) for wire in channel.wires]
        required_wires += [wire for search in stage.stores for wire in search.inputs]
        required_wires += [wire for port in stage.outputs for wire in port.all_wires]
        block, taken = blocks.lane_block(self.clocking, self.design, stage, required_wires)
        if block.outputs:
            held = {blocks.port_of(wire) for wire in taken if stage.per_hit > wire.per_hit}
            results = [
                wiring.instance(block, {blocks.port_of(wire): self._bits(wire, lane) for wire in taken}, held)
                for lane in range(stage.lanes)
            ]
            for wire in (wire for wire in required_wires if blocks.port_of(wire) in results[0]):
                self.values[wire] = [result[blocks.port_of(wire)] for result in results]
            self._reduce(stage, results)
        finish = max([start + stage.beats - 1, *(self._last((wire,), wire.per_hit) for wire in required_wires)])
        self.timing[stage] = Timing(start, finish)

    def _last(self, wires: Wires, per_hit: bool) -> int:
        return self._ready(wires, per_hit) + (self.design.beats - 1) * per_hit

    def _output(self, name: str, port: Port, latency: int) -> Output:
        if not port.per_hit:
            return Output(name, joined(self._bits(wire, 0) for wire in port.wires), latency)
        cycle = latency - (self.design.beats - 1)
        return Output(name, joined(self._rows(self.top, port.wires, cycle)), cycle)

    def close(self) -> Schedule:
        """All outputs end in one cycle."""
        ports, timing = self.netlist.outputs, self.timing
        flags = self.saturated + joined(self._build_event_flag(port.saturated) for port in ports if port.saturated)
        latency = max(ready(flags), *(self._last(port.wires, port.per_hit) for port in ports))
        # The OR follows the flags' registers, because a register of its own would add a cycle to the latency.
        saturated = self.top.cell(Kind.ANY, [(flags, latency)], 1, latency) if len(flags) > 1 else flags
        outputs = [self._output(f"out{number}", port, latency) for number, port in enumerate(ports)]
        outputs += [Output("out_tag", self.tag.bits, latency), Output("out_saturated", saturated, latency)]
        reads = {wiring: set(wiring.reads()) for wiring in (self.top, *self.wirings.values())}
        reads[self.top] |= {bit.net for output in outputs for bit in output.bits if bit.net}
        instances = {
            stage: wiring.close(
                stage.name,
                f"{stage.lanes} x {stage.beats} beats, from cycle {timing[stage].start} to {timing[stage].finish}.",
                set().union(*(nets for other, nets in reads.items() if other is not wiring)),
            )
            for stage, wiring in self.wirings.items()
        }
        inputs = [self.start, self.count, self.tag, self.hits, self.marked]
        datapath = Module("datapath", inputs, [*self.top.cells, *instances.values()], outputs, comment="The stages.")
        modules = {stage: instance.detail for stage, instance in instances.items()}
        return Schedule(self.design, self.clocking, datapath, modules, timing, latency)


def schedule(design: Design, clocking: Clocking) -> Schedule:
    # Millions of small tuples, none of them garbage, would have the collector take half the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        builder = _Builder(design, clocking)
        for stage in design.stages:
            builder.build_stage(stage)
        return builder.close()
    finally:
        if collecting:
            gc.enable()
