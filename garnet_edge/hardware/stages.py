"""Packs a netlist's steps into stages, and joins the stages with channels.

A stage takes one beat a cycle. Everything between two operations that cross hits shares a stage, so a new one
begins only where an event must be complete, or where the loop body would grow too large. In a folded design a beat
lasts `fold` cycles, and each step that uses them is a stage of its own.
"""

from dataclasses import dataclass, field

from garnet_edge.errors import ConversionError
from garnet_edge.hardware.netlist import (
    MOST_PRODUCTS,
    Folded,
    Gather,
    Map,
    Matvec,
    Netlist,
    Port,
    Reduce,
    Search,
    Step,
    Wire,
    Wires,
)

MOST_WORD_BITS = 4096


@dataclass(eq=False)
class Stage:
    """Runs `body` in each lane of each beat, then feeds `reductions` and `stores`."""

    per_hit: bool
    lanes: int
    beats: int
    round: int
    name: str = ""
    body: list[Map | Search | Folded] = field(default_factory=list)
    reductions: list[Reduce] = field(default_factory=list)
    stores: list[Search | Gather] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)

    @property
    def searches(self) -> list[Search | Gather]:
        return [step for step in self.body if isinstance(step, Search | Gather)]

    @property
    def folded(self) -> Folded | None:
        return next((step for step in self.body if isinstance(step, Folded)), None)

    @property
    def layers(self) -> list[str]:
        steps: list[Step] = [*self.body, *self.reductions, *self.stores]
        return list(dict.fromkeys(step.layer for step in steps))

    @property
    def needs(self) -> list[Wire]:
        """The wires it reads. A search reads its stored event instead."""
        readers: list[Step] = [
            *(step for step in self.body if step not in self.searches),
            *self.reductions,
            *self.stores,
        ]
        wires = [wire for step in readers for wire in step.inputs]
        return list(dict.fromkeys(wires + [wire for port in self.outputs for wire in port.all_wires]))


@dataclass(frozen=True, eq=False)
class Channel:
    """A FIFO with one word a beat, or one an event, written on the last beat and read on the first."""

    source: Stage
    target: Stage
    wires: Wires
    per_hit: bool
    bits: int


@dataclass(frozen=True)
class Design:
    netlist: Netlist
    lanes: int
    fold: int
    stages: tuple[Stage, ...]
    channels: tuple[Channel, ...]

    @property
    def beats(self) -> int:
        return self.stages[0].beats

    @property
    def interval_cycles(self) -> int:
        return self.beats * self.fold

    def reads(self, stage: Stage) -> list[Channel]:
        return [channel for channel in self.channels if channel.target is stage]

    def writes(self, stage: Stage) -> list[Channel]:
        return [channel for channel in self.channels if channel.source is stage]

    def store_of(self, search: Search | Gather) -> Stage:
        return next(stage for stage in self.stages if search in stage.stores)


def word_bits(netlist: Netlist, wires: Wires, lanes: int) -> int:
    return netlist.count.format.width + lanes * sum(wire.format.width for wire in wires)


def _runs_on_hits(step: Step) -> bool:
    return isinstance(step, Reduce) or step.outputs[0].per_hit


