"""A folded dense map as logic: each output accumulates a few products in every cycle."""

from collections.abc import Sequence

from garnet_edge.fixed_point import FixedPoint
from garnet_edge.hardware.arithmetic import Number, add, choose, counter, multiply, running_sum, tree
from garnet_edge.hardware.circuit import Bits, Module, joined
from garnet_edge.hardware.fast_unit import FastUnit
from garnet_edge.hardware.netlist import Matvec

# Folding trades LUTs for DSP blocks, so only the narrowest products stay in LUTs.
NARROWEST_DSP_OPERAND = 5


def _block(unit: FastUnit, step: Matvec) -> Module:
    logic, memory, form = unit.logic(), step.memory, step.operand
    (first,) = logic.input("first", 1)
    values = [
        Number(logic.input(f"x{number}", wire.format.width), wire.format.signed).window(0, form.width)
        for number, wire in enumerate(step.inputs)
    ]
    address = counter(logic, step.steps, first)
    operands = [
        Number(choose(logic, logic.copy(address, group), values[group :: step.groups]), form.signed)
        for group in range(step.groups)
    ]
    outputs = {}
    for number, wire in enumerate(step.outputs):
        own_address, products = logic.copy(address, step.groups + number), []
        for operand, weights in zip(operands, memory[..., number].T.tolist(), strict=True):
            if any(weights):
                held = FixedPoint.covering(min(*weights, 0), max(*weights, 0), min(it & -it for it in weights if it))
                entries = [weight >> -held.fraction for weight in weights] + [0] * (2 ** len(address) - len(weights))
                weight = Number(logic.table(own_address, entries, held.width), held.signed, -held.fraction)
                products.append(multiply(logic, weight, operand, NARROWEST_DSP_OPERAND))
        total = tree(lambda a, b: add(logic, a, b), products).window(0, wire.format.width)
        outputs[f"y{number}"] = running_sum(logic, total, first)
    return unit.block(logic, "sums", outputs, f"{step.products} multipliers, each for {step.steps} weights in turn.")


def build_matvec(unit: FastUnit, step: Matvec, inputs: Sequence[Bits]) -> Bits:
    """All outputs, the first lowest."""
    ports = {f"x{number}": unit.take(bits) for number, bits in enumerate(inputs)}
    sums = unit.instance(_block(unit, step), ports | {"first": unit.start.bits})
    return unit.finish(unit.at_last_beat(joined(sums.values()), step.steps), "A dense map over several cycles.")
