"""The folded neighbour search as logic.

An event's positions lie in a table, column after column, and a hit measures its distance to one row in each cycle. As
in `selection`, counting finds the k-th smallest distance, but here each digit has a pass of its own over the rows. The
hits up to it are then picked by rank, a few in each cycle, and read from memories.
"""

from typing import NamedTuple

from garnet_edge.fixed_point import index_bits
from garnet_edge.hardware.arithmetic import Number, add, at_least, choose, counter, less, running_sum
from garnet_edge.hardware.blocks import reduction_block, term_of
from garnet_edge.hardware.circuit import ZERO, Bit, Bits, Module, constant, inverse, joined, ready
from garnet_edge.hardware.fast_unit import FastUnit
from garnet_edge.hardware.kernel_logic import apply_kernel, split
from garnet_edge.hardware.logic import Logic
from garnet_edge.hardware.netlist import Gather, neutral
from garnet_edge.hardware.selection import FANOUT, Counting, after_trial, last_set, on_trial, ties


class _Found(NamedTuple):
    place: Bits
    present: Bits


def _widened(bits: Bits, width: int) -> Bits:
    return Number(bits, False).window(0, width)


def _equals(logic: Logic, bits: Bits, value: int) -> Bit:
    return logic.all([bit if value >> place & 1 else ~bit for place, bit in enumerate(bits)])


def _pieces(bits: Bits, size: int) -> list[Bits]:
    return [bits[start : start + size] for start in range(0, len(bits), size)]


def _nth_set(logic: Logic, flags: Bits, n: Bits) -> Bits:
    """The place of the n-th 1 among a power of two of flags, counted from 0."""
    half = len(flags) // 2
    if not half:
        return ()
    width = index_bits(len(flags))
    lower, n = _widened(Counting(logic, len(flags)).count(flags[:half]), width), _widened(n, width)
    left = add(logic, Number(n, False), Number(lower, False), subtract=True)
    flags, n = logic.select(left.sign, flags[:half], flags[half:]), logic.select(left.sign, n, left.bits[:width])
    return (*_nth_set(logic, flags, n), ~left.sign)


