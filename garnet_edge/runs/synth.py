"""Measuring a run's Verilog with open tools, and keeping the result for its report."""

from typing import Any

from pydantic import BaseModel, ValidationError

from garnet_edge.atomic import write_text
from garnet_edge.progress import progress
from garnet_edge.rtl import nextpnr
from garnet_edge.rtl.manifest import project_digest
from garnet_edge.rtl.synthesis import Synthesis
from garnet_edge.rtl.tools import require
from garnet_edge.runs.convert import ensure_firmware
from garnet_edge.runs.folder import SYNTHESIS, RunFolder, locks_run


class Measurements(BaseModel):
    """`subject` is a digest of the Verilog and its target, so that outdated figures never reach a report."""

    subject: str
    hardware: list[dict[str, Any]]


@locks_run(SYNTHESIS)
def synthesize(run: RunFolder, flat: bool = False) -> list[dict[str, Any]]:
    """Yosys, and for an ECP5 nextpnr too. Gives their entries for the report."""
    routes = run.config.hardware.family == "ecp5"
    for program in ("yosys", *(nextpnr.PROGRAMS if routes else ())):
        require(program)
    ensure_firmware(run)
    measured = Measurements(subject=project_digest(run.rtl), hardware=[Synthesis(run.rtl).entry(flat)])
    write_text(run.path / SYNTHESIS, measured.model_dump_json(indent=2) + "\n")
    if routes:
        with progress("Placing and routing"):
            measured.hardware.append(nextpnr.place_and_route(run.rtl))
        write_text(run.path / SYNTHESIS, measured.model_dump_json(indent=2) + "\n")
    return measured.hardware


def current_measurements(run: RunFolder) -> list[dict[str, Any]]:
    try:
        stored = Measurements.model_validate_json((run.path / SYNTHESIS).read_bytes())
    except (OSError, ValidationError):
        return []
    return stored.hardware if stored.subject == project_digest(run.rtl) else []
