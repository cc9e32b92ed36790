"""Predicting with any engine."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Literal
from zipfile import BadZipFile, ZipFile

import numpy as np

from garnet_edge.atomic import replacing, write_arrays
from garnet_edge.config import CONFIG
from garnet_edge.data.files import Files, listed
from garnet_edge.data.storage import Spool
from garnet_edge.digests import hash_text
from garnet_edge.hls.compiler import find_compiler
from garnet_edge.hls.simulator import Simulator
from garnet_edge.progress import progress
from garnet_edge.rtl.simulator import RtlSimulator
from garnet_edge.rtl.tools import require
from garnet_edge.runs.convert import ensure_firmware
from garnet_edge.runs.estimate import emulator_of
from garnet_edge.runs.folder import MODEL_FILES, TEST_EVENTS, RunFolder
from garnet_edge.runs.outputs import require_replaceable
from garnet_edge.saturation import Prediction, Saturation

Engine = Literal["float", "quantized", "emulation", "csim", "rtl"]
Predictor = Callable[[np.ndarray, np.ndarray], Prediction]


def _add_quantized_flags(run: RunFolder, predict_outputs: Callable[..., dict[str, np.ndarray]]) -> Predictor:
    """For an engine without flags of its own."""
    predict_quantized = load_predictor(run, "quantized")
    return lambda hits, counts: Prediction(predict_outputs(hits, counts), predict_quantized(hits, counts).saturation)


def load_predictor(run: RunFolder, engine: Engine) -> Predictor:
    """The float model, and firmware that was written without output flags, get the quantized model's flags."""
    if engine == "float":
        return _add_quantized_flags(run, run.load_graph(engine).predict)
    if engine == "quantized":
        from garnet_edge.verify.saturation import SaturationReference

        return SaturationReference(run.load_graph(engine)).predict_with_saturation
    if engine == "emulation":
        return emulator_of(run).predict_with_saturation
    find_compiler()
    if engine == "rtl":
        require("verilator")
    ensure_firmware(run)
    with progress("Compiling"):
        simulator = RtlSimulator(run.rtl) if engine == "rtl" else Simulator(run.hls)
    if simulator.has_output_flags:
        return simulator.predict_with_saturation
    return _add_quantized_flags(run, simulator.predict)


def list_input_files(run: RunFolder, data: Files | None) -> list[Path]:
    """The run's own files are included, because they may be symbolic links to files outside it."""
    return [*listed(data or []), *(run.path / name for name in (*MODEL_FILES, CONFIG, TEST_EVENTS))]


def _compute_signature(archive: ZipFile) -> bytes:
    """Return the ZIP comment that marks an npz file as an output of `predict`. Any change to its arrays changes it."""
    members = [(member.filename, member.file_size, member.CRC) for member in archive.infolist()]
    return f"garnet-edge predict {hash_text(repr(members))}".encode()


def _is_prediction_file(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            return archive.comment == _compute_signature(archive)
    except BadZipFile:
        return False


def _write_prediction_file(path: Path, outputs: dict[str, np.ndarray]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary_path:
        write_arrays(temporary_path, outputs)
        with ZipFile(temporary_path, "a") as archive:
            archive.comment = _compute_signature(archive)


def predict_with_saturation(
    run: RunFolder, data: Files, engine: Engine, out: Path | None = None, overwrite: bool = False
) -> Prediction:
    """Return what `predict` returns, and each event's saturation flags. The flags are not written to `out`."""
    run.require_models()
    if out is not None:
        require_replaceable(out, overwrite, list_input_files(run, data), _is_prediction_file)
    events = run.events(data, with_targets=False)
    run_engine = load_predictor(run, engine)
    run.require_unreplaced()

    spools: dict[str, Spool] = defaultdict(Spool)
    flags = []
    with progress("Predicting", len(events)) as advance:
        for batch in map(events.take, events.steps()):
            prediction = run_engine(batch.hits, batch.counts)
            flags.append(prediction.saturation)
            for name, values in prediction.outputs.items():
                spools[name].append(values[:, 0] if values.shape[1:] == (1,) else values)
            advance(len(batch))
    outputs = {name: spool.array() for name, spool in spools.items()}
    if out is not None:
        _write_prediction_file(out, outputs)
    return Prediction(outputs, Saturation.concatenate(flags))


def predict(
    run: RunFolder, data: Files, engine: Engine, out: Path | None = None, overwrite: bool = False
) -> dict[str, np.ndarray]:
    """One array for each output; an output of one value has shape (events,).

    An existing `out` is replaced only if `predict` wrote it, or with `overwrite`; never if it is a run's or an input.
    """
    return predict_with_saturation(run, data, engine, out, overwrite).outputs
