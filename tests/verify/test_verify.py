import re

import numpy as np
import pytest

from garnet_edge.errors import RunError
from garnet_edge.fixed_point import FixedPoint
from garnet_edge.runs.folder import RunFolder
from garnet_edge.runs.report import report
from garnet_edge.runs.verify import verify
from garnet_edge.verify.differences import differing_bits
from tests.examples import event_arrays, write_events


def test_checks_the_test_events_and_the_corner_cases(run_copy):
    run = RunFolder.open(run_copy)
    proof = verify(run).proof
    assert (proof.events, proof.bits_differing, proof.first_difference) == (90, 0, None)
    assert {"0 hits", "1 hits", "3 hits", "4 hits", "12 hits", "NaN in the padding"} <= set(proof.corner_cases)
    assert {"hits", "first", "second", "energy"} <= set(proof.layer_deviations)
    events = run.events()
    reference, quantized = (run.load_model(kind)([events.hits, events.counts]) for kind in ("float", "quantized"))
    for name, deviation in proof.output_deviations.items():
        error = np.abs(quantized[name] - reference[name])
        assert (deviation.rms, deviation.largest) == pytest.approx((np.sqrt(np.mean(error**2)), error.max()), rel=1e-3)


def test_names_the_first_layer_of_edited_firmware_and_the_report_follows(run_copy):
    run = RunFolder.open(run_copy)
    kernels = run.hls / "firmware/kernels.h"
    *before, last = re.split(r"(?=static inline void k\d+_second\()", kernels.read_text())
    kernels.write_text("".join(before) + re.sub(r"(    y0 = \w+<\d+>\()", r"\1~", last, count=1))
    content = report(run)
    assert not content.passed
    assert content.verification.bits_differing >= content.verification.values_differing > 0
    assert re.search(r"layer 'second', event 0, hit 0, value 0: Keras gives", content.verification.first_difference)
    assert "Not bit-exact" in (run.path / "report.html").read_text()


def test_finds_a_fault_that_only_a_corner_case_reaches(run_copy):
    run = RunFolder.open(run_copy)
    top = run.hls / "firmware/myproject.cpp"
    top.write_text(top.read_text().replace("choose(count == 0, 0,", "choose(false, 0,"))
    assert "corner case '0 hits'" in verify(run).proof.first_difference


def test_a_model_changed_after_conversion_fails_and_blocks_the_report(run_copy):
    run = RunFolder.open(run_copy)
    model = run.load_model("quantized")
    bias = model.get_layer("first").output_map.bias
    bias.assign(bias + 0.25)
    run.save_model("quantized", model)
    assert "layer 'first'" in verify(run).proof.first_difference
    with pytest.raises(RunError, match="garnet-edge convert"):
        report(run)


def test_counts_saturated_inputs_in_a_file_without_targets(run_copy, tmp_path):
    arrays = event_arrays()
    hits = arrays["hits"][:5].clip(*np.percentile(arrays["hits"][:, 0], [25, 75], axis=0))
    hits[:3, 0, 2], hits[0, 1, 0], hits[:, 11] = 1e6, -1e6, 1e9
    verification = verify(RunFolder.open(run_copy), write_events(tmp_path, {"hits": hits, "n_hits": np.full(5, 3)}))
    assert verification.proof.saturated_inputs == [1, 0, 3]
    assert verification.passed
    at_input = verification.proof.ranges["hits"]
    assert at_input.saturated == 4
    assert at_input.lowest < at_input.low < at_input.high < at_input.highest


def test_differing_bits_are_counted_in_twos_complement():
    expected, got = np.array([[0.0, 0.75]]), np.array([[-0.25, 0.5]])
    assert differing_bits(expected, got, expected != got, [FixedPoint(True, 1, 2)] * 2) == 4 + 1
