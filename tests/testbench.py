"""Builds and runs an HLS project's own testbench."""

import re
import subprocess
from pathlib import Path

BOUNDED_STREAM = Path(__file__).parent / "hls" / "bounded_stream"


def build(folder, *flags, compiler="g++"):
    sources = ["myproject_test.cpp", "firmware/myproject.cpp"]
    command = [compiler, "-std=c++11", *flags, "-isystem", "firmware/ap_types", *sources, "-o", "testbench"]
    subprocess.run(command, cwd=folder, check=True)


def run(folder):
    return subprocess.run(["./testbench"], cwd=folder, capture_output=True, text=True, timeout=120)


def as_threads(source, depth_of):
    """The top function with a thread for each process, and FIFOs as deep as their pragmas say."""
    processes, top = source.split("#pragma HLS DATAFLOW")
    top = re.sub(
        r"#pragma HLS STREAM variable=(\w+) depth=(\d+)", lambda m: f"{m[1]}.depth = {depth_of(int(m[2]))};", top
    )
    top = re.sub(r"    (stage\w+\(.*\);)", r"threads.emplace_back([&] { \1 });", top).rstrip().removesuffix("}")
    return f"{processes}std::vector<std::thread> threads;{top}for (auto &thread : threads) thread.join();}}"


def run_with_bounded_fifos(folder, *flags, depth_of=int):
    """Edits the project."""
    top = folder / "firmware/myproject.cpp"
    top.write_text(as_threads(top.read_text(), depth_of))
    build(folder, *flags, "-pthread", f"-I{BOUNDED_STREAM}")
    result = run(folder)
    return result.stdout + result.stderr
