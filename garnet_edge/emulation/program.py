"""Writes a netlist as one program for the interpreter."""

from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from garnet_edge.fixed_point import FixedPoint, index_bits
from garnet_edge.hardware.instructions import Instruction, Operand, Shifted, listing_of
from garnet_edge.hardware.netlist import Gather, Kernel, Map, Matvec, Netlist, Reduce, Search, Step, Wire, Wires


class Code(IntEnum):
    """Up to `ADD_PRODUCT`, an operation on each column of its registers. The others cross columns."""

    ADD, SUBTRACT, MULTIPLY, AND, OR, XOR, EQUAL, UNEQUAL, MAX, MIN, CHOOSE, TABLE, ADD_PRODUCT = range(13)
    HOLD, SUM_HITS, MAX_HITS, MIN_HITS, LOAD, STORE, SEARCH, NEIGHBOUR, PICK = range(13, 22)


CODES = dict(zip(("+", "-", "*", "&", "|", "^", "==", "!=", "max", "min", "choose", "table"), Code, strict=False))
CODES |= {"copy": Code.ADD, "sum": Code.ADD}
OVER_HITS = {"sum": Code.SUM_HITS, "max": Code.MAX_HITS, "min": Code.MIN_HITS}
ZERO = 0

# A row of a program. a and b are shifted, and have a constant added; the result is shifted, and wrapped to `mask`.
FIELDS = ("code", "per_hit", "result", "a", "b", "c", "a_shift", "b_shift", "c_shift", "a_constant", "b_constant")
ROW = np.dtype([(name, np.int64) for name in (*FIELDS, "number", "shift", "mask", "half")])
REGISTERS, SHIFTS = ("result", "a", "b", "c"), ("a_shift", "b_shift", "c_shift", "shift")


class Program(NamedTuple):
    """A `SEARCH` is followed by the `number` rows that give a distance, which have registers of their own.

    All values are of the `tables`' type: 32 bits where that is enough, since twice as many then fit a vector.
    """

    rows: np.ndarray
    tables: np.ndarray
    registers: int
    pair_registers: int
    neighbours: int
    index_bits: int


