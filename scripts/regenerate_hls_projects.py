"""Writes the small example project of each layer to hls_projects/. A test keeps them current.

uv run python scripts/regenerate_hls_projects.py
"""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

from garnet_edge.conversion.convert import convert
from garnet_edge.hardware.target import Target
from garnet_edge.layers import Dense, GlobalExchange, GlobalPool, Hits, Precision, QGarNet, QGravNet

PROJECTS = Path(__file__).parents[1] / "hls_projects"
PRECISION = Precision(inputs=6, activations=6, weights=3, tables=4)

LAYERS: dict[str, Callable[[], Any]] = {
    "dense": lambda: Dense(2, "relu", PRECISION, name="dense"),
    "garnet": lambda: QGarNet(2, 2, 2, aggregations="mean", precision=PRECISION, name="garnet"),
    "gravnet": lambda: QGravNet(2, 2, 2, 2, aggregations="mean", precision=PRECISION, name="gravnet"),
    "global_exchange": lambda: GlobalExchange(precision=PRECISION, name="exchange"),
    "global_pool": lambda: GlobalPool(("mean", "max"), precision=PRECISION, name="pool"),
}


def write_project(name: str, folder: Path) -> None:
    inputs = [keras.Input((8, 2)), keras.Input((), dtype="int32")]
    model = keras.Model(inputs, LAYERS[name]()(Hits(precision=PRECISION, name="hits")(inputs)))
    random = np.random.RandomState(0)  # The one generator whose numbers NumPy never changes.
    for variable in model.trainable_variables:
        variable.assign(random.randint(-3, 4, variable.shape) / 4)
    testbench_rows = np.column_stack([random.randint(-32, 32, (4, 16)) / 8, [0, 1, 5, 8]])
    with tempfile.TemporaryDirectory() as verilog:
        convert(model, folder, Target(part="xc7z020", lanes=2), name, testbench_rows, Path(verilog))


if __name__ == "__main__":
    for project in LAYERS:
        shutil.rmtree(PROJECTS / project, ignore_errors=True)
        write_project(project, PROJECTS / project)
