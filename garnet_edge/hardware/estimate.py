"""A design's figures by stage: the instant estimate, or a synthesis tool's results for the same modules."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from garnet_edge.hardware.area import RESOURCES, own_usage
from garnet_edge.hardware.schedule import Schedule
from garnet_edge.hardware.target import Target

PORTS = "ports"

# One source's figures in a report.
Entry = dict[str, Any]
Figures = Mapping[str, float]


class Hierarchy(BaseModel):
    """For each stage, and for what lies around them, the copies of each module in it."""

    stages: dict[str, dict[str, int]]

    @classmethod
    def of(cls, plan: Schedule) -> "Hierarchy":
        stages = {stage.name: module.instances() for stage, module in plan.modules.items()}
        stages[PORTS] = [plan.datapath, *(it for it in plan.datapath.children if it not in plan.modules.values())]
        return cls(stages={name: Counter(it.name for it in modules) for name, modules in stages.items()})

    def totals(self, modules: Mapping[str, Figures]) -> dict[str, Any]:
        """Resources are summed over the copies. `logic_ns` is the longest path."""

        def combine(parts: list[tuple[Figures, int]]) -> dict[str, Any]:
            used = {name: sum(figures.get(name, 0) * copies for figures, copies in parts) for name in parts[0][0]}
            whole = {name: value if name == "bram36" else round(value) for name, value in used.items()}
            if whole.pop("logic_ns", None) is not None and all("logic_ns" in figures for figures, _ in parts):
                whole["logic_ns"] = round(max(figures["logic_ns"] for figures, _ in parts), 3)
            return whole

        stages = {
            stage: combine([(modules[name], copies) for name, copies in content.items()])
            for stage, content in self.stages.items()
        }
        listed = [{"name": name, **figures} for name, figures in stages.items()]
        return {**combine([(figures, 1) for figures in stages.values()]), "stages": listed}


def estimate(plan: Schedule, target: Target) -> dict[str, Any]:
    """The `estimate` entry of a report. A stage's area includes the delay lines that it reads."""
    design, modules = plan.design, {}
    for module in plan.datapath.hierarchy():
        usage = own_usage(module, plan.clocking)
        modules[module.name] = {name: usage[name] for name in RESOURCES} | {"logic_ns": module.logic_ps / 1000}
    totals = Hierarchy.of(plan).totals(modules)
    for stage, figures in zip(design.stages, totals["stages"], strict=False):
        timing = plan.timing[stage]
        figures |= {
            "layers": stage.layers,
            "lanes": stage.lanes,
            "start_cycle": timing.start * design.fold,
            "latency_cycles": (timing.finish - timing.start) * design.fold,
        }
    hit_bits = sum(wire.format.width for wire in design.netlist.input.wires)
    return {
        "source": "estimate",
        "latency_cycles": plan.latency_cycles,
        "interval_cycles": design.interval_cycles,
        "clock_ns": target.clock_ns,
        "lanes": design.lanes,
        "fold": design.fold,
        "input_bits_per_cycle": math.ceil(design.lanes * hit_bits / design.fold),
        **totals,
    }


def shares(usage: Mapping[str, Any], target: Target) -> dict[str, float]:
    """The percentage of the part that each known resource takes; empty if the part's size is unknown."""
    device = target.device
    return {name: 100 * usage[name] / getattr(device, name) for name in RESOURCES if name in usage} if device else {}