class _Writer:
    """Every result has a register of its own until `finish`."""

    def __init__(self, netlist: Netlist, wanted: Wires) -> None:
        self.rows: list[tuple[int, ...]] = []
        self.tables: list[int] = []
        self.in_search: list[int] = []
        self.capacity, self.neighbours = netlist.capacity, 1
        self.listing_of = cache(listing_of)
        wires = (netlist.count, *netlist.input.wires, *(wire for step in netlist.steps for wire in step.outputs))
        self.widest = max(wire.format.width for wire in wires)
        self.registers: dict[Wire, int] = {}
        for number, wire in enumerate((netlist.count, netlist.valid, *netlist.input.wires)):
            self.registers[wire] = self.emit(Code.LOAD, wire.per_hit, number=number)
        for step in netlist.steps:
            self.registers.update(zip(step.outputs, self.step(step), strict=True))
        self.stored = [wire for wire in dict.fromkeys(wanted) if wire in self.registers]
        for number, wire in enumerate(self.stored):
            self.emit(Code.STORE, True, *self.read((wire,), True), number=number)

    def emit(
        self,
        code: Code,
        per_hit: bool,
        *operands: Operand,
        number: int = 0,
        shift: int = 0,
        wrap: tuple[int, int] = (-1, 0),
    ) -> int:
        a, b, c = (*operands, 0, 0, 0)[:3]
        sources = [it if isinstance(it, Shifted) else Shifted(ZERO) for it in (a, b, c)]
        constants = [0 if isinstance(it, Shifted) else it for it in (a, b)]
        shifts = [it.places for it in sources]
        result = len(self.rows) + 1
        self.rows.append(
            (code, per_hit, result, *(it.source for it in sources), *shifts, *constants, number, shift, *wrap)
        )
        return result

    def read(self, wires: Wires, per_hit: bool) -> list[Shifted]:
        held = (
            self.emit(Code.HOLD, True, Shifted(self.registers[it])) if per_hit > it.per_hit else self.registers[it]
            for it in wires
        )
        return [Shifted(register) for register in held]

    def kernel(self, kernel: Kernel, inputs: Sequence[Shifted], per_hit: bool) -> list[int]:
        listing, values = self.listing_of(kernel), list[int]()
        starts = np.cumsum([len(self.tables), *map(len, listing.tables)]).tolist()
        self.tables += [entry for table in listing.tables for entry in table]

        def source_of(operand: Shifted) -> int:
            return values[operand.source] if operand.source >= 0 else inputs[~operand.source].source

        def format_of(operand: Shifted) -> FixedPoint:
            return listing.values[operand.source].format if operand.source >= 0 else kernel.inputs[~operand.source]

        def write(instruction: Instruction) -> int:
            operation, given, places, form = instruction
            operands = [it._replace(source=source_of(it)) if isinstance(it, Shifted) else it for it in given]
            first = given[0]
            if operation == "copy" and isinstance(first, Shifted) and not first.places and form == format_of(first):
                return source_of(first)  # A kernel's ports mostly pass a value on as it is.
            widths = [
                format_of(it).width + max(it.places, 0) if isinstance(it, Shifted) else it.bit_length() for it in given
            ]
            self.widest = max(self.widest, form.width, sum(widths) if operation == "*" else max(widths) + 1)
            start = starts[given[2]] if operation == "table" else 0
            wrap = 2**form.width - 1, form.signed * 2**form.width // 2
            return self.emit(CODES[operation], per_hit, *operands, number=start, shift=places, wrap=wrap)

        for instruction in listing.values:
            values.append(write(instruction))
        return [write(instruction) for instruction in listing.results]

    def step(self, step: Step) -> list[int]:
        per_hit = any(wire.per_hit for wire in step.inputs)
        match step:
            case Map():
                return self.kernel(step.kernel, self.read(step.inputs, per_hit), per_hit)
            case Matvec():
                inputs, sums = self.read(step.inputs, per_hit), []
                for column in step.weights.T.tolist():
                    sums.append(ZERO)
                    for value, weight in zip(inputs, column, strict=True):
                        if weight:
                            sums[-1] = self.emit(Code.ADD_PRODUCT, per_hit, Shifted(sums[-1]), value, number=weight)
                return sums
            case Reduce():
                return [self.emit(OVER_HITS[step.how], False, value) for value in self.read(step.inputs, True)]
            case Search():
                features = self.search(step)
                distances, present, picked = zip(
                    *(self.neighbour(rank, features) for rank in range(step.k)), strict=True
                )
                return [value.source for value in (*distances, *present, *(value for row in picked for value in row))]
        return self.gather(step)

    def search(self, step: Search | Gather) -> list[Shifted]:
        """Ranks the neighbours, and gives the features to pick from."""
        axes = self.read(step.coordinates, True)
        first, self.neighbours = self.emit(Code.SEARCH, True), max(self.neighbours, step.k)
        self.widest = max(self.widest, step.distance.outputs[0].width + index_bits(self.capacity) + 1)
        # Among these rows, `HOLD` shows a hit's own value to all pairs, and `LOAD` takes the other hits'.
        pair = [Shifted(self.emit(code, True, axis)) for code in (Code.HOLD, Code.LOAD) for axis in axes]
        self.emit(Code.STORE, True, Shifted(self.kernel(step.distance, pair, True)[0]), number=step.k)
        self.rows[first - 1] = (*self.rows[first - 1][: len(FIELDS)], len(self.rows) - first, 0, -1, 0)
        self.in_search += range(first, len(self.rows))
        return self.read(step.features, True)

    def neighbour(self, rank: int, features: list[Shifted]) -> tuple[Shifted, Shifted, list[Shifted]]:
        """Its distance, whether it exists, and its features."""
        distance, present = (Shifted(self.emit(Code.NEIGHBOUR, True, 0, flag, number=rank)) for flag in (0, 1))
        return distance, present, [Shifted(self.emit(Code.PICK, True, value, number=rank)) for value in features]

    def gather(self, step: Gather) -> list[int]:
        features, totals = self.search(step), list[Shifted]()
        terms = [(part.how, wire) for part in step.reductions for wire in part.inputs]
        for rank in range(step.k):
            distance, present, picked = self.neighbour(rank, features)
            near = {step.near_distance: distance, **dict(zip(step.near_features, picked, strict=True))}
            for part in step.message:  # A constant kernel takes the count, and does not read it.
                results = self.kernel(part.kernel, [near.get(wire, Shifted(ZERO)) for wire in part.inputs], True)
                near.update(zip(part.outputs, map(Shifted, results), strict=True))
            before = totals or [Shifted(ZERO)] * len(terms)
            joined = [
                Shifted(self.emit(CODES[how], True, total, near[wire])) if rank else near[wire]
                for (how, wire), total in zip(terms, before, strict=True)
            ]
            totals = [
                Shifted(self.emit(Code.CHOOSE, True, *pair, present)) for pair in zip(joined, before, strict=True)
            ]
        return [total.source for total in totals]

    def finish(self) -> Program:
        """Reuses each register after its last reader, so that they stay in the processor's cache."""
        rows = np.array(self.rows, np.int64).view(ROW)[:, 0]
        used = np.column_stack([rows[name] for name in REGISTERS])
        last_use = np.zeros(len(rows) + 1, int)
        np.maximum.at(last_use, used, np.arange(len(rows))[:, None])
        last_use[ZERO] = len(rows)
        in_search = set(self.in_search)
        # By whether they are a search's. Register 0 holds zero in both.
        free: tuple[list[int], list[int]] = [], []
        counts, places, ends = [1, 1], [ZERO] * len(last_use), last_use.tolist()
        for number, registers in enumerate(used.tolist()):
            kind = number in in_search
            places[number + 1] = free[kind].pop() if free[kind] else counts[kind]
            counts[kind] = max(counts[kind], places[number + 1] + 1)
            for register in dict.fromkeys(registers):
                if ends[register] == number:
                    free[register - 1 in in_search].append(places[register])
        for name in REGISTERS:
            rows[name] = np.array(places)[rows[name]]
        word = np.iinfo(np.int32 if self.widest < 32 else np.int64)
        for name in SHIFTS:
            rows[name] = np.clip(rows[name], 1 - word.bits, word.bits - 1)
        tables = np.array(self.tables, np.int64).astype(word.dtype)
        return Program(rows, tables, counts[0], counts[1], self.neighbours, index_bits(self.capacity))


def program_of(netlist: Netlist, wanted: Wires) -> tuple[Program, list[Wire]]:
    """With those of the `wanted` wires that the netlist computes, in the order in which the program stores them."""
    writer = _Writer(netlist, wanted)
    return writer.finish(), writer.stored
