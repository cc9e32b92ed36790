"""Building a run's firmware with AMD's tools, and what they have found."""

import time

from garnet_edge.errors import ConfigError
from garnet_edge.hardware.estimate import shares
from garnet_edge.hls.manifest import Manifest
from garnet_edge.hls.project import HITS_IN_TURN
from garnet_edge.runs.convert import ensure_firmware
from garnet_edge.runs.folder import RunFolder, locks_run
from garnet_edge.vendor.build import STEPS, Backend, Project, StepName, command_for
from garnet_edge.vendor.findings import Findings


@locks_run()
def build(
    run: RunFolder,
    backend: Backend = "hls",
    *,
    cosim: bool = True,
    export: bool = True,
    vivado: bool = False,
    hours: float = 24,
    force: bool = False,
) -> Findings:
    """The Verilog has one step, through Vivado. `force` repeats finished steps, and builds what seems too large."""
    wanted: dict[StepName, bool] = {"synth": True, "cosim": cosim, "export": export, "vivado": vivado}
    steps: list[StepName] = [name for name, chosen in wanted.items() if chosen] if backend == "hls" else ["route"]
    if run.config.hardware.family == "ecp5":
        raise ConfigError(f"AMD's tools do not build for {run.config.hardware.part}. `garnet-edge synth` does.")
    for step in steps:  # A missing tool is named before any conversion.
        command_for(STEPS[step])
    ensure_firmware(run)
    manifest = Manifest.read(run.hls)
    for name, share in shares(manifest.estimate, manifest.target).items():
        if share > 100 and not force:
            raise ConfigError(
                f"By the estimate, the design needs {share:.0f}% of the part's {name.upper()}. "
                "Try fewer lanes, a larger fold or a larger part, or build it all the same with --force."
            )
    Project(run.path / backend).build(steps, time.monotonic() + 3600 * hours, again=force)
    return vendor_findings(run)


def vendor_findings(run: RunFolder) -> Findings:
    """Of both back ends. An entry's `design` says which."""
    together, planned = Findings(), Manifest.read(run.hls).estimate
    # A process may idle for a cycle between events, and a folded search finishes its last turn.
    longest = planned["interval_cycles"] + (1 if planned["fold"] == 1 else HITS_IN_TURN * planned["fold"])
    for folder in (run.hls, run.rtl):
        found = Project(folder).findings()
        together.hardware += [entry | {"design": folder.name} for entry in found.hardware]
        together.problems += found.problems
        together.messages += found.messages
    for entry in together.hardware:
        if entry.get("interval_cycles", 0) > longest:
            together.problems.append(
                f"By {entry['tool']}, the interval of {planned['interval_cycles']} cycles is missed: "
                f"the design takes {entry['interval_cycles']}."
            )
    return together
