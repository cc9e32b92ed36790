"""Runs Yosys: Verilog in, resources and the longest path out. Results are cached by content."""

import json
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from garnet_edge.atomic import write_text
from garnet_edge.content import cached_file, find_cached_file
from garnet_edge.errors import ToolError
from garnet_edge.hardware.target import Target
from garnet_edge.machine import in_parallel, usable_cores
from garnet_edge.progress import progress
from garnet_edge.rtl.tools import require

# Yosys takes seconds to start, so small modules share a run.
LARGEST_BATCH_BYTES = 60_000

# What a cell takes of each resource, by a pattern for its type.
CELLS: dict[str, dict[str, float]] = {
    r"LUT\d|INV": {"lut": 1},
    r"CCU2C": {"lut": 2},
    r"SRL16E|SRLC32E|RAM(32|64)X1S": {"lut": 1, "lut_memory": 1},
    r"RAM(32|64)X1D|RAM128X1S": {"lut": 2, "lut_memory": 2},
    r"RAM(32|64)M|RAM128X1D|RAM256X1S": {"lut": 4, "lut_memory": 4},
    r"TRELLIS_DPR16X4": {"lut": 6, "lut_memory": 6},
    r"RAM32M16|RAM64M8|RAM256X1D|RAM512X1S|RAM64X8SW|RAM32X16DR8": {"lut": 8, "lut_memory": 8},
    r"FD[RSCP]E|TRELLIS_FF": {"ff": 1},
    r"DSP48E[12]|MULT18X18D": {"dsp": 1},
    r"RAMB18E[12]|DP16KD|PDPW16KD": {"bram36": 0.5},
    r"RAMB36E[12]": {"bram36": 1},
    r"CARRY[48]|MUXF[789]|PFUMX|L6MUX21|\$scopeinfo": {},
}

# `sta` would count a path to a carry cell's unused output. As a cell for each output, those can be cleaned away.
CARRY_BY_OUTPUT = """
(* techmap_celltype = "CARRY4" *)
module by_output(output [3:0] CO, O, input CI, CYINIT, input [3:0] DI, S);
    genvar n;
    for (n = 0; n < 4; n = n + 1) begin
        CARRY4 sum(.O({O[n], {n{1'bx}}}), .CI(CI), .CYINIT(CYINIT), .DI(DI), .S(S));
        CARRY4 carry(.CO({CO[n], {n{1'bx}}}), .CI(CI), .CYINIT(CYINIT), .DI(DI), .S(S));
    end
endmodule
"""


class Synthesized(BaseModel):
    """`untimed` names the types of cell that Yosys has no delays for."""

    usage: dict[str, float]
    logic_ns: float | None = None
    untimed: list[str] = []

    @property
    def figures(self) -> dict[str, float]:
        return self.usage | ({} if self.logic_ns is None else {"logic_ns": self.logic_ns})


@dataclass(frozen=True)
class Job:
    """`text` defines the module `top` and those below it, of which `black_boxes` are not measured."""

    top: str
    text: str
    black_boxes: frozenset[str] = frozenset()


def synthesis_command(family: str, top: str) -> str:
    """Without wide LUTs, whose multiplexers Yosys buys with many more LUTs."""
    if family == "ecp5":
        return f"synth_ecp5 -nowidelut -top {top}"
    return f"synth_xilinx -family {family} -abc9 -nowidelut -flatten -noiopad -noclkbuf -top {top}"


def _script(target: Target, jobs: Sequence[Job]) -> str:
    lines = [
        "read_verilog -defer design.v",
        synthesis_command(target.family, "batch"),
        "tee -q -o cells.json stat -json",
    ]
    # `sta` has no delays for an ECP5's carry chains. nextpnr times those parts.
    if target.family != "ecp5":
        # The default script with a delay target, less its guess at routing and a last pass that ignores timing.
        mapping = f"+&scorr;&sweep;&dc2;&dch,-f,-r;&if,-D,{target.clocking.budget:.0f}"
        lines = [
            f'scratchpad -set abc9.script "{mapping}"',
            *lines,
            "read_verilog -lib -specify -overwrite +/xilinx/cells_sim.v",
            "techmap -max_iter 1 -map carry.v; opt_clean",
            *(f"tee -q -o {job.top}.txt sta {job.top}" for job in jobs),
        ]
    return "\n".join(lines) + "\n"


