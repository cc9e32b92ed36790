"""`design.json`: what simulation and the report need to know of a project, without converting it again."""

import math
from typing import Any, Self

from pydantic import BaseModel

from garnet_edge.codegen import ProjectManifest
from garnet_edge.fixed_point import FixedPoint
from garnet_edge.hardware.netlist import Netlist, Wire
from garnet_edge.hardware.target import Target


class Probe(BaseModel):
    """Where simulation records a wire among an event's taps, in units of its lowest bit."""

    offset: int
    per_hit: bool


class Tap(BaseModel):
    """A layer's values. None stands for one that no output depends on, which the firmware leaves out."""

    per_hit: bool
    formats: list[FixedPoint]
    probes: list[Probe | None]


class Manifest(ProjectManifest):
    capacity: int
    features: int
    input_dtype: str
    output_shapes: dict[str, tuple[int, ...]]
    output_formats: dict[str, list[FixedPoint]]
    taps: dict[str, Tap]
    taps_per_event: int
    estimate: dict[str, Any]
    # The defaults are those of projects that were written before these fields existed.
    namespace: str = "garnet_edge"
    has_saturation_flags: bool = False

    @classmethod
    def of(cls, netlist: Netlist, project_name: str, namespace: str, target: Target, estimate: dict[str, Any]) -> Self:
        placed = probes(netlist)
        return cls(
            project_name=project_name,
            namespace=namespace,
            has_saturation_flags=True,
            target=target,
            capacity=netlist.capacity,
            features=len(netlist.input.wires),
            input_dtype=netlist.scaling.dtype,
            output_shapes={
                port.name: (netlist.capacity, len(port.wires)) if port.per_hit else (len(port.wires),)
                for port in netlist.outputs
            },
            output_formats={port.name: [wire.format for wire in port.wires] for port in netlist.outputs},
            taps={
                tap.name: Tap(
                    per_hit=tap.per_hit,
                    formats=[wire.format for wire in tap.wires],
                    probes=[placed.get(wire) for wire in tap.wires],
                )
                for tap in netlist.taps
            },
            taps_per_event=sum(netlist.capacity if wire.per_hit else 1 for wire in placed),
            estimate=estimate,
        )

    @property
    def output_sizes(self) -> list[int]:
        return [math.prod(shape) for shape in self.output_shapes.values()]


def probes(netlist: Netlist) -> dict[Wire, Probe]:
    computed = {*netlist.input.wires, *(wire for step in netlist.steps for wire in step.outputs)}
    placed, offset = {}, 0
    for wire in dict.fromkeys(wire for tap in netlist.taps for wire in tap.wires if wire in computed):
        placed[wire] = Probe(offset=offset, per_hit=wire.per_hit)
        offset += netlist.capacity if wire.per_hit else 1
    return placed
