"""Pass or fail: each thing that is asked of a design, beside what was found."""

from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from garnet_edge.config import Budget
from garnet_edge.hardware.estimate import Entry
from garnet_edge.hardware.limits import limited_figures
from garnet_edge.reports.hardware import (
    MAX_LOGIC_FRACTION,
    RESOURCE_LABELS,
    best,
    find_unrouted_timing,
    judges,
    label_of,
    number,
)
from garnet_edge.verify.results import Verification


class Check(BaseModel):
    """`value` is None if the limit cannot be judged. `error` is the statistical error of a cost of quantization."""

    name: str
    limit: float
    value: float | None
    error: float | None = None
    source: str
    passed: bool

    @property
    def cells(self) -> list[str]:
        value = "cannot be judged" if self.value is None else _format_value(self.value)
        error = "" if self.error is None else f" ± {_format_value(self.error)}"
        return [self.name, _format_value(self.limit), value + error, self.source, "pass" if self.passed else "FAIL"]


HEADING = ["Check", "At most", "Found", "By", "Result"]


def _format_value(value: float) -> str:
    return number(round(float(value), 4) + 0.0)


def list_verification_checks(verification: Verification) -> Iterator[Check]:
    for source, proof in (("C simulation", verification.proof), ("RTL simulation", verification.rtl)):
        if proof:  # A lost event fails without a differing bit.
            yield Check(
                name="bits differing",
                limit=0,
                value=proof.bits_differing,
                source=source,
                passed=not proof.first_difference,
            )
    for check in verification.accuracy:
        name = f"{check.setting} of {check.output}" if check.output else check.setting
        yield Check(name=name, **check.model_dump(include=set(Check.model_fields)))


def checks(
    budget: Budget, verification: Verification, hardware: Sequence[Entry], vendor_problems: int
) -> Iterator[Check]:
    def at_most(name: str, limit: float, value: float, source: str) -> Check:
        return Check(name=name, limit=limit, value=value, source=source, passed=value <= limit)

    yield from list_verification_checks(verification)
    for name, entry in judges(hardware):
        if name in budget.limits:
            value, within = limited_figures(entry)[name], name not in budget.exceeded(entry)
            yield Check(name=name, limit=budget.limits[name], value=value, source=label_of(entry), passed=within)
    area = best(hardware, "lut")
    for name in (name for name in RESOURCE_LABELS if name in area["percent_of_part"]):
        yield at_most(
            f"{RESOURCE_LABELS[name]}, % of the part", 100, round(area["percent_of_part"][name], 2), label_of(area)
        )
    if timing := find_unrouted_timing(hardware):
        yield at_most("logic_ns", MAX_LOGIC_FRACTION * hardware[0]["clock_ns"], timing["logic_ns"], label_of(timing))
    for entry in (entry for entry in hardware if entry["source"] == "nextpnr"):
        yield at_most("clock_ns", hardware[0]["clock_ns"], entry["clock_ns"], label_of(entry))
    if vendor_problems or any("design" in entry for entry in hardware):
        yield at_most("misses and unfinished steps", 0, vendor_problems, "AMD's tools")
