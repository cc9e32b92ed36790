"""Runs a program. A register has a column for each hit or each event, so an operation is one vectorized loop.

alkaid's own interpreter takes ten times as long for an operation, and holds Python's lock meanwhile.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import intrinsic

from garnet_edge.emulation.program import Code, Program

compiled = numba.njit(nogil=True, cache=True)
place = np.uint64
# Hits at once, and the columns that a vectorized loop takes in one turn.
COLUMNS, VECTOR = 2048, 16


class State(NamedTuple):
    """`pairs` are a search's registers, and `keys` its latest results, by rank."""

    registers: np.ndarray
    pairs: np.ndarray
    keys: np.ndarray


@intrinsic
def _left_then_right(typing: Any, value: Any, left: Any, right: Any) -> Any:
    """In the value's own width. Numba's shifts widen to 64 bits, which takes over twice as long in a vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ashr(builder.shl(*arguments[:2]), arguments[2])

    return value(value, value, value), generate


@compiled
def _shifted(value: Any, places: int) -> Any:
    return _left_then_right(value, max(places, 0), max(-places, 0))  # type: ignore[call-arg]


@compiled
def _combined(code: int, a: int, b: int, c: int, number: int) -> int:
    if code == Code.ADD:
        return a + b
    if code == Code.SUBTRACT:
        return a - b
    if code == Code.CHOOSE:
        return a if c & 1 else b
    if code == Code.MULTIPLY:
        return a * b
    if code == Code.ADD_PRODUCT:
        return a + b * number
    if code in (Code.MAX, Code.MIN):
        return a if (a > b) == (code == Code.MAX) else b
    if code in (Code.EQUAL, Code.UNEQUAL):
        return int((a == b) == (code == Code.EQUAL))
    return a & b if code == Code.AND else a | b if code == Code.OR else a ^ b


@numba.njit(inline="always")
def _for_columns(code: int, row: Any, registers: np.ndarray, columns: int) -> None:
    result, a, b, c = place(row.result), place(row.a), place(row.b), place(row.c)
    a_shift, b_shift, c_shift, shift = row.a_shift, row.b_shift, row.c_shift, row.shift
    a_constant, b_constant, number, mask, half = row.a_constant, row.b_constant, row.number, row.mask, row.half
    word = registers.dtype.type
    for column in range(place(columns)):
        x, y = _shifted(registers[a, column], a_shift), _shifted(registers[b, column], b_shift)
        chooser = _shifted(registers[c, column], c_shift)
        value = _combined(code, word(x + a_constant), word(y + b_constant), chooser, number)
        registers[result, column] = ((_shifted(word(value), shift) + half) & mask) - half


@compiled
def _operate(rows: np.ndarray, first: int, tables: np.ndarray, registers: np.ndarray, events: int, hits: int) -> int:
    """Runs the rows from `first` that work on each column alone, and gives the number of the next."""
    for number in range(first, len(rows)):
        row = rows[number]
        code, columns = row.code, hits if row.per_hit else events
        # With a constant code, the common operations get loops without a branch.
        if code == Code.ADD:
            _for_columns(Code.ADD.value, row, registers, columns)
        elif code == Code.SUBTRACT:
            _for_columns(Code.SUBTRACT.value, row, registers, columns)
        elif code == Code.CHOOSE:
            _for_columns(Code.CHOOSE.value, row, registers, columns)
        elif code == Code.MULTIPLY:
            _for_columns(Code.MULTIPLY.value, row, registers, columns)
        elif code == Code.ADD_PRODUCT:
            _for_columns(Code.ADD_PRODUCT.value, row, registers, columns)
        elif code == Code.TABLE:
            values, start, last = place(row.a), row.b_constant + row.number, place(len(tables) - 1)
            result, mask, half = place(row.result), row.mask, row.half
            for column in range(columns):  # Columns that nothing reads may lie outside the table.
                entry = tables[min(place(registers[values, column] + start), last)]
                registers[result, column] = ((entry + half) & mask) - half
        elif code < Code.HOLD.value:
            _for_columns(code, row, registers, columns)
        else:
            return number
    return len(rows)


@compiled
def _search(program: Program, rows: np.ndarray, start: int, count: int, state: State) -> None:
    """For one event. A key is a distance and then a hit's number, so that ties go to the lower one."""
    points, pairs, keys = state
    word, absent = keys.dtype.type, np.iinfo(keys.dtype).max
    k, columns = rows[-1].number, -(-count // VECTOR) * VECTOR
    for rank in range(k):
        for hit in range(count + 1):
            keys[rank, start + hit] = absent
    for hit in range(count):
        number: Any = np.int64(0)
        while rows[number].code == Code.HOLD or rows[number].code == Code.LOAD:
            axis, result, own = place(rows[number].a), place(rows[number].result), points[rows[number].a, start + hit]
            if rows[number].code == Code.HOLD:
                for other in range(columns):
                    pairs[result, other] = own
            else:
                for other in range(columns):
                    pairs[result, other] = points[axis, place(start + other)]
            number += 1
        _operate(rows, number, program.tables, pairs, columns, columns)
        distances, ranked = place(rows[-1].a), place(rows[-1].result)
        for other in range(columns):
            key = pairs[distances, other] << program.index_bits | other
            pairs[ranked, other] = key if other < count and other != hit else absent
        last = word(-1)
        for rank in range(min(k, count - 1)):
            least = word(absent)
            for other in range(columns):
                least = min(least, pairs[ranked, other] if pairs[ranked, other] > last else word(absent))
            keys[rank, start + hit] = last = least


@compiled
def _cross_hits(row: Any, starts: np.ndarray, index_bits: int, state: State) -> None:
    registers, _, keys = state
    code, result, a, rank = row.code, place(row.result), place(row.a), row.number
    for event in range(len(starts) - 1):
        start, stop = place(starts[event] - starts[0]), place(starts[event + 1] - starts[0])
        real = stop - place(1)
        if code == Code.HOLD:
            value = registers[a, event]
            for column in range(start, stop):
                registers[result, column] = value
        elif code == Code.SUM_HITS:
            total = 0
            for column in range(start, real):
                total += registers[a, column]
            registers[result, event] = total
        elif code in (Code.MAX_HITS, Code.MIN_HITS):
            sign = 1 if code == Code.MAX_HITS else -1
            most = sign * registers[a, start] if real > start else 0
            for column in range(start, real):
                most = max(most, sign * registers[a, column])
            registers[result, event] = sign * most
        else:
            for column in range(start, stop):
                key = keys[rank, column]
                if key == np.iinfo(keys.dtype).max:
                    registers[result, column] = 0
                elif code == Code.PICK:
                    registers[result, column] = registers[a, start + place(key & ((1 << index_bits) - 1))]
                else:
                    registers[result, column] = 1 if row.b_constant else key >> index_bits


@compiled
def _run_group(program: Program, starts: np.ndarray, inputs: np.ndarray, outputs: np.ndarray, state: State) -> None:
    """`starts` has each event's first column in `inputs` and `outputs`, and the end of the last."""
    rows, registers, offset = program.rows, state.registers, starts[0]
    events, hits = len(starts) - 1, starts[-1] - offset
    number: Any = np.int64(0)  # A literal would have Numba compile all that it calls twice.
    while True:
        whole_vectors = -(-events // VECTOR) * VECTOR, -(-hits // VECTOR) * VECTOR
        number = _operate(rows, number, program.tables, registers, *whole_vectors)
        if number == len(rows):
            return
        row = rows[number]
        if row.code == Code.LOAD and row.per_hit:
            for column in range(hits):
                registers[row.result, column] = inputs[row.number - 1, offset + column]
        elif row.code == Code.LOAD:
            for event in range(events):
                registers[row.result, event] = starts[event + 1] - starts[event] - 1
        elif row.code == Code.STORE:
            for column in range(hits):
                outputs[row.number, offset + column] = registers[row.a, column]
        elif row.code == Code.SEARCH:
            measure = rows[number + 1 : number + 1 + row.number]
            for event in range(events):
                _search(program, measure, starts[event] - offset, starts[event + 1] - starts[event] - 1, state)
            number += row.number
        else:
            _cross_hits(row, starts, program.index_bits, state)
        number += 1


def run(program: Program, starts: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
    """`inputs` and `outputs` have a column for each real hit, and after each event's one for all its padding."""
    room = max(COLUMNS, np.diff(starts).max(initial=0))
    # An odd number of vectors, so that the registers do not all fall on the same lines of the cache.
    width = (room // VECTOR + 2 | 1) * VECTOR
    sizes = program.registers, program.pair_registers, program.neighbours
    state, first = State(*(np.zeros((size, width), program.tables.dtype) for size in sizes)), 0
    while True:
        last = np.searchsorted(starts, starts[first] + room, side="right") - 1
        _run_group(program, starts[first : last + 1], inputs, outputs, state)
        if (first := last) == len(starts) - 1:
            return
