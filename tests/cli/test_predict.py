"""What `predict` reports, and what the `--out` of `predict` and `patterns` may replace."""

import shutil
from typing import get_args

import numpy as np
import pytest

from garnet_edge.errors import RunError
from garnet_edge.rtl.manifest import RtlManifest
from garnet_edge.runs.convert import ensure_firmware
from garnet_edge.runs.folder import RunFolder
from garnet_edge.runs.patterns import write_patterns
from garnet_edge.runs.predict import Engine, predict, predict_with_saturation
from garnet_edge.runs.verify import verify
from tests.examples import event_arrays, write_events

EVENT_COUNT = 60


@pytest.fixture(scope="module")
def clipping_run(smallest_run, tmp_path_factory):
    """A run whose energy saturates on some ordinary events, because its head has a quarter of its range."""
    run = RunFolder.open(shutil.copytree(smallest_run.path, tmp_path_factory.mktemp("clipping") / "run"))
    model = run.load_model("quantized")
    integer_bits = model.get_layer("energy_unscaled").result.quantizer.integer
    integer_bits.assign(integer_bits - 2)
    run.save_model("quantized", model)
    return run


@pytest.fixture
def events(tmp_path):
    """Events 0 and 1 have a saturated input. Event 2 has one in its padding."""
    arrays = {name: values[:EVENT_COUNT] for name, values in event_arrays().items()}
    arrays["hits"] = arrays["hits"].clip(*np.percentile(arrays["hits"][:, 0], [10, 90], axis=0)).astype(np.float32)
    arrays["n_hits"][2] = 3
    arrays["hits"][[0, 1, 2], [0, 1, 3], 0] = 1e6
    return write_events(tmp_path, arrays)


def test_every_engine_reports_the_same_saturation(clipping_run, events, tmp_path, cli):
    outputs, expected = predict_with_saturation(clipping_run, events, "quantized")
    output_count = expected.outputs.sum()
    assert np.flatnonzero(expected.inputs).tolist() == [0, 1]
    assert 0 < output_count < EVENT_COUNT
    assert set(outputs["energy"][expected.outputs]) <= {outputs["energy"].min(), outputs["energy"].max()}
    for engine in get_args(Engine):
        assert np.array_equal(predict_with_saturation(clipping_run, events, engine).saturation, expected)
    status, text = cli("predict", clipping_run.path, events, "--engine", "csim", "--out", tmp_path / "out.npz")
    assert status == 0
    assert f"saturated inputs: 2 of 60.\nEvents with saturated outputs: {output_count} of 60." in text
    assert list(np.load(tmp_path / "out.npz")) == ["energy", "is_pion"]

    write_patterns(clipping_run, events, tmp_path / "patterns", link_bits=4096)
    flag_index = -(-RtlManifest.read(clipping_run.rtl).interface.output_bits // 8) * 8 + 16
    words = (tmp_path / "patterns/expected.hex").read_text().split()
    assert [int(word, 16) >> flag_index & 1 for word in words] == (expected.inputs | expected.outputs).tolist()


def test_verify_counts_saturated_outputs_and_finds_a_flag_that_is_never_raised(clipping_run, events, tmp_path):
    run = RunFolder.open(shutil.copytree(clipping_run.path, tmp_path / "run"))
    flags = predict_with_saturation(run, events, "emulation").saturation
    result = verify(run, events, rtl=True)
    assert (result.differences, result.proof.saturated_output_events) == ([], flags.outputs.sum())
    assert result.rtl.saturated_events == (flags.inputs | flags.outputs).sum()
    for path, old, new in (
        (run.hls / "firmware/myproject.cpp", "_saturated |=", "_saturated &="),
        (
            run.rtl / "src/myproject_core.v",
            ".out_saturated(out_saturated));",
            ".out_saturated()); assign out_saturated = 0;",
        ),
    ):
        path.write_text(path.read_text().replace(old, new))
    in_cpp, in_verilog = verify(run, events, rtl=True).differences
    assert f"output saturation flag of event {np.argmax(flags.outputs)}: Keras gives 1, the firmware 0" in in_cpp
    assert "In the Verilog. First difference: the saturation flag of event 0" in in_verilog


def test_predict_replaces_only_its_own_output_unless_told_to_overwrite(clipping_run, events, tmp_path):
    out = tmp_path / "out.npz"
    for _ in range(2):
        outputs = predict(clipping_run, events, "emulation", out)
    np.savez(out, **outputs)
    (tmp_path / "notes.txt").write_text("Notes.")
    for path in (out, tmp_path / "notes.txt"):
        content = path.read_bytes()
        with pytest.raises(RunError, match="--overwrite"):
            predict(clipping_run, events, "emulation", path)
        assert path.read_bytes() == content
        predict(clipping_run, events, "emulation", path, overwrite=True)
        assert np.array_equal(np.load(path)["energy"], outputs["energy"])


def test_predict_never_replaces_its_input_or_a_file_of_any_run(clipping_run, events, tmp_path):
    ensure_firmware(clipping_run)
    other_run = shutil.copytree(clipping_run.path, tmp_path / "other")
    (tmp_path / "link").symlink_to(clipping_run.path)
    names = ("quantized.keras", "predictions.npz", "run.json", "hls/design.json", "rtl/../test_events.npz")
    for path in (events, *(directory / name for directory in (tmp_path / "link", other_run) for name in names)):
        with pytest.raises(RunError, match=r"is an input|belongs to the run"):
            predict(clipping_run, events, "emulation", path, overwrite=True)


def test_patterns_replaces_only_its_own_output_unless_told_to_overwrite(clipping_run, events, tmp_path):
    for event_count in (2, 3):
        write_patterns(clipping_run, events, tmp_path / "out", most=event_count)
    mask = tmp_path / "out/mask.hex"
    mask.write_text("ff\n")
    with pytest.raises(RunError, match=r"mask\.hex.*--overwrite"):
        write_patterns(clipping_run, events, mask.parent)
    assert mask.read_text() == "ff\n"
    write_patterns(clipping_run, events, mask.parent, overwrite=True)
    assert len(mask.read_text().splitlines()) == EVENT_COUNT
    with pytest.raises(RunError, match="belongs to the run"):
        write_patterns(clipping_run, events, clipping_run.rtl / "sim", overwrite=True)
