"""Times each step of the loop beside its peers, on the same events, each in a process of its own.

uv run python -m scripts.speed KERAS_2_PYTHON [SHAPE ...]

That Python's environment has TensorFlow 2.14, QKeras 0.9 and hls4ml. A peer that does not run is shown as such.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from scripts.speed.cases import SHAPES


def contestants(shape: str, keras_2: str) -> Iterator[tuple[str, str, list[str]]]:
    """A Python, its module, and that's arguments."""
    is_garnet = shape.startswith("garnet")
    for kind in ("quantized",) if is_garnet else ("float", "quantized"):
        yield sys.executable, "ours", ["train", shape, kind]
        peers = {"hls4ml": keras_2} if is_garnet else {"qgravnet": keras_2, "plain": sys.executable}
        # XLA sorts whole rows for `top_k`, which halves a GravNet peer's speed at 128 hits.
        for compiler in ("xla", "graph") if is_garnet else ("graph",):
            yield from ((python, "peers", ["train", shape, kind, who, compiler]) for who, python in peers.items())
    yield from ((sys.executable, "ours", ["convert", shape, engine]) for engine in ("emulation", "csim") if is_garnet)
    if is_garnet:
        yield keras_2, "peers", ["convert", shape]


def main(keras_2: str, *shapes: str) -> None:
    for python, module, arguments in (it for shape in shapes or SHAPES for it in contestants(shape, keras_2)):
        with tempfile.TemporaryDirectory() as cache:
            # Ours as the CLI runs, with nothing cached; the peers with TensorFlow's defaults.
            settings = {"GARNET_EDGE_CACHE": cache, "TF_ENABLE_ONEDNN_OPTS": "0" if module == "ours" else "1"}
            command = [python, "-m", f"scripts.speed.{module}", *arguments]
            result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=False)
        if result.returncode:
            outcome = f"did not run: {result.stderr.strip().rpartition(chr(10))[2]}"
        else:
            figures = json.loads(result.stdout.splitlines()[-1])
            outcome = "; ".join(f"{value:,.1f} {name}" for name, value in figures.items())
        print(f"{module} {' '.join(arguments)}: {outcome}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
