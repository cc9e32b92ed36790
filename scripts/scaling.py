"""Times every command and Python entry point that takes events, on few and on many.

uv run python -m scripts.scaling [EVENTS ...]

The model has a shape that nothing was tuned to. Compiled parts are cached beforehand. Memory is the peak of all of
a step's processes, without the pages of mapped files, which the system takes back when it needs them.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from garnet_edge.settings import write_yaml
from scripts.speed.cases import SAMPLES

SIZES = (10, 100_000, 1_000_000)
CAPACITY = 41
PHASE = {"epochs": 1, "learning_rate": 0.005}
CONFIG = {
    "model": {
        "capacity": CAPACITY,
        "layers": [
            {"type": "gravnet", "neighbours": 3, "dimensions": 2, "features": 3, "units": 5, "metric": "l1"},
            {"type": "garnet", "aggregators": 3, "features": 5, "units": 7, "collapse": True},
        ],
        "outputs": {"energy": {"task": "regression"}, "is_pion": {"task": "classification"}},
    },
    "training": {"float": PHASE, "quantized": PHASE},
    "hardware": {"lanes": 3},
}
LOAD = """
import keras, numpy as np, garnet_edge
model, twin = (keras.saving.load_model(f"run/{kind}.keras") for kind in ("float", "quantized"))
events = [np.load(f"{name}.npy", mmap_mode="r") for name in ("hits", "n_hits")]
"""
PYTHON = {
    "calibrate": "from garnet_edge.layers import calibrate; calibrate(twin, events)",
    "quantize": "from garnet_edge.models.twin import quantize; quantize(model, events, twin.layers[2].precision)",
    "emulate": "from garnet_edge.emulation import emulate; emulate(twin).predict(*events)",
    "hls4ml": "import hls4ml; it = hls4ml.converters.convert_from_keras_model(twin, 'hls', backend='GarnetEdge');"
    "it.compile(); it.predict(events)",
}


def commands(events: int) -> Iterator[str]:
    yield "inspect events.npz --out guess.yaml --overwrite"
    yield "train config.yaml --data events.npz --out trained --overwrite"
    yield "report trained"
    yield "search config.yaml --data events.npz --trials 1 --overwrite"
    yield "import run/float.keras --data events.npz --out imported --overwrite"
    yield "estimate config.yaml --data events.npz"
    for engine in ("float", "quantized", "emulation", "csim", "rtl"):
        yield f"predict run events.npz --engine {engine} --out out.npz"
    yield "verify run --data events.npz"
    yield "patterns run --data events.npz --out patterns"
    yield f"simulate clusters --showers 100 --events {events} --out simulated.npz --overwrite"


def write_events(events: int) -> None:
    """The embedded clusters over and over, as new showers."""
    with np.load(SAMPLES / "clusters_train.npz") as sample:
        rows = np.arange(events) % len(sample["hits"])
        arrays = {name: sample[name][rows] for name in ("energy", "is_pion")}
        arrays["hits"] = sample["hits"][:, :CAPACITY].astype(np.float32)[rows]
        arrays["n_hits"] = np.minimum(sample["n_hits"], CAPACITY)[rows]
    np.savez("events.npz", **arrays)
    for name in ("hits", "n_hits"):
        np.save(name, arrays[name])


def measure(*arguments: str) -> str:
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen([sys.executable, *arguments], stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                used = (it.memory_info() for it in (process, *process.children(recursive=True)))
                peak = max(peak, sum(it.rss - it.shared for it in used))
            time.sleep(0.1)
        if process.returncode:
            log.seek(0)
            return f"status {process.returncode}: {log.read().decode().strip().rpartition(chr(10))[2]}"
    return f"{time.perf_counter() - start:.1f} s, {peak / 2**30:.2f} GB"


def main(*sizes: int) -> None:
    write_yaml(Path("config.yaml"), CONFIG)
    write_events(2000)
    for command in ("run config.yaml --data events.npz --out run", "simulate clusters --showers 100 --out warm.npz"):
        measure("-m", "garnet_edge", *command.split())
    for events in sizes or SIZES:
        write_events(events)
        for command in commands(events):
            print(f"{events:,} | {command} | {measure('-m', 'garnet_edge', *command.split())}", flush=True)
        for name, code in PYTHON.items():
            print(f"{events:,} | {name} | {measure('-c', LOAD + code)}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main(*map(int, sys.argv[1:]))
