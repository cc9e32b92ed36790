"""Collects traced arithmetic into kernels, and keeps the wires between them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from alkaid.trace import FVArray, trace
from alkaid.trace.passes import common_subexpr_elimin, dead_code_elimin
from alkaid.trace.tracer import gather_variables

from garnet_edge.errors import WidthError
from garnet_edge.fixed_point import FLOAT32_BITS, FLOAT64_BITS, FixedPoint
from garnet_edge.hardware.netlist import Kernel, Map, Opcode, Step, Wire, Wires
from garnet_edge.lowering import scalars
from garnet_edge.lowering.scalars import Variable


def require_bits(span: float, available: int, advice: str) -> None:
    """`span` is a value's largest magnitude in units of its lowest bit."""
    if span > 2.0**available:
        needed = (int(span) - 1).bit_length()
        raise WidthError(f"its arithmetic needs {needed} bits, and Keras computes it in {available}. {advice}")


def _trace_kernel(inputs: Sequence[Variable], outputs: Sequence[Variable], weights: int) -> Kernel:
    for value in gather_variables(inputs, outputs):
        if not scalars.is_constant(value):
            require_bits(scalars.peak(value) / value.step, FLOAT64_BITS, "Use fewer bits.")
        # alkaid finds a constant's lowest bit in float32.
        if float(np.float32(value._affine.bias)) != value._affine.bias:
            raise WidthError(f"a constant in it needs more than {FLOAT32_BITS} bits. Use fewer bits.")
    # Not alkaid's whole optimizer: in 0.8.2 its `canonicalize_msb_wraps` picks the wrong bit of a shifted value.
    logic = trace(scalars.array(inputs), scalars.array(outputs), optimize=False)
    logic = dead_code_elimin(common_subexpr_elimin(logic))
    return Kernel(
        logic,
        tuple(scalars.format_of(value) for value in inputs),
        tuple(FixedPoint.covering(*interval) for interval in logic.out_qint),
        weights + sum(operation.opcode == Opcode.MULTIPLY for operation in logic.ops),
    )


def kernel_of(function: Callable[[FVArray], Sequence[Variable]], inputs: Sequence[FixedPoint]) -> Kernel:
    variables = [scalars.variable(form) for form in inputs]
    return _trace_kernel(variables, function(scalars.array(variables)), 0)


class Recorder:
    """A wire's variable is a leaf of alkaid's graph. `settle` makes a kernel of all that lies above the leaves."""

    def __init__(self, capacity: int) -> None:
        self.layer = ""
        self.steps: list[Step] = []
        self.pending_weights = 0
        self._variables: dict[Wire, Variable] = {}
        self._wires: dict[Any, Wire] = {}
        self.count = self.new_wire(FixedPoint(False, capacity.bit_length(), 0), per_hit=False)
        self.valid = self.new_wire(FixedPoint(False, 1, 0), per_hit=True)

    def new_wire(self, form: FixedPoint, per_hit: bool) -> Wire:
        wire = Wire(len(self._variables), form, per_hit)
        self._bind(wire, scalars.variable(form))
        return wire

    def _bind(self, wire: Wire, value: Variable) -> None:
        self._variables[wire] = value
        self._wires[value.id] = wire

    def variable(self, wire: Wire) -> Variable:
        return self._variables[wire]

    def values(self, wires: Sequence[Wire]) -> FVArray:
        return scalars.array([self._variables[wire] for wire in wires])

    def wire_of(self, value: Variable) -> Wire | None:
        wire = self._wires.get(value.id)
        # alkaid gives a shifted or negated variable the id of its source.
        return wire if wire is not None and self._variables[wire].qint == value.qint else None

    def wires(self, values: FVArray) -> Wires:
        """The wires that carry `values`, flattened. Those that have none yet become one new kernel's outputs."""
        flat = list(np.asarray(values).ravel())
        known = [self.wire_of(value) for value in flat]
        missing = [value for value, wire in zip(flat, known, strict=True) if wire is None]
        fresh = iter(self._record(missing) if missing else ())
        return tuple(wire or next(fresh) for wire in known)

    def settle(self, values: FVArray) -> FVArray:
        """The same values, computed here and now instead of in each kernel that uses them."""
        return self.values(self.wires(values)).reshape(values.shape)

    def _record(self, results: list[Variable]) -> Wires:
        leaves = {self._wires[value.id] for value in gather_variables([], results) if value.opr == "new"}
        # A kernel of constants still needs an input, and the count is everywhere.
        inputs = tuple(sorted(leaves, key=lambda wire: wire.number)) or (self.count,)
        kernel = _trace_kernel([self._variables[wire] for wire in inputs], results, self.pending_weights)
        self.pending_weights = 0
        per_hit = any(wire.per_hit for wire in inputs)
        outputs = tuple(self.new_wire(form, per_hit) for form in kernel.outputs)
        for wire, interval in zip(outputs, kernel.logic.out_qint, strict=True):
            if interval.min == interval.max:  # Later kernels fold it in, and never read the wire.
                self._bind(wire, scalars.constant(interval.min))
        self.steps.append(Map(self.layer, kernel, inputs, outputs))
        return outputs
