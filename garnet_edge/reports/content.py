"""What `report.json` holds."""

from collections.abc import Iterable, Iterator
from typing import Self

from pydantic import BaseModel

from garnet_edge.config import Config
from garnet_edge.hardware.area import RESOURCES
from garnet_edge.hls.manifest import Manifest
from garnet_edge.physics.figures import Figures
from garnet_edge.physics.robustness import Robustness
from garnet_edge.physics.study import Study
from garnet_edge.reports.checks import Check, checks
from garnet_edge.reports.hardware import Entry, list_warnings, shortfalls, with_shares
from garnet_edge.vendor.findings import Findings
from garnet_edge.verify.results import Proof, RtlProof, Verification

FIGURE_LABELS = {
    "auc": "AUC",
    "response_rms": "response RMS",
    "response_mean": "mean response",
    "error_rms": "RMS error",
    "error_mean": "mean error",
}


class Part(BaseModel):
    """`available` is empty for a part whose size is unknown."""

    name: str
    available: dict[str, int]


class Report(BaseModel):
    format_version: int = 1
    passed: bool
    checks: list[Check]
    data: str
    showers: int | None
    signal: int
    physics: dict[str, Figures]
    trigger: Study
    robustness: Robustness
    over_budget: list[str]
    verification: Proof
    rtl_verification: RtlProof | None
    differences: list[str]
    part: Part
    lanes: int
    capacity: int
    input_formats: list[str]
    hardware: list[Entry]
    shortfalls: list[str]
    warnings: list[str] = []
    vendor_messages: list[str]

    @classmethod
    def of(
        cls,
        manifest: Manifest,
        verification: Verification,
        synthesized: list[Entry],
        vendor: Findings,
        config: Config,
        study: Study,
        robustness: Robustness,
    ) -> Self:
        target, device = manifest.target, manifest.target.device
        available = {name: getattr(device, name) for name in RESOURCES} if device else {}
        hardware = with_shares(
            [manifest.estimate, *_simulated(verification.rtl, target.clock_ns), *synthesized, *vendor.hardware], target
        )
        checked = list(checks(config.budget, verification, hardware, len(vendor.problems)))
        return cls(
            passed=all(check.passed for check in checked),
            checks=checked,
            data=verification.data,
            showers=verification.showers,
            signal=config.trigger.signal,
            physics=verification.physics,
            trigger=study,
            robustness=robustness,
            over_budget=verification.over_budget,
            verification=verification.proof,
            rtl_verification=verification.rtl,
            differences=verification.differences,
            part=Part(name=target.full_part, available=available),
            lanes=manifest.estimate["lanes"],
            capacity=manifest.capacity,
            input_formats=[str(form) for form in next(iter(manifest.taps.values())).formats],
            hardware=hardware,
            shortfalls=[*shortfalls(hardware, config.budget), *vendor.problems],
            warnings=[*list_untrained_outputs(verification.physics["float"]), *list_warnings(hardware)],
            vendor_messages=vendor.messages,
        )


def list_untrained_outputs(float_figures: Figures) -> Iterator[str]:
    """Yield a warning for each output of the float model that is no better than a constant prediction."""
    for name, metrics in float_figures.items():
        response_rms, auc = (metrics[key].value if key in metrics else None for key in ("response_rms", "auc"))
        # Predicting zero gives a response RMS of 1.
        if (response_rms is not None and response_rms >= 1) or (auc is not None and auc <= 0.5):
            yield (
                f"The float model has not learned output '{name}': a constant prediction does as well. "
                "Train on more events or for more epochs."
            )


def _simulated(proof: RtlProof | None, clock_ns: float) -> list[Entry]:
    if proof is None or proof.latency_cycles is None:
        return []
    cycles = proof.model_dump(include={"tool", "latency_cycles", "interval_cycles"})
    return [{"source": "rtl-simulation", **cycles, "clock_ns": clock_ns}]


def physics_rows(columns: Iterable[Figures]) -> list[list[str]]:
    """A row for each figure: its label, then its value and error in each column."""
    first, *_ = columns = list(columns)
    return [
        [
            f"{name} {FIGURE_LABELS.get(figure, figure.replace('_', ' '))}",
            *(str(it[name][figure]) for it in columns),
        ]
        for name, output in first.items()
        for figure in output
    ]
