"""Places and routes the wrapped core on an ECP5, to a bitstream."""

import json
import tempfile
from pathlib import Path
from typing import Any

from garnet_edge.atomic import replacing
from garnet_edge.codegen import USER_CONSTRAINTS, read_sources
from garnet_edge.hardware.schedule import TAG_BITS
from garnet_edge.hardware.target import ECP5_PART
from garnet_edge.rtl.manifest import WRAPPER, RtlManifest
from garnet_edge.rtl.ports import whole_bytes
from garnet_edge.rtl.tools import require
from garnet_edge.rtl.yosys import synthesis_command

PROGRAMS = ("nextpnr-ecp5", "ecppack")
CONSTRAINTS = "constraints.lpf"
# The clock, the reset, four handshake signals, tlast and the saturation flag.
SINGLE_PINS = 8
# The fewest that any ECP5 has in each package.
PINS = {"256": 197, "381": 197, "554": 245, "756": 365}


def bitstream_of(project: Path, manifest: RtlManifest) -> Path:
    return project / "build" / f"{manifest.project_name}.bit"


def place_and_route(project: Path) -> dict[str, Any]:
    """The `nextpnr` entry of a report. With more ports than pins, it routes out of context and packs no bitstream."""
    manifest = RtlManifest.read(project)
    yosys, nextpnr, ecppack = map(require, ("yosys", *PROGRAMS))
    part, io = ECP5_PART.fullmatch(manifest.target.full_part), manifest.interface
    assert part
    has_pins = (
        SINGLE_PINS + 2 * TAG_BITS + whole_bytes(io.input_bits) + whole_bytes(io.output_bits) <= PINS[part["balls"]]
    )
    bitstream = bitstream_of(project, manifest)
    bitstream.unlink(missing_ok=True)
    constraints = [CONSTRAINTS]
    if (project / USER_CONSTRAINTS["lpf"]).exists():
        constraints.append(USER_CONSTRAINTS["lpf"])

    with tempfile.TemporaryDirectory() as folder:
        scratch, top = Path(folder), f"{manifest.project_name}_{WRAPPER}"
        for path, text in read_sources(project, [*manifest.sources, *constraints]).items():
            (scratch / Path(path).name).write_text(text, encoding="utf-8")
        sources = " ".join(Path(path).name for path in manifest.sources)
        # The hash is a constant, and not worth 32 pins.
        script = (
            f"read_verilog {sources}; delete -port {top}/model_hash; {synthesis_command('ecp5', top)} -json top.json"
        )
        yosys.run("-q", "-p", script, folder=scratch)
        nextpnr.run(
            *(f"--{part['size']}k", "--package", f"CABGA{part['balls']}", "--speed", part["speed"]),
            *("--json", "top.json", "--lpf-allow-unconstrained", "--report", "report.json"),
            *(f"--lpf={name}" for name in constraints),
            *("--freq", str(1000 / manifest.target.clock_ns), "--timing-allow-fail", "--seed", "1", "--quiet"),
            *(("--textcfg", "top.config") if has_pins else ("--out-of-context",)),
            folder=scratch,
        )
        report = json.loads((scratch / "report.json").read_text(encoding="utf-8"))
        if has_pins:
            ecppack.run("--compress", "top.config", "top.bit", folder=scratch)
            bitstream.parent.mkdir(exist_ok=True)
            with replacing(bitstream) as draft:
                draft.write_bytes((scratch / "top.bit").read_bytes())

    used = {kind: figures["used"] for kind, figures in report["utilization"].items()}
    return {
        "source": "nextpnr",
        "tool": nextpnr.release,
        "clock_ns": round(1000 / min(clock["achieved"] for clock in report["fmax"].values()), 3),
        "lut": used["TRELLIS_COMB"],
        "ff": used["TRELLIS_FF"],
        "dsp": used["MULT18X18D"],
        "bram36": used["DP16KD"] / 2,
        "bitstream": str(bitstream.relative_to(project)) if has_pins else None,
    }
