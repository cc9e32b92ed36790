"""What a conversion does: lower, check the result against Keras, and render the project."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from garnet_edge.codegen import Vectors
from garnet_edge.data.events import conform
from garnet_edge.emulation import Emulator
from garnet_edge.errors import ConfigError, ConversionError, DataError
from garnet_edge.hardware.netlist import Netlist
from garnet_edge.hardware.schedule import Schedule, schedule
from garnet_edge.hardware.stages import Design
from garnet_edge.hls import project as hls
from garnet_edge.lowering.folding import with_fold
from garnet_edge.lowering.model import design_of
from garnet_edge.models.graph import ModelGraph
from garnet_edge.project_update import update_projects
from garnet_edge.rtl import project as rtl
from garnet_edge.saturation import Prediction, Saturation
from garnet_edge.verify.corners import Corners, corner_events
from garnet_edge.verify.differences import compare_flags, first_difference
from garnet_edge.verify.saturation import SaturationReference


@dataclass(frozen=True)
class Firmware:
    name: str
    graph: ModelGraph
    plan: Schedule
    hls_files: dict[str, str]
    rtl_files: dict[str, str]

    @property
    def design(self) -> Design:
        return self.plan.design

    def write(self, hls_directory: Path | None, rtl_directory: Path | None) -> None:
        """Write both projects, skipping one whose directory is None. `project_update` describes what is kept."""
        if hls_directory and rtl_directory and hls_directory.resolve() == rtl_directory.resolve():
            raise ConfigError(
                f"rtl_dir must differ from output_dir, because each has a design.json; got {rtl_directory}."
            )
        projects = ((rtl_directory, self.rtl_files), (hls_directory, hls.with_headers(self.hls_files)))
        update_projects(self.name, {directory: files for directory, files in projects if directory})


def build_firmware(model: keras.Model, settings: hls.ProjectSettings, tb_inputs: Any, tb_outputs: Any) -> Firmware:
    """`tb_inputs` and `tb_outputs` are the testbench's rows, or files of them. They default to the corner cases."""
    graph = ModelGraph(model)
    settings = replace(settings, target=with_fold(graph, settings.target))
    design = design_of(graph, settings.target)
    corners = corner_events(graph)
    reference = SaturationReference(graph)
    corner_prediction = _check_lowering(reference, design.netlist, corners)

    if tb_inputs is None:
        hits, counts, (outputs, saturation) = corners.hits, corners.counts, corner_prediction
    else:
        rows = _rows(tb_inputs, graph.capacity * graph.features + 1, "input_data_tb")
        hits = rows[:, :-1].reshape(-1, graph.capacity, graph.features)
        hits, counts = conform(hits, rows[:, -1], graph.capacity, graph.features)
        outputs, saturation = reference.predict_with_saturation(hits, counts)
    results = np.column_stack([values.reshape(len(hits), -1) for values in outputs.values()])
    if tb_outputs is not None:
        results = _rows(tb_outputs, results.shape[1], "output_data_tb")
    plan = schedule(design, settings.target.clocking)
    vectors = Vectors(hits.astype(graph.hits_dtype), counts, results, saturation)
    verilog = rtl.render(plan, settings.name, settings.target, graph.digest()[:8], vectors)
    return Firmware(settings.name, graph, plan, hls.render(plan, settings, vectors), verilog)


def _check_lowering(reference: SaturationReference, netlist: Netlist, corners: Corners) -> Prediction:
    """A last guard: whatever a layer does that lowering did not foresee is refused here, not found in hardware.

    Returns the model's outputs and flags for the corner cases.
    """
    graph, parts, flags = reference.graph, [], []
    # Only the outputs' flags are needed. They are unnamed, because an output may have the name of a tap.
    flag_ports = [replace(port, name="", wires=()) for port in netlist.outputs]
    emulator = Emulator(netlist, [*netlist.taps, *flag_ports])
    for batch in graph.batches(len(corners.names)):
        hits, counts, names = corners.hits[batch], corners.counts[batch], corners.names[batch]
        expected = graph.layer_values(hits, counts, once=len(hits) == len(corners.names))
        emulated = emulator.predict_with_saturation(hits, counts)
        if difference := first_difference(expected, emulated.outputs, counts):
            raise ConversionError(difference.layer, f"its firmware would differ. {difference.describe(names)}")
        flags.append(reference.compute_flags(hits, counts, expected))
        if message := compare_flags("output saturation flag", flags[-1].outputs, emulated.saturation.outputs, names)[1]:
            raise ConversionError(graph.model.name, f"its firmware would differ. {message}")
        parts.append(graph.outputs_among(expected))
    outputs = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return Prediction(outputs, Saturation.concatenate(flags))


def _rows(source: Any, columns: int, argument: str) -> np.ndarray:
    if isinstance(source, str | Path):
        source = np.load(source) if Path(source).suffix == ".npy" else np.loadtxt(source, ndmin=2)
    rows = np.asarray(source, float)
    if rows.ndim != 2 or rows.shape[1] != columns or not len(rows):
        raise DataError(f"{argument} must have one row of {columns} values for each event; got shape {rows.shape}.")
    return rows
