"""The pipelined modules that a stage is built from. Equal ones are built once."""

from collections.abc import Iterable
from functools import cache

from garnet_edge.fixed_point import FixedPoint, index_bits
from garnet_edge.hardware.arithmetic import Number, add, at_least, less, ordered, running_max, running_sum, tree
from garnet_edge.hardware.circuit import Bits, Module, constant, inverse
from garnet_edge.hardware.fabric import Clocking
from garnet_edge.hardware.kernel_logic import apply_kernel
from garnet_edge.hardware.logic import Logic
from garnet_edge.hardware.netlist import Map, Wire, neutral
from garnet_edge.hardware.pipeline import pipeline
from garnet_edge.hardware.stages import Design, Stage
from garnet_edge.options import Reduction


def port_of(wire: Wire) -> str:
    return f"w{wire.number}"


def term_of(total: Wire) -> str:
    """The port on which a lane gives what it adds to a reduction."""
    return f"term{total.number}"


def lane_block(clocking: Clocking, design: Design, stage: Stage, wanted: Iterable[Wire]) -> tuple[Module, list[Wire]]:
    """All of a stage's kernels for one hit, or one event, and the wires that they take."""
    logic = Logic(clocking)
    values: dict[Wire, Bits] = {}
    taken: list[Wire] = []

    def value(wire: Wire) -> Bits:
        if wire not in values:
            values[wire] = logic.input(port_of(wire), wire.format.width)
            taken.append(wire)
        return values[wire]

    for step in stage.body:
        if isinstance(step, Map):
            results = apply_kernel(logic, step.kernel, [value(wire) for wire in step.inputs])
            values.update(zip(step.outputs, results, strict=True))
    outputs = {port_of(wire): values[wire] for wire in wanted if wire in values and wire not in taken}
    for reduction in stage.reductions:
        for wire, total in zip(reduction.inputs, reduction.outputs, strict=True):
            padding = constant(neutral(reduction.how, wire.format), wire.format.width)
            outputs[term_of(total)] = logic.select(value(design.netlist.valid)[0], value(wire), padding)
    comment = f"The kernels of {stage.name}, for one {'hit' if stage.per_hit else 'event'}."
    return pipeline(logic, f"{stage.name}_kernels", outputs, comment), taken


@cache
def reduction_block(
    clocking: Clocking, how: Reduction, term: FixedPoint, width: int, lanes: int, beats: int, prefix: str = ""
) -> Module:
    """`total` is the sum, max or min of the lanes' terms over the beats since `first`."""
    logic = Logic(clocking)
    (first,), (any_hit,) = logic.input("first", 1), logic.input("any_hit", 1)
    terms = [Number(logic.input(f"lane{lane}", term.width), term.signed) for lane in range(lanes)]
    if how == "sum":
        total = tree(lambda a, b: add(logic, a, b), terms).window(0, width)
        total = running_sum(logic, total, first) if beats > 1 else total
    else:

        def ranked(bits: Bits) -> Bits:
            """Larger is better. The same change undoes itself."""
            unsigned = ordered(Number(bits, term.signed))
            return unsigned if how == "max" else inverse(unsigned)

        best = tree(lambda a, b: logic.select(less(logic, a, b), b, a), [ranked(x.bits) for x in terms])
        # An empty event's first beat brings the zero that it must give.
        best = logic.select(logic.all([first, ~any_hit]), ranked(constant(0, width)), best)
        total = ranked(running_max(logic, best, first) if beats > 1 else best)
    name = f"{prefix}{how}_{'s' if term.signed else 'u'}{term.width}"
    return pipeline(logic, name, {"total": total}, f"The {how} of {lanes} lanes over {beats} beats.")


def counting_block(clocking: Clocking, design: Design) -> Module:
    """Limits the count to the capacity, and tells each lane of each beat whether it holds a real hit."""
    logic, capacity, lanes = Logic(clocking), design.netlist.capacity, design.lanes
    (first,), given = logic.input("first", 1), logic.input("given", design.netlist.count.format.width)
    excess = at_least(logic, Number(given, False), capacity + 1)
    count = logic.select(excess, constant(capacity, len(given)), given)
    # Wide enough to stay negative for a whole event more, while a neighbour search reads what it has stored.
    width = index_bits(2 * design.beats * lanes) + 1
    steps = logic.select(first, Number(count, False).window(0, width), constant(-lanes, width))
    remaining = Number(running_sum(logic, steps, first), True)
    valid = tuple(at_least(logic, remaining, lane + 1) for lane in range(lanes))
    outputs = {"count": count, "excess": (excess,), "valid": valid}
    return pipeline(logic, "counting", outputs, "Which lanes hold real hits.")


def saturation_block(clocking: Clocking, lanes: int) -> Module:
    """Only the sender knows whether an input was cut off: a narrow one reaches the ends of its range all the time."""
    logic = Logic(clocking)
    (first,), (excess,) = logic.input("first", 1), logic.input("excess", 1)
    marked = zip(logic.input("valid", lanes), logic.input("marked", lanes), strict=True)
    flag = running_max(logic, (logic.any([logic.all(pair) for pair in ((first, excess), *marked)]),), first)
    return pipeline(logic, "saturation", {"flag": flag}, "Whether a real hit is marked, or the count is too large.")
