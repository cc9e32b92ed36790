"""Runs events through the float model, the quantized model and the firmware, and compares them layer by layer."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from garnet_edge.data.events import Events
from garnet_edge.data.storage import Spool
from garnet_edge.fixed_point import saturates
from garnet_edge.hls.simulator import Simulator
from garnet_edge.models.graph import ModelGraph
from garnet_edge.progress import progress
from garnet_edge.rtl.simulator import RtlSimulator
from garnet_edge.saturation import Prediction, Saturation
from garnet_edge.verify.corners import corner_events
from garnet_edge.verify.differences import (
    compare_flags,
    differing,
    differing_bits,
    first_difference,
    require_same_shapes,
)
from garnet_edge.verify.ranges import value_ranges
from garnet_edge.verify.results import Deviation, Proof, RtlProof
from garnet_edge.verify.rtl import DISTURBED_EVENTS, RtlComparison, Values
from garnet_edge.verify.saturation import SaturationReference

Predictions = dict[str, Values]
ENGINES = ("float", "quantized", "firmware")


@dataclass
class _Sums:
    values: int = 0
    squared_error: float = 0.0
    squared_reference: float = 0.0
    largest_error: float = 0.0

    @classmethod
    def of(cls, reference: np.ndarray, quantized: np.ndarray) -> "_Sums":
        error = np.abs(quantized - reference)
        squares = (float(np.square(values).sum(dtype=np.float64)) for values in (error, reference))
        return cls(error.size, next(squares), next(squares), float(error.max(initial=0)))

    def add(self, other: "_Sums") -> None:
        self.values += other.values
        self.squared_error += other.squared_error
        self.squared_reference += other.squared_reference
        self.largest_error = max(self.largest_error, other.largest_error)

    def deviation(self) -> Deviation:
        values = max(self.values, 1)
        return Deviation(
            rms=(self.squared_error / values) ** 0.5,
            largest=self.largest_error,
            float_rms=(self.squared_reference / values) ** 0.5,
        )


@dataclass
class Findings:
    """On some events. They are added in the events' order, so the sum does not depend on who checked which."""

    events: int = 0
    values_checked: int = 0
    values_differing: int = 0
    bits_differing: int = 0
    first_difference: str | None = None
    saturated: np.ndarray | int = 0
    sums: dict[str, _Sums] = field(default_factory=lambda: defaultdict(_Sums))
    predictions: Predictions = field(default_factory=dict)
    rtl: RtlProof | None = None
    # The Keras model's flags, for each batch.
    flags: list[Saturation] = field(default_factory=list)

    def add(self, other: "Findings") -> None:
        for name in ("events", "values_checked", "values_differing", "bits_differing", "saturated"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.first_difference = self.first_difference or other.first_difference
        self.flags += other.flags
        for name, sums in other.sums.items():
            self.sums[name].add(sums)


def _joined(parts: Sequence[Values]) -> Values:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@dataclass(frozen=True)
class Prover:
    float_model: ModelGraph
    quantized: ModelGraph
    simulator: Simulator
    verilog: RtlSimulator | None

    @cached_property
    def _reference(self) -> SaturationReference:
        return SaturationReference(self.quantized)

    def _compare(
        self, found: Findings, events: Events, first_event: int = 0, names: Sequence[str] | None = None
    ) -> tuple[Values, Values]:
        """Returns the quantized model's layers and the firmware's outputs."""
        layers = self.quantized.layer_values(events.hits, events.counts)
        outputs, taps, flags = self.simulator.trace(events.hits, events.counts)
        expected_outputs = self.quantized.outputs_among(layers)
        require_same_shapes(layers, taps)
        require_same_shapes(expected_outputs, outputs)

        manifest = self.simulator.manifest
        for expected, got, counts in ((layers, taps, events.counts), (expected_outputs, outputs, None)):
            for name, values in expected.items():
                compared, wrong = differing(values, got[name], counts)
                found.values_checked += int(np.count_nonzero(compared))
                if wrong.any():
                    formats = manifest.output_formats[name] if counts is None else manifest.taps[name].formats
                    found.values_differing += int(wrong.sum())
                    found.bits_differing += differing_bits(values, got[name], wrong, formats)
                    if found.first_difference is None and (difference := first_difference(expected, got, counts)):
                        found.first_difference = difference.describe(names, first_event)
        expected_flags = self._reference.compute_flags(events.hits, events.counts, layers)
        found.flags.append(expected_flags)
        for kind, keras_flag, firmware_flag in (
            zip(("input", "output"), expected_flags, flags, strict=True) if flags else ()
        ):
            mismatch_count, message = compare_flags(
                f"{kind} saturation flag", keras_flag, firmware_flag, names, first_event
            )
            found.bits_differing += mismatch_count
            found.first_difference = found.first_difference or message
        return layers, outputs

    def check(self, events: Events, first: int) -> Findings:
        """`first` is the number of the first event."""
        found, parts = Findings(len(events)), []
        for rows in self.quantized.batches(len(events)):
            batch = events.take(rows)
            layers, outputs = self._compare(found, batch, first + rows.start)
            reference, real = self.float_model.layer_values(batch.hits, batch.counts), batch.real
            for name in (name for name in layers if name in reference):
                counted = real if layers[name].ndim == 3 else slice(None)
                found.sums[name].add(_Sums.of(reference[name][counted], layers[name][counted]))
            parts.append((self.float_model.outputs_among(reference), self.quantized.outputs_among(layers), outputs))
        found.predictions = dict(zip(ENGINES, map(_joined, zip(*parts, strict=True)), strict=True))
        found.saturated = saturates(events.hits[events.real], *self.quantized.input_range()).sum(axis=0)
        if self.verilog:
            expected = Prediction(found.predictions["quantized"], Saturation.concatenate(found.flags))
            found.rtl = RtlComparison(self.verilog).steady(events, expected, first)
        return found

    def prove(self, events: Events, parts: Iterable[Findings]) -> tuple[Proof, RtlProof | None, Predictions]:
        """From what `check` finds on each part of the events, and the corner cases. With what each engine predicts."""
        total, rtl = Findings(), RtlComparison(self.verilog) if self.verilog else None
        spools: dict[str, dict[str, Spool]] = {engine: defaultdict(Spool) for engine in ENGINES}
        cases, expected = corner_events(self.quantized), []
        corners = Events(cases.hits, cases.counts)
        with progress("Verifying", len(events) + len(corners)) as advance:
            for part in parts:
                total.add(part)
                if rtl and part.rtl:
                    rtl.add(part.rtl)
                for engine, outputs in part.predictions.items():
                    for name, values in outputs.items():
                        spools[engine][name].append(values)
                advance(part.events)
            predictions = {engine: {name: it.array() for name, it in each.items()} for engine, each in spools.items()}
            event_flags, total.flags = Saturation.concatenate(total.flags), []
            for rows in self.quantized.batches(len(corners)):
                layers, _ = self._compare(total, corners.take(rows), names=cases.names[rows])
                expected.append(self.quantized.outputs_among(layers))
            if rtl:
                rtl.corner_cases(
                    corners, Prediction(_joined(expected), Saturation.concatenate(total.flags)), cases.names
                )
                some = slice(DISTURBED_EVENTS)
                outputs = {name: x[some] for name, x in predictions["quantized"].items()}
                rtl.disturbed(events.take(some), Prediction(outputs, Saturation(*(x[some] for x in event_flags))))
            advance(len(corners))

        deviations = {name: layer.deviation() for name, layer in total.sums.items()}
        ranges, range_events = value_ranges(self.quantized, events)
        proof = Proof(
            ranges=ranges,
            range_events=range_events,
            events=total.events,
            corner_cases=cases.names,
            values_checked=total.values_checked,
            values_differing=total.values_differing,
            bits_differing=total.bits_differing,
            first_difference=total.first_difference,
            hits=int(events.counts.sum()),
            saturated_inputs=np.ravel(total.saturated).tolist(),
            saturated_output_events=int(event_flags.outputs.sum()),
            layer_deviations=deviations,
            output_deviations=self.quantized.outputs_among(deviations),
        )
        return proof, rtl.proof if rtl else None, predictions
