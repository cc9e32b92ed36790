"""Events into the interpreter, and values out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from garnet_edge.data.events import conform
from garnet_edge.emulation.program import program_of
from garnet_edge.hardware.netlist import Netlist, Port
from garnet_edge.machine import compile_numba_functions, in_parallel
from garnet_edge.saturation import Prediction, Saturation

HITS_PER_THREAD = 2**16


class Emulator:
    """Gives the firmware's outputs, or its values at other `ports`: NaN for those that no output depends on."""

    def __init__(self, netlist: Netlist, ports: Sequence[Port] | None = None) -> None:
        self.ports = netlist.outputs if ports is None else ports
        self.capacity, self.scaling = netlist.capacity, netlist.scaling
        self.formats = [wire.format for wire in netlist.input.wires]
        self.program, self.stored = program_of(netlist, tuple(wire for port in self.ports for wire in port.all_wires))

    def predict(self, hits: Any, counts: Any) -> dict[str, np.ndarray]:
        return self._compute_ports(*conform(hits, counts, self.capacity, len(self.formats)))[0]

    def predict_with_saturation(self, hits: Any, counts: Any) -> Prediction:
        """Return what `predict` returns, and each event's saturation flags."""
        hits, counts = conform(hits, counts, self.capacity, len(self.formats))
        outputs, output_flags = self._compute_ports(hits, counts)
        return Prediction(
            outputs, Saturation(self.scaling.find_saturated_events(hits, counts, self.formats), output_flags)
        )

    def _compute_ports(self, hits: np.ndarray, counts: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
        flags = np.zeros(len(hits), bool)
        results = {
            port.name: np.full((len(hits), *[self.capacity] * port.per_hit, len(port.wires)), np.nan)
            for port in self.ports
        }

        def emulate(rows: slice) -> None:
            self._run(hits[rows], counts[rows], {name: values[rows] for name, values in results.items()}, flags[rows])

        from garnet_edge.emulation import interpreter

        compile_numba_functions(lambda: emulate(slice(0)), vars(interpreter))
        size = max(HITS_PER_THREAD // self.capacity, 1)
        in_parallel(emulate, (slice(start, start + size) for start in range(0, len(hits), size)))
        return results, flags

    def _run(self, hits: np.ndarray, counts: np.ndarray, results: dict[str, np.ndarray], flags: np.ndarray) -> None:
        from garnet_edge.emulation.interpreter import run  # Numba takes a second to load.

        edges = np.concatenate([[0], np.cumsum(counts + 1)])
        starts, events = edges[:-1], np.repeat(np.arange(len(counts)), counts + 1)
        places = np.arange(len(events)) - starts[events]
        real, rows = places < counts[events], events * self.capacity + np.minimum(places, self.capacity - 1)
        # A feature at a time, with a row for the padding: NumPy is slow along a short last axis.
        picked = np.asfortranarray(hits.reshape(-1, len(self.formats)).take(rows, axis=0))
        word = self.program.tables.dtype
        inputs = np.empty((1 + len(self.formats), len(real)), word)
        inputs[0], inputs[1:] = real, self.scaling.steps(picked, self.formats).T * real
        outputs = np.empty((len(self.stored), len(real)), word)
        run(self.program, edges, inputs, outputs)

        stored = dict(zip(self.stored, outputs, strict=True))
        for port in self.ports:
            if port.saturated:
                flags |= np.logical_or.reduceat(stored[port.saturated], starts)
            columns = (
                starts[:, None] + np.minimum(np.arange(self.capacity), counts[:, None]) if port.per_hit else starts
            )
            for number, wire in enumerate(port.wires):
                if wire in stored:
                    results[port.name][..., number] = stored[wire][columns] * wire.format.step
