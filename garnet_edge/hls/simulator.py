"""C simulation: runs events through a compiled project."""

import ctypes
from itertools import pairwise
from pathlib import Path

import numpy as np

from garnet_edge.codegen import outputs_in
from garnet_edge.errors import RunError
from garnet_edge.hls.compiler import compile_library
from garnet_edge.hls.manifest import Manifest, Tap
from garnet_edge.machine import in_parallel
from garnet_edge.saturation import Prediction, Saturation

HITS_PER_THREAD = 2048

Values = dict[str, np.ndarray]


class Simulator:
    """Takes hits and counts that `garnet_edge.data.events.conform` has checked."""

    def __init__(self, project: Path) -> None:
        self.manifest = Manifest.read(project)
        self.library = compile_library(project, self.manifest.project_name)
        self._simulate = ctypes.CDLL(str(self.library))[f"{self.manifest.namespace}_simulate"]
        self.has_output_flags = self.manifest.has_saturation_flags
        self._flag_count = len(Saturation._fields) if self.has_output_flags else 0
        self._simulate.argtypes = [ctypes.c_int64, *[ctypes.c_void_p] * (4 + self._flag_count)]
        self._simulate.restype = None

    def predict(self, hits: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
        return self._run(hits, counts, None)[0]

    def predict_with_saturation(self, hits: np.ndarray, counts: np.ndarray) -> Prediction:
        outputs, saturation = self._run(hits, counts, None)
        if saturation is None:
            raise RunError("This HLS project was written without saturation flags. Convert the model again.")
        return Prediction(outputs, saturation)

    def trace(self, hits: np.ndarray, counts: np.ndarray) -> tuple[Values, Values, Saturation | None]:
        """The outputs, every layer's values (NaN for those that the C++ leaves out), and the flags if it has them."""
        record = np.zeros((len(hits), self.manifest.taps_per_event), np.int64)
        outputs, saturation = self._run(hits, counts, record)
        return outputs, {name: self._read(tap, record) for name, tap in self.manifest.taps.items()}, saturation

    def _read(self, tap: Tap, record: np.ndarray) -> np.ndarray:
        capacity = self.manifest.capacity
        values = np.full((len(tap.probes), len(record), capacity if tap.per_hit else 1), np.nan)
        for column, form, probe in zip(values, tap.formats, tap.probes, strict=True):
            if probe is not None:
                end = probe.offset + (capacity if probe.per_hit else 1)
                column[...] = record[:, probe.offset : end] * form.step
        return np.moveaxis(values if tap.per_hit else values[..., 0], 0, -1)

    def _run(self, hits: np.ndarray, counts: np.ndarray, record: np.ndarray | None) -> tuple[Values, Saturation | None]:
        manifest = self.manifest
        if hits.shape != (len(counts), manifest.capacity, manifest.features):
            raise ValueError(f"Expected hits of shape (events, {manifest.capacity}, {manifest.features}).")
        results = np.zeros((len(hits), sum(manifest.output_sizes)))
        flags = np.zeros((self._flag_count, len(hits)), bool)

        def simulate(bounds: tuple[int, int]) -> None:
            part = slice(*bounds)
            # Keras sees the hits in its input's dtype, which matters at a rounding tie.
            inputs = np.ascontiguousarray(hits[part].astype(manifest.input_dtype, copy=False), np.float64)
            sizes = np.ascontiguousarray(counts[part], np.int64)
            taps = None if record is None else record[part].ctypes.data
            flag_pointers = (row[part].ctypes.data for row in flags)
            self._simulate(
                len(sizes), inputs.ctypes.data, sizes.ctypes.data, results[part].ctypes.data, taps, *flag_pointers
            )

        # ctypes releases the interpreter's lock, so threads use every core.
        size = max(HITS_PER_THREAD // manifest.capacity, 1)
        in_parallel(simulate, pairwise([*range(0, len(hits), size), len(hits)]))
        return outputs_in(results, manifest.output_shapes), Saturation(*flags) if self._flag_count else None
