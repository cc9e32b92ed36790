"""Writing a run's firmware."""

from typing import TYPE_CHECKING

import numpy as np

from garnet_edge.atomic import write_text
from garnet_edge.codegen import MANIFEST, SOURCE_STAMP
from garnet_edge.errors import RunError
from garnet_edge.hls.manifest import Manifest
from garnet_edge.progress import progress
from garnet_edge.rtl.manifest import RtlManifest
from garnet_edge.runs.estimate import estimate_of, firmware_recipe
from garnet_edge.runs.folder import HLS, RESULTS, RTL, RunFolder, locks_run

if TYPE_CHECKING:
    from garnet_edge.conversion.firmware import Firmware

TESTBENCH_EVENTS, TESTBENCH_HITS = 32, 8192


def _build_firmware(run: RunFolder) -> "Firmware":
    run.require_models()
    events = run.events().take(slice(min(TESTBENCH_EVENTS, TESTBENCH_HITS // run.config.model.capacity)))
    with progress("Converting"):
        from garnet_edge.budget.lanes import target_of
        from garnet_edge.conversion.convert import build_hls_model
        from garnet_edge.hls.project import testbench_rows
        from garnet_edge.verify.corners import corner_events

        graph = run.load_graph("quantized")
        target, budget = run.config.hardware, run.config.budget
        target = target_of(estimate_of(run, graph), target, budget) if budget.limits else target
        corners = corner_events(graph)
        hits, counts = np.concatenate([events.hits, corners.hits]), np.concatenate([events.counts, corners.counts])
        return build_hls_model(graph.model, run.hls, target, None, testbench_rows(hits, counts), run.rtl).firmware


def _has_same_verilog_design(run: RunFolder, firmware: "Firmware") -> bool:
    """Return whether `run.rtl` is a complete project for the same model, name and target as `firmware`."""
    try:
        existing = RtlManifest.read(run.rtl)
    except RunError:
        return False
    fields = {"project_name", "model_hash", "target"}
    expected = RtlManifest.model_validate_json(firmware.rtl_files[MANIFEST])
    return existing.model_dump(include=fields) == expected.model_dump(include=fields)


@locks_run()
def convert(run: RunFolder) -> Manifest:
    """Write both projects. If they replace another design, that design's results and reports are deleted."""
    firmware = _build_firmware(run)
    replaces_design = (run.hls / SOURCE_STAMP).exists() and is_outdated(run)
    firmware.write(run.hls, run.rtl)
    if replaces_design:
        stale_results = [name for name in RESULTS if name not in (HLS, RTL)]
        with run.lock(*stale_results):
            run.remove(*stale_results)
    write_text(run.hls / SOURCE_STAMP, firmware_recipe(run))
    return Manifest.read(run.hls)


def is_outdated(run: RunFolder) -> bool:
    stamp = run.hls / SOURCE_STAMP
    return not stamp.is_file() or stamp.read_text(encoding="utf-8") != firmware_recipe(run)


def ensure_firmware(run: RunFolder, allow_outdated: bool = False) -> None:
    """Write whichever of the two projects is missing. A complete project of the same design is left unchanged."""
    run.require_models()
    has_rtl = (run.rtl / MANIFEST).exists()
    if not ((run.hls / MANIFEST).exists() and (run.hls / SOURCE_STAMP).exists()):
        with run.lock():
            firmware = _build_firmware(run)
            firmware.write(run.hls, None if _has_same_verilog_design(run, firmware) else run.rtl)
            write_text(run.hls / SOURCE_STAMP, firmware_recipe(run))
    elif is_outdated(run) and not (allow_outdated and has_rtl):
        raise RunError(
            f"The model or the hardware settings have changed since {run.hls} was written. Run `garnet-edge convert`."
        )
    elif not has_rtl:
        with run.lock():
            _build_firmware(run).write(None, run.rtl)