def _result(job: Job, cells: Mapping[str, int], timing: str | None) -> Synthesized:
    usage = dict.fromkeys(("lut", "lut_memory", "ff", "dsp", "bram36"), 0.0)
    for kind, number in cells.items():
        taken = next((each for pattern, each in CELLS.items() if re.fullmatch(pattern, kind)), None)
        if taken is None and kind not in job.black_boxes:
            raise ToolError(f"Yosys used a cell of type {kind}, whose size is not known.")
        for resource, amount in (taken or {}).items():
            usage[resource] += number * amount
    if timing is None:
        return Synthesized(usage=usage)
    latest = re.search(r"Latest arrival time in .* is (\d+)", timing)
    untimed = set(re.findall(r"Module '(\w+)' has no timing arcs", timing)) - job.black_boxes
    # Some builds, such as YoWASP's 0.72, read no delays at all, and any figure from them would be too good.
    if "FDRE" in untimed or (usage["ff"] and not latest):
        return Synthesized(usage=usage, untimed=sorted(untimed))
    return Synthesized(usage=usage, logic_ns=int(latest[1]) / 1000 if latest else 0, untimed=sorted(untimed))


class Yosys:
    """`library` is Verilog that every job may use."""

    def __init__(self, target: Target, library: str = "") -> None:
        self.tool, self.target, self.library = require("yosys"), target, library

    def _get_cache_key(self, job: Job) -> str:
        return json.dumps([self.tool.version, CELLS, _script(self.target, [job]), self.library, job.text])

    def _cached(self, job: Job) -> Synthesized | None:
        path = find_cached_file("yosys", self._get_cache_key(job))
        return Synthesized.model_validate_json(path.read_bytes()) if path else None

    def _run(self, jobs: Sequence[Job]) -> dict[Job, Synthesized]:
        instances = "".join(f"(* keep, keep_hierarchy *) {job.top} {job.top}();\n" for job in jobs)
        design = "".join([self.library, *(job.text for job in jobs), f"module batch;\n{instances}endmodule\n"])
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            (scratch / "design.v").write_text(design, encoding="utf-8")
            (scratch / "run.ys").write_text(_script(self.target, jobs), encoding="utf-8")
            (scratch / "carry.v").write_text(CARRY_BY_OUTPUT, encoding="utf-8")
            self.tool.run("-q", "run.ys", folder=scratch)
            modules = json.loads((scratch / "cells.json").read_bytes())["modules"]
            timings = {file.stem: file.read_text(encoding="utf-8") for file in scratch.glob("*.txt")}
        results = {
            job: _result(job, modules[f"\\{job.top}"]["num_cells_by_type"], timings.get(job.top)) for job in jobs
        }
        for job, result in results.items():
            cached_file("yosys", self._get_cache_key(job), partial(write_text, text=result.model_dump_json()))
        return results

    def synthesize(self, jobs: Sequence[Job], title: str) -> list[Synthesized]:
        results = {job: result for job in jobs if (result := self._cached(job))}
        missing = sorted((job for job in jobs if job not in results), key=lambda job: -len(job.text))
        room = min(LARGEST_BATCH_BYTES, sum(len(job.text) for job in missing) / usable_cores())
        batches: list[list[Job]] = []
        for job in missing:
            if not batches or sum(len(other.text) for other in batches[-1]) >= room:
                batches.append([])
            batches[-1].append(job)
        with progress(title, len(jobs), len(results)) as advance:

            def work(batch: list[Job]) -> None:
                results.update(self._run(batch))
                advance(len(batch))

            in_parallel(work, batches)
        return [results[job] for job in jobs]
