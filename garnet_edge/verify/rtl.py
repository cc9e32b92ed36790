"""Holds the Verilog to the quantized model's outputs."""

import numpy as np

from garnet_edge.data.events import Events
from garnet_edge.errors import FirmwareError
from garnet_edge.rtl.simulator import RtlSimulator, Simulation
from garnet_edge.saturation import Prediction
from garnet_edge.verify.differences import (
    compare_flags,
    differing,
    differing_bits,
    first_difference,
    require_same_shapes,
)
from garnet_edge.verify.results import RtlProof

STALLS_PERCENT = 30
DISTURBED_EVENTS = 128

Values = dict[str, np.ndarray]


class RtlComparison:
    """Collects a `proof`."""

    def __init__(self, simulator: RtlSimulator) -> None:
        self.simulator, self.io = simulator, simulator.manifest.interface
        self.proof = RtlProof(tool=simulator.tool, model_hash=simulator.manifest.model_hash, events=0)

    def _fail(self, text: str | None) -> None:
        self.proof.first_difference = self.proof.first_difference or text

    def _run(
        self, events: Events, expected: Prediction, names: list[str] | None, first: int = 0, disturbed: bool = False
    ) -> Simulation | None:
        # The reset comes when the pipeline is full, and some results are out.
        reset_cycle = self.simulator.manifest.latency_cycles + 8 * self.simulator.manifest.interval_cycles
        try:
            run = self.simulator.run(events.hits, events.counts, *((STALLS_PERCENT, reset_cycle) if disturbed else ()))
        except FirmwareError as error:
            self._fail(str(error))
            return None
        require_same_shapes(expected.outputs, run.outputs)
        context = "In the Verilog" + ", with stalls and a reset" * disturbed
        for name, values in expected.outputs.items():
            _, wrong = differing(values, run.outputs[name], None)
            self.proof.bits_differing += differing_bits(values, run.outputs[name], wrong, self.io.outputs[name].formats)
        if found := first_difference(expected.outputs, run.outputs, None):
            self._fail(f"{context}. {found.describe(names, first)}")
        expected_flags = self.io.compute_expected_flag(events.counts, expected.saturation)
        mismatch_count, message = compare_flags("saturation flag", expected_flags, run.saturated, names, first)
        self.proof.bits_differing += mismatch_count
        self._fail(message and f"{context}. {message}")
        return run

    def steady(self, events: Events, expected: Prediction, first: int) -> RtlProof:
        """Back to back."""
        self.proof.events += len(events)
        if run := self._run(events, expected, None, first):
            self.proof.saturated_events += int(run.saturated.sum())
        return self.proof

    def disturbed(self, events: Events, expected: Prediction, names: list[str] | None = None) -> None:
        """With gaps, stalls and a reset."""
        self._run(events, expected, names, disturbed=True)

    def corner_cases(self, events: Events, expected: Prediction, names: list[str]) -> None:
        """Both ways. They have full events, on which the cycles are counted."""
        if run := self._run(events, expected, names):
            self.proof.latency_cycles, self.proof.interval_cycles = run.latency, run.interval
        self.disturbed(events, expected, names)

    def add(self, other: RtlProof) -> None:
        self.proof.events += other.events
        self.proof.bits_differing += other.bits_differing
        self.proof.saturated_events += other.saturated_events
        self._fail(other.first_difference)
