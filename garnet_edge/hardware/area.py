"""Counts a module's resources from its cells, with no synthesis tool."""

import math
from collections import defaultdict
from typing import Literal

from garnet_edge.fixed_point import index_bits
from garnet_edge.hardware.circuit import MULTIPLIER_CYCLES, Cell, DelayLine, Kind, Module
from garnet_edge.hardware.fabric import DEEPEST_DISTRIBUTED_MEMORY, SHORTEST_SHIFT_REGISTER, Clocking
from garnet_edge.hardware.mapping import lut_terms

RESOURCES = ("lut", "ff", "dsp", "bram36")
SHIFT_REGISTER_BITS = 32
RING_BLOCK = 512
BLOCK_MEMORY_SHAPES = ((512, 36), (1024, 18), (2048, 9), (4096, 4))

Usage = defaultdict[str, float]
DelayStyle = Literal["registers", "shift_register", "ring"]


def delay_style(clocking: Clocking, cycles: int, width: int) -> DelayStyle:
    fewest_cycles, fewest_bits = clocking.fabric.smallest_ring
    if cycles >= fewest_cycles and cycles * width >= fewest_bits:
        return "ring"
    return "shift_register" if clocking.has_shift_registers and cycles >= SHORTEST_SHIFT_REGISTER else "registers"


def ring_depth(cycles: int) -> int:
    """A power of two needs no logic to wrap round, but could leave half of many blocks empty."""
    return min(2 ** index_bits(cycles), math.ceil(cycles / RING_BLOCK) * RING_BLOCK)


def _add_memory(usage: Usage, clocking: Clocking, depth: int, width: int) -> None:
    if depth > DEEPEST_DISTRIBUTED_MEMORY:
        usage["bram36"] += min(math.ceil(depth / d) * math.ceil(width / w) for d, w in BLOCK_MEMORY_SHAPES) / 2
        return
    words, bits, luts = clocking.fabric.memory_unit
    if depth <= words // 2 and clocking.fabric.lut_inputs == 6:  # Such a LUT is also two memories of half the depth.
        bits *= 2
    banks = math.ceil(depth / words)
    usage["lut"] += banks * math.ceil(width / bits) * luts + width * math.ceil(
        (banks - 1) * 2 / clocking.fabric.lut_inputs
    )
    usage["ff"] += width


def _add_delay(usage: Usage, clocking: Clocking, line: DelayLine) -> None:
    width, cycles = len(line.places), line.end - line.start
    style = delay_style(clocking, cycles, width)
    usage["ff"] += width * (cycles if style == "registers" else 1)
    if style == "shift_register":
        usage["lut"] += width * math.ceil((cycles - 1) / SHIFT_REGISTER_BITS)
    elif style == "ring":
        _add_memory(usage, clocking, ring_depth(cycles), width)
        usage["lut"] += 2 * cycles.bit_length()
        usage["ff"] += 2 * cycles.bit_length()


def _add_cell(usage: Usage, clocking: Clocking, cell: Cell) -> None:
    if cell.kind in (Kind.REGISTER, Kind.HOLD):
        usage["ff"] += cell.outputs[0].width
    elif cell.kind is Kind.MULTIPLY:
        usage["dsp"] += 1
        usage["ff"] += MULTIPLIER_CYCLES * cell.outputs[0].width
    elif cell.kind is Kind.MEMORY:
        _add_memory(usage, clocking, cell.detail or 2 ** len(cell.inputs[1]), cell.outputs[0].width)


def own_usage(module: Module, clocking: Clocking) -> Usage:
    """Without the modules that it instantiates."""
    usage: Usage = defaultdict(float)
    usage["lut"] = sum(
        clocking.fabric.lut_costs.get(kind, 0) * bits for kind, bits in lut_terms(module, clocking.fabric).items()
    )
    for line in module.delay_lines:
        _add_delay(usage, clocking, line)
    for cell in module.cells:
        _add_cell(usage, clocking, cell)
    return usage