class _Search:
    def __init__(self, unit: FastUnit, step: Gather) -> None:
        self.unit, self.step = unit, step
        self.first = {"first": unit.start.bits}
        self.row_bits = index_bits(step.rows)
        self.index_bits = self.row_bits + index_bits(step.columns)
        self.position_bits = sum(wire.format.width for wire in step.coordinates)

    def _measure(self, logic: Logic, a: Bits, b: Bits) -> Bits:
        return apply_kernel(logic, self.step.distance, split(a + b, self.step.distance.inputs))[0]

    def number_hits(self, valid: Bits) -> dict[str, Bits]:
        """In the outer module: each hit's `index`, and which of the `columns` it is written to."""
        logic, outer = self.unit.logic(), self.unit.outer
        index = counter(logic, 2**self.index_bits, logic.input("first", 1)[0])
        (real,) = logic.input("valid", 1)
        columns = tuple(logic.all([real, _equals(logic, index[self.row_bits :], n)]) for n in range(self.step.columns))
        block = self.unit.block(logic, "numbering", {"index": index, "columns": columns}, "Where a hit is stored.")
        return outer.instance(block, {"first": outer.start.bits, "valid": valid})

    def scan(self, index: Bits, count: Bits) -> dict[str, Bits]:
        """For each cycle: the `row`, and which of its hits are `eligible`."""
        logic, step, low = self.unit.logic(), self.step, self.row_bits
        row = counter(logic, step.rows, logic.input("first", 1)[0])
        own, size = logic.input("index", len(index)), _widened(logic.input("count", len(count)), self.index_bits + 1)
        real = add(logic, Number(size[low:], False), Number((less(logic, row, size[:low]),), False))
        own_row = ~logic.any(joined(logic.select(a, (~b,), (b,)) for a, b in zip(row, own, strict=False)))
        eligible = tuple(
            logic.all([at_least(logic, real, column + 1), ~logic.all([own_row, _equals(logic, own[low:], column)])])
            for column in range(step.columns)
        )
        block = self.unit.block(logic, "scan", {"row": row, "eligible": eligible}, "The other real hits in a row.")
        return self.unit.instance(block, self.first | {"index": index, "count": count})

    def digits(self, own: Bits, positions: list[Bits]) -> list[Bits]:
        """Each digit of a row's distances, the highest first."""
        unit, logic = self.unit, self.unit.logic()
        distance = self._measure(logic, *(logic.input(name, self.position_bits) for name in ("own", "other")))
        block = unit.block(logic, "distance", {"distance": distance}, "From a hit to one in a column.")
        logic = unit.logic()
        given = logic.input("own", self.position_bits)
        spread = {f"own{n}": logic.copy(given, n) for n in range(0, len(positions), FANOUT)}
        copies = list(unit.instance(unit.block(logic, "copies", spread, "Shares a load."), {"own": own}).values())
        distances = [
            unit.instance(block, {"own": copies[column // FANOUT], "other": position})["distance"]
            for column, position in enumerate(positions)
        ]
        return [unit.bundle(plane) for plane in zip(*distances, strict=True)][::-1]

    def _pass_blocks(self) -> tuple[Module, Module]:
        def trial_of(logic: Logic) -> tuple[Bits, Bits, Bits]:
            digits, certain, possible = (logic.input(it, self.step.columns) for it in ("digits", "certain", "possible"))
            return on_trial(logic, digits, certain, possible), certain, possible

        logic = self.unit.logic()
        counting = Counting(logic, self.step.k)
        in_row = counting.count(trial_of(logic)[0])
        total = running_sum(logic, _widened(in_row, len(in_row) + self.row_bits), logic.input("first", 1)[0])
        enough = {"enough": (counting.reaches(total, self.step.k),)}
        trial = self.unit.block(logic, "trial", enough, "Whether k hits lie below the next digit.")
        logic = self.unit.logic()
        certain, possible = after_trial(logic, logic.input("enough", 1)[0], *trial_of(logic))
        outputs = {"now_certain": certain, "now_possible": possible}
        return trial, self.unit.block(logic, "verdict", outputs, "The hits that are left after a digit.")

    def up_to_kth(self, planes: list[Bits], eligible: Bits) -> dict[str, Bits]:
        """The `flags` of a row's hits below the k-th distance, then at it, and their `counts` down each column."""
        unit, step, (trial, verdict) = self.unit, self.step, self._pass_blocks()
        state = {"certain": constant(0, step.columns), "possible": eligible}
        for digits in planes:
            enough = unit.instance(trial, self.first | state | {"digits": digits})["enough"]
            inputs = state | {"digits": digits, "enough": unit.at_last_beat(enough, step.rows)}
            state = dict(zip(state, unit.instance(verdict, inputs, held={"enough"}).values(), strict=True))

        logic = unit.logic()
        certain, possible = (logic.input(name, step.columns) for name in state)
        flags, (first,) = certain + ties(logic, certain, possible), logic.input("first", 1)
        counts = joined(running_sum(logic, _widened((flag,), self.row_bits + 1), first) for flag in flags)
        block = unit.block(logic, "tally", {"flags": flags, "counts": counts}, "Counts each column's nearest.")
        return unit.instance(block, self.first | state)

    def _by_group(self, entries: list[Bits]) -> list[Bits]:
        """Padded so that a group's number is its column, and above that whether it holds ties."""
        columns = self.step.columns
        padding = [constant(0, len(entries[0]))] * (2 ** index_bits(columns) - columns)
        return entries[:columns] + padding + entries[columns:] + padding

    def _ranking_block(self) -> Module:
        logic, step = self.unit.logic(), self.step
        counting, width = Counting(logic, step.k), max(index_bits(step.k), 3) + 1
        given = _pieces(logic.input("counts", 2 * step.columns * (self.row_bits + 1)), self.row_bits + 1)
        counts = [counting.add(count, (ZERO,)) for count in self._by_group(given)]
        *before, total = (_widened(count, width) for count in [(), *counting.running(counts)])
        cycle = counter(logic, step.steps, logic.input("first", 1)[0])
        outputs: dict[str, Bits] = {}
        for port in range(step.ports):
            ranks = [number * step.ports + port for number in range(2 ** len(cycle))]
            rank = logic.table(cycle, ranks, width)
            group = last_set(logic, tuple(~less(logic, rank, count) for count in before))
            skipped = choose(logic, group, [count[: self.row_bits] for count in before])
            outputs |= {
                f"group{port}": group,
                f"nth{port}": logic.add(_widened(rank, len(skipped)), inverse(skipped), ~ZERO),
                f"present{port}": (
                    logic.all([less(logic, rank, total), *logic.table(cycle, [it < step.k for it in ranks], 1)]),
                ),
            }
        return self.unit.block(logic, "ranking", outputs, "The column of each rank, and its rank in there.")

    def locate(self, tally: dict[str, Bits]) -> list[_Found]:
        """For each port, a neighbour in each cycle."""
        unit, step = self.unit, self.step
        counts = {"counts": unit.at_last_beat(tally["counts"], step.rows)}
        ranked = unit.instance(self._ranking_block(), self.first | counts, held={"counts"})

        logic = unit.logic()
        rows = [logic.input(f"row{row}", 2 * step.columns) for row in range(step.rows)]
        group, nth = (logic.input(name, len(ranked[f"{name}0"])) for name in ("group", "nth"))
        flags = choose(logic, group, self._by_group(list(zip(*rows, strict=True))))
        index = {"index": _nth_set(logic, flags, nth) + group[:-1]}
        block = unit.block(logic, "place", index, "The hit that has a rank in a column.")

        cycle = max(ready(joined(ranked.values())), ready(tally["flags"]) + step.rows)
        table = {f"row{row}": unit.hold(tally["flags"], cycle, late=row) for row in range(step.rows)}
        return [
            _Found(
                unit.instance(block, table | {name: ranked[f"{name}{port}"] for name in ("group", "nth")})["index"],
                ranked[f"present{port}"],
            )
            for port in range(step.ports)
        ]

    def message_block(self) -> Module:
        logic, step = self.unit.logic(), self.step
        formats = [wire.format for wire in step.near_features]
        row = logic.input("row", self.position_bits + sum(form.width for form in formats))
        values = dict(zip(step.near_features, split(row[self.position_bits :], formats), strict=True))
        own, (present,) = logic.input("own", self.position_bits), logic.input("present", 1)
        values[step.near_distance] = self._measure(logic, own, row[: self.position_bits])
        for part in step.message:
            arguments = [values.get(wire, constant(0, wire.format.width)) for wire in part.inputs]
            values.update(zip(part.outputs, apply_kernel(logic, part.kernel, arguments), strict=True))
        outputs = {
            term_of(total): logic.select(
                present, values[wire], constant(neutral(it.how, wire.format), wire.format.width)
            )
            for it in step.reductions
            for wire, total in zip(it.inputs, it.outputs, strict=True)
        }
        return self.unit.block(logic, "message", outputs, "What one neighbour adds.")

    def reduce(self, messages: list[dict[str, Bits]], any_found: Bits) -> Bits:
        unit, step, totals = self.unit, self.step, []
        for part in step.reductions:
            for wire, total in zip(part.inputs, part.outputs, strict=True):
                shape = (wire.format.as_integer(), total.format.width, step.ports, step.steps)
                block = reduction_block(unit.clocking, part.how, *shape, prefix=f"{unit.name}_")
                terms = {f"lane{port}": message[term_of(total)] for port, message in enumerate(messages)}
                totals.append(unit.instance(block, self.first | terms | {"any_hit": any_found})["total"])
        return unit.at_last_beat(joined(totals), step.steps)


def build_gather(unit: FastUnit, step: Gather, position: Bits, features: Bits, valid: Bits, count: Bits) -> Bits:
    """All outputs, the first lowest. The arguments are the outer module's, with `count` held for the reading."""
    search, beats = _Search(unit, step), step.capacity
    numbered, bank = search.number_hits(valid), unit.outer.toggle()
    index, low = numbered["index"], search.row_bits
    unit.beat = max(unit.beat, ready(index + numbered["columns"] + bank) + beats)
    own, own_bank = unit.take(position), unit.take(bank)

    scan = search.scan(unit.take(index), unit.take(count))
    row = own_bank + scan["row"]
    positions = [
        unit.memory(((enable,), bank + index[:low], position), beats, row, step.rows) for enable in numbered["columns"]
    ]
    found = search.locate(search.up_to_kth(search.digits(own, positions), scan["eligible"]))

    block, messages = search.message_block(), []
    for near in found:
        stored = unit.memory((valid, bank + index, position + features), beats, own_bank + near.place, beats)
        messages.append(unit.instance(block, {"own": own, "row": stored, "present": near.present}))
    return unit.finish(search.reduce(messages, found[0].present), f"A hit's {step.k} nearest, over several cycles.")
