"""`search.json`: every trial's design, and what became of it."""

import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from garnet_edge.metadata import read_metadata
from garnet_edge.physics.figures import Figures

FORMAT_VERSION = 1
RECORD, PLOT, TABLES = "search.json", "front.svg", "search.md"


class Outcome(BaseModel):
    """`excess` is by what share the worst figure passes its limit. `area` is LUT % plus DSP %, or else LUTs."""

    state: Literal["fits", "over budget", "dropped", "failed"]
    reason: str = ""
    excess: float = 0.0
    estimate: dict[str, Any] = {}
    area: float | None = None
    validation_loss: float | None = None
    # Of the quantized model, on the test events, which steer nothing.
    physics: Figures = {}

    @property
    def objectives(self) -> tuple[float, float, float] | None:
        """All are better when lower."""
        if self.validation_loss is None or self.area is None:
            return None
        return self.validation_loss, self.estimate["latency_cycles"] * self.estimate["clock_ns"], self.area


class Trial(BaseModel):
    number: int
    design: dict[str, Any]
    outcome: Outcome | None = None

    @property
    def folder(self) -> str:
        return f"trial-{self.number:03}"


class Record(BaseModel):
    """`origin` is a digest of the config and the data, by which a rerun knows that it may go on.

    `config` and `digests` are as in a run's record. Release 0.1.0 stored neither.
    """

    model_config = ConfigDict(extra="forbid")

    format_version: int = FORMAT_VERSION
    origin: str
    trials: list[Trial] = []
    config: dict[str, Any] | None = None
    digests: dict[str, str] = {}

    def front(self) -> list[Trial]:
        """Those that fit, and that no other beats in one respect while matching them in the rest."""
        points = [
            (it, it.outcome.objectives)
            for it in self.trials
            if it.outcome and it.outcome.state == "fits" and it.outcome.objectives
        ]
        return [
            trial
            for trial, own in sorted(points, key=lambda point: point[1])
            if not any(other != own and all(a <= b for a, b in zip(other, own, strict=True)) for _, other in points)
        ]


def read_search_record(directory: Path) -> Record | None:
    """The state of the search in `directory`, or None if it has no `search.json` that garnet-edge wrote."""
    record = read_metadata(directory / RECORD, Record, FORMAT_VERSION)
    is_complete = record and {"format_version", "trials"} <= record.model_fields_set
    return record if record and is_complete and re.fullmatch("[0-9a-f]{64}", record.origin) else None
