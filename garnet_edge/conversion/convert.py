"""The call that the CLI makes: hls4ml's own, with our back end."""

from pathlib import Path
from typing import Any

import hls4ml
import keras
import numpy as np

from garnet_edge.conversion.plugin import BACKEND
from garnet_edge.hardware.names import DEFAULT_NAME
from garnet_edge.hardware.target import Target


def build_hls_model(
    model: keras.Model,
    project: Path | None,
    target: Target,
    name: str | None,
    testbench_rows: np.ndarray | None,
    rtl_project: Path | None,
) -> Any:
    """Convert `model` without writing any file. The arguments are those of `convert`."""
    name = name or target.name or DEFAULT_NAME
    return hls4ml.converters.convert_from_keras_model(
        model,
        output_dir=str(project or Path("hls_projects", name)),
        project_name=name,
        input_data_tb=testbench_rows,
        backend=BACKEND,
        part=target.part,
        clock_period=target.clock_ns,
        rtl_dir=rtl_project and str(rtl_project),
        **target.model_dump(include={"lanes", "fold"}, exclude_unset=True),
    )


def convert(
    model: keras.Model,
    project: Path | None = None,
    target: Target | None = None,
    name: str | None = None,
    testbench_rows: np.ndarray | None = None,
    rtl_project: Path | None = None,
) -> Any:
    """Converts `model`, writes the project and returns the hls4ml model.

    `name` defaults to `target.name`, or else `myproject`.
    By default the project goes to `hls_projects/<name>`, and the Verilog to `rtl` inside it.
    """
    converted = build_hls_model(model, project, target or Target(), name, testbench_rows, rtl_project)
    converted.write()
    return converted
