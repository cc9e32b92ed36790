"""What the firmware may take."""

import math
from collections.abc import Mapping
from typing import Any

from pydantic import Field

from garnet_edge.settings import Settings

# Clocks are given to a few digits: 54 cycles of 2.778 ns are meant to be 150 ns.
ROUNDING = 1.0005


def period_of(entry: Mapping[str, Any]) -> float:
    """The clock that the design runs at. A vendor's `clock_ns` is the shortest that it could."""
    return entry.get("target_clock_ns") or entry.get("clock_ns", 0)


def limited_figures(entry: Mapping[str, Any]) -> dict[str, float]:
    """Those of a report's entry, under the names of their limits."""
    times = {f"max_{name}_ns": f"{name}_cycles" for name in ("latency", "interval")}
    figures = {limit: entry[cycles] * period_of(entry) for limit, cycles in times.items() if cycles in entry}
    return figures | ({"max_lut": entry["lut"]} if "lut" in entry else {})


class Limits(Settings):
    max_lut: int | None = Field(None, ge=1)
    max_latency_ns: float | None = Field(None, gt=0)
    max_interval_ns: float | None = Field(None, gt=0)

    @property
    def limits(self) -> dict[str, float]:
        return self.model_dump(include=set(Limits.model_fields), exclude_none=True)

    def exceeded(self, entry: Mapping[str, Any]) -> dict[str, float]:
        """The figures that are past their limits."""
        limits = {name: limit * (1 if name == "max_lut" else ROUNDING) for name, limit in self.limits.items()}
        return {name: value for name, value in limited_figures(entry).items() if value > limits.get(name, value)}

    def nearest(self, entry: Mapping[str, Any]) -> str:
        """The tightest change to these limits that the entry keeps, as a config would have it."""
        wider = self.limits | {name: math.ceil(value) for name, value in self.exceeded(entry).items()}
        listed = ", ".join(f"{name}: {value:.10g}" for name, value in wider.items())
        return f"The nearest budget that it can meet, at {entry['lanes']} lanes, is {{{listed}}}."
