"""Compiles a project's Verilog and testbench, as they are on disk, into a program."""

import tempfile
from functools import partial
from pathlib import Path

from garnet_edge.codegen import digest_of
from garnet_edge.content import cached_file
from garnet_edge.hls.compiler import compiler_identity, find_compiler, run_compiler, with_headers_parsed
from garnet_edge.machine import in_parallel, usable_cores
from garnet_edge.rtl.manifest import RtlManifest
from garnet_edge.rtl.tools import require

MAIN = "sim/main.cpp"
VERILATOR_FLAGS = [
    *("--cc", "--prefix", "Vtestbench", "-DEXTERNAL_CLOCK", "--no-timing", "-Wno-fatal", "-Wno-lint", "-Wno-style"),
    *("--timescale", "1ns/1ps", "--x-initial", "unique", "--output-split", "20000", "--output-split-cfuncs", "500"),
]
CXX_FLAGS = ["-std=c++17", "-w", "-pthread", "-DVL_TIME_CONTEXT"]
RUNTIME = ("verilated.cpp", "verilated_threads.cpp")
HEADERS = ("verilated.h",)
# Less is not worth a process of its own, or optimizing.
SMALLEST_UNIT_BYTES = 500_000


def _unit(scratch: Path, name: str, sources: list[Path]) -> Path:
    unit = scratch / f"{name}.cc"
    unit.write_text("".join(f'#include "{source.name}"\n' for source in sources), encoding="utf-8")
    return unit


def _units(scratch: Path) -> dict[Path, str]:
    """The generated files in as few units as keep the cores busy, each with its level of optimization."""
    sources = sorted(scratch.glob("*.cpp"), key=lambda source: source.stat().st_size)
    size = sum(source.stat().st_size for source in sources)
    if size < SMALLEST_UNIT_BYTES:
        return {_unit(scratch, "all", sources): "-O0"}
    # What runs only once, at the start, is not worth optimizing.
    slow = [source for source in sources if source.stem.endswith("__Slow")]
    fast, count = [source for source in sources if source not in slow], min(usable_cores(), size // SMALLEST_UNIT_BYTES)
    units = {_unit(scratch, f"fast{number}", fast[number::count]): "-O1" for number in range(count)}
    return units | {_unit(scratch, "slow", slow): "-O0"}


def testbench_files(manifest: RtlManifest) -> list[str]:
    return [*manifest.sources, manifest.testbench, MAIN]


def compile_testbench(project: Path, manifest: RtlManifest) -> Path:
    """The program is named after its sources and tools, so an edit compiles anew."""
    verilator, compiler = require("verilator"), find_compiler()
    *sources, _ = files = testbench_files(manifest)
    tools = f"{verilator.version} {verilator.command} {VERILATOR_FLAGS} {CXX_FLAGS} {compiler_identity(compiler)}"

    def build(program: Path) -> None:
        include = Path(verilator.run("--getenv", "VERILATOR_ROOT").strip(), "include")
        command = [*compiler, *CXX_FLAGS, f"-I{include}", f"-I{include / 'vltstd'}"]
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            top = f"{manifest.project_name}_testbench"
            verilator.run(*VERILATOR_FLAGS, "--top-module", top, "--Mdir", folder, *sources, folder=project)
            (scratch / "main.cpp").write_bytes((project / MAIN).read_bytes())
            units = _units(scratch)
            runtime = _unit(scratch, "runtime", [include / name for name in RUNTIME])

            at_level = {it: with_headers_parsed([*command, it], HEADERS, tools, scratch) for it in {*units.values()}}

            def compile_to(unit: Path, result: Path) -> Path:
                start = [*command, "-O1"] if unit == runtime else at_level[units[unit]]
                run_compiler([*start, "-c", str(unit), "-o", str(result)], scratch)
                return result

            def object_of(unit: Path) -> Path:
                if unit == runtime:
                    return cached_file("verilator", tools, partial(compile_to, unit))
                return compile_to(unit, unit.with_suffix(".o"))

            run_compiler([*command, *map(str, in_parallel(object_of, [*units, runtime])), "-o", str(program)], scratch)

    return cached_file("testbench", tools + digest_of(project, files), build)
