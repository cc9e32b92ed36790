"""Drops what no output depends on, as after training has pruned weights."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from alkaid.trace.passes import dead_code_elimin

from garnet_edge.hardware.netlist import Gather, Kernel, Map, Matvec, Opcode, Reduce, Search, Step, Wire


def _picked(values: Sequence[Any], numbers: list[int]) -> Any:
    return tuple(values[number] for number in numbers)


def _narrowed_map(step: Map, kept: list[int]) -> Map:
    """The step with only these of its outputs, and only the inputs that they need."""
    if len(kept) == len(step.outputs):
        return step

    whole = step.kernel.logic
    fields = {name: _picked(getattr(whole, name), kept) for name in ("out_idxs", "out_shifts", "out_negs")}
    logic = dead_code_elimin(whole._replace(**fields))
    read = sorted({operation.data[0] for operation in logic.ops if operation.opcode == Opcode.INPUT}) or [0]
    operations = [it._replace(data=(read.index(it.data[0]),)) if it.opcode == Opcode.INPUT else it for it in logic.ops]
    logic = logic._replace(shape=(len(read), len(kept)), inp_shifts=_picked(whole.inp_shifts, read), ops=operations)
    kernel = Kernel(logic, _picked(step.kernel.inputs, read), _picked(step.kernel.outputs, kept), step.kernel.products)
    return Map(step.layer, kernel, _picked(step.inputs, read), _picked(step.outputs, kept))


def _narrowed(step: Step, needed: set[Wire]) -> Step:
    kept = [number for number, wire in enumerate(step.outputs) if wire in needed]
    match step:
        case Map():
            return _narrowed_map(step, kept)
        case Reduce():
            return replace(step, inputs=_picked(step.inputs, kept), outputs=_picked(step.outputs, kept))
        case Matvec():
            read = np.flatnonzero(step.weights[:, kept].any(axis=1)).tolist()
            inputs, outputs = _picked(step.inputs, read), _picked(step.outputs, kept)
            return replace(step, weights=step.weights[np.ix_(read, kept)], inputs=inputs, outputs=outputs)
        case Search():
            read = [number for number in range(len(step.features)) if any(it[number] in needed for it in step.picked)]
            features, *picked = (_picked(row, read or [0]) for row in (step.features, *step.picked))
            return replace(step, features=features, picked=tuple(picked))
        case Gather():
            inner = set(needed)
            reductions, message = (live_steps(steps, inner) for steps in (step.reductions, step.message))
            read = [number for number, wire in enumerate(step.near_features) if wire in inner] or [0]
            features, near = _picked(step.features, read), _picked(step.near_features, read)
            return replace(step, features=features, near_features=near, message=message, reductions=reductions)


def live_steps(steps: Sequence[Step], needed: set[Wire]) -> tuple[Any, ...]:
    """Adds to `needed` the wires that they read."""
    live: list[Step] = []
    for step in reversed(steps):
        if not needed.isdisjoint(step.outputs):
            live.append(_narrowed(step, needed))
            needed.update(live[-1].inputs)
    return tuple(reversed(live))