class _Packer:
    """Puts each step as early as it can go. A round is the number of whole-event waits that lie before a value."""

    def __init__(self, netlist: Netlist, lanes: int) -> None:
        self.netlist, self.lanes = netlist, lanes
        self.rounds: dict[tuple[int, bool], list[Stage]] = {}
        self.first = self._stage(0, per_hit=True)
        self.source = dict.fromkeys(netlist.input.wires, self.first)
        self.round = dict.fromkeys((*netlist.input.wires, netlist.count, netlist.valid), 0)
        self.first_needed: dict[Wire, int] = {}
        for step in netlist.steps:
            round_ = self._ready(step.inputs, _runs_on_hits(step))
            self.round.update(dict.fromkeys(step.outputs, round_ + (not isinstance(step, Map | Matvec))))
            self.first_needed |= {wire: min(self.first_needed.get(wire, round_), round_) for wire in step.inputs}

    def _stage(self, round_: int, per_hit: bool, products: int = 0, alone: bool = False) -> Stage:
        stages = self.rounds.setdefault((round_, per_hit), [])
        lanes, beats = (self.lanes, -(-self.netlist.capacity // self.lanes)) if per_hit else (1, 1)
        taken = sum(step.products for step in stages[-1].body) if stages else 0
        if alone or not stages or stages[-1].folded or lanes * (products + taken) > MOST_PRODUCTS:
            stages.append(Stage(per_hit, lanes, beats, round_))
        return stages[-1]

    def _ready(self, wires: Wires, per_hit: bool) -> int:
        # An event's stage cannot precede the first one, which takes the count in.
        return max([0 if per_hit else 1, *(self.round[wire] for wire in wires)])

    def _run(self, step: Map | Search | Folded, round_: int, per_hit: bool) -> Stage:
        products = step.products * (self.lanes if per_hit else 1)
        if products > MOST_PRODUCTS:
            raise ConversionError(
                step.layer,
                f"it needs {products} products in one clock cycle, and HLS tools take about {MOST_PRODUCTS}. "
                "Use fewer lanes, a larger fold or a smaller layer.",
            )
        stage = self._stage(round_, per_hit, step.products, alone=isinstance(step, Folded))
        stage.body.append(step)
        return stage

    def place(self, step: Step) -> None:
        per_hit = _runs_on_hits(step)
        round_ = self._ready(step.inputs, per_hit)
        if isinstance(step, Matvec) and per_hit:  # Its inputs are narrower than its sums, so it is they that wait.
            round_ = min(self.first_needed.get(wire, round_) for wire in step.outputs)
        if isinstance(step, Map | Matvec):
            stage = self._run(step, round_, per_hit)
        elif isinstance(step, Reduce):
            stage = self._stage(round_, per_hit=True)
            stage.reductions.append(step)
            round_ += 1
        else:
            self._stage(round_, per_hit=True).stores.append(step)
            round_ += 1
            stage = self._run(step, round_, per_hit=True)
        self.source.update(dict.fromkeys(step.outputs, stage))
        self.round.update(dict.fromkeys(step.outputs, round_))

    def emit(self, port: Port) -> None:
        self._stage(self._ready(port.all_wires, port.per_hit), port.per_hit).outputs.append(port)

    def stages(self) -> list[Stage]:
        stages = [stage for key in sorted(self.rounds) for stage in self.rounds[key]]
        for number, stage in enumerate(stages):
            stage.name = f"stage{number}_{'hits' if stage.per_hit else 'event'}"
        return stages

    def channels_into(self, target: Stage) -> list[Channel]:
        groups: dict[tuple[Stage, bool], list[Wire]] = {}
        for wire in target.needs:
            if self.source.get(wire, target) is not target:
                groups.setdefault((self.source[wire], wire.per_hit), []).append(wire)
        # A stored event is announced by its count, and a stage that reads nothing else still needs the count.
        for stages in self.rounds.values():
            for stage in stages:
                if set(stage.stores) & set(target.searches):
                    groups.setdefault((stage, False), [])
        if not groups and target is not self.first:
            groups[self.first, False] = []
        return [
            Channel(source, target, part, per_hit, word_bits(self.netlist, part, self.lanes if per_hit else 1))
            for (source, per_hit), wires in groups.items()
            for part in self._split(wires, self.lanes if per_hit else 1)
        ]

    def _split(self, wires: list[Wire], lanes: int) -> list[Wires]:
        parts: list[Wires] = [()]
        for wire in wires:
            if word_bits(self.netlist, (*parts[-1], wire), lanes) > MOST_WORD_BITS:
                parts.append(())
            parts[-1] += (wire,)
        return parts


def build_stages(netlist: Netlist, lanes: int, fold: int = 1) -> Design:
    for port in (netlist.input, *netlist.outputs):
        flag_bits = 0 if port is netlist.input else 1
        bits = word_bits(netlist, port.wires, lanes if port.per_hit else 1) + flag_bits
        if bits > MOST_WORD_BITS:
            raise ConversionError(
                port.name, f"its port would be {bits} bits wide, past {MOST_WORD_BITS}. Use fewer lanes or bits."
            )
    packer = _Packer(netlist, lanes)
    for step in netlist.steps:
        packer.place(step)
    for port in netlist.outputs:
        packer.emit(port)
    stages = packer.stages()
    channels = [channel for stage in stages for channel in packer.channels_into(stage)]
    return Design(netlist, lanes, fold, tuple(stages), tuple(channels))
