"""Compiles a project's C++, as it is on disk, into a library."""

import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from garnet_edge.content import cached_file
from garnet_edge.errors import CompilerError
from garnet_edge.machine import in_parallel

# A fused multiply-add would round the inputs' scaling differently from Keras.
FLAGS = ["-std=c++11", "-O1", "-fPIC", "-fvisibility=hidden", "-ffp-contract=off", "-DGARNET_EDGE_TAPS", "-w"]
AMD_HEADERS, HEADERS = "firmware/ap_types", ("ap_int.h", "hls_stream.h")


def find_compiler() -> list[str]:
    command = shlex.split(os.environ.get("CXX") or "g++")
    if not shutil.which(command[0]):
        raise CompilerError(
            f"C simulation needs a C++ compiler, and '{command[0]}' was not found. "
            "Install g++ (on Debian or Ubuntu: apt install g++), or set CXX to another compiler."
        )
    return command


def source_files(project: Path) -> list[Path]:
    patterns = ("*.h", "*_bridge.cpp", "firmware/**/*")
    found = (path for pattern in patterns for path in sorted(project.glob(pattern)))
    # A killed conversion may have left drafts.
    return [path for path in found if path.is_file() and not path.name.startswith(".")]


def source_digest(project: Path, under: str = "") -> str:
    digest = hashlib.sha256()
    for path in source_files(project):
        if path.is_relative_to(project / under):
            digest.update(f"{path.relative_to(project)}\0".encode() + path.read_bytes())
    return digest.hexdigest()


def run_compiler(command: list[str], project: Path | None = None) -> str:
    result = subprocess.run(command, cwd=project, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        raise CompilerError(f"The C++ compiler failed in {project}:\n{shlex.join(command)}\n{result.stderr[:2000]}")
    return result.stdout


def compiler_identity(compiler: list[str]) -> str:
    return f"{compiler} {os.uname().machine} {run_compiler([*compiler, '--version'])}"


def with_headers_parsed(command: list[str], headers: Sequence[str], identity: str, scratch: Path) -> list[str]:
    """`command`, with these headers included first and precompiled: they are most of a small design's compile time.

    `identity` stands for the compiler and the headers' content. Only GCC takes such a file from another folder.
    """
    if "Free Software Foundation" not in identity:
        return command
    first = Path(tempfile.mkdtemp(dir=scratch), "headers.h")
    first.write_text("".join(f"#include <{header}>\n" for header in headers), encoding="utf-8")
    options = [word for word in command if not word.startswith("-I")]
    parsed = cached_file(
        "headers",
        f"{options} {headers} {identity}",
        lambda draft: run_compiler([*command, "-x", "c++-header", str(first), "-o", str(draft)], scratch),
    )
    first.with_suffix(".h.gch").symlink_to(parsed)
    return [*command, "-include", str(first)]


def compile_library(project: Path, name: str) -> Path:
    """The library is named after its sources and compiler: an edit compiles anew, and loads as a new library."""
    compiler = find_compiler()
    identity = compiler_identity(compiler)

    def build(library: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            plain = [*compiler, *FLAGS, f"-I{project.absolute() / AMD_HEADERS}"]
            command = with_headers_parsed(plain, HEADERS, identity + source_digest(project, AMD_HEADERS), Path(scratch))
            objects = {f"firmware/{name}.cpp": f"{scratch}/top.o", f"{name}_bridge.cpp": f"{scratch}/bridge.o"}
            in_parallel(lambda source: run_compiler([*command, "-c", source, "-o", objects[source]], project), objects)
            run_compiler([*compiler, "-shared", *objects.values(), "-o", str(library)], project)

    return cached_file("library", f"{FLAGS} {identity} {name} {source_digest(project)}", build)
