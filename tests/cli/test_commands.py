import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from garnet_edge.rtl import tools
from tests.examples import event_arrays, small_config, write_config, write_events


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_run_in_a_process_of_its_own(tmp_path):
    config = small_config()
    config["model"]["layers"] = [{"type": "pool"}]
    del config["precision"]
    arguments = ["run", write_config(tmp_path, config), "--data", write_events(tmp_path), "--out", "new/run"]
    result = subprocess.run(
        [sys.executable, "-m", "garnet_edge", *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    for text in (
        "is_pion AUC",
        "events checked",
        "bits differing",
        "latency",
        "interval",
        "LUT",
        "new/run/report.html",
        "new/run/hls",
        "new/run/rtl",
    ):
        assert text in result.stdout
    bars = [
        "Float training",
        "Choosing widths",
        "Quantized training",
        "Converting",
        "Compiling",
        "Verifying",
        "Noise and dead cells",
        "Reporting",
    ]
    assert [line[:22].strip() for line in result.stderr.splitlines()] == bars


@pytest.mark.parametrize(
    "arguments", [["--help"], ["run", "--help"], ["run", "no-such-preset", "--out", "x"], ["verify", "."]], ids=" ".join
)
def test_help_and_mistakes_do_not_wait_for_tensorflow(arguments, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "garnet_edge", *arguments]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == (0 if "--help" in arguments else 2)
    assert not any(word in result.stderr for word in ("tensorflow", "Traceback"))
    assert ("numpy" in result.stderr) == ("--help" not in arguments)


def test_every_engine_predicts_from_a_moved_folder(cli, run_copy, tmp_path):
    arrays = event_arrays(5)
    events = write_events(tmp_path, {"hits": arrays["hits"], "n_hits": arrays["n_hits"]})
    results = {}
    for engine in ("float", "quantized", "emulation", "csim", "rtl"):
        assert cli("predict", run_copy, events, "--engine", engine, "--out", tmp_path / "out.npz")[0] == 0
        results[engine] = dict(np.load(tmp_path / "out.npz"))
        assert {name: values.shape for name, values in results[engine].items()} == {"energy": (5,), "is_pion": (5,)}
    for engine in ("emulation", "csim", "rtl"):
        assert all(np.array_equal(results[engine][name], values) for name, values in results["quantized"].items())
    np.testing.assert_allclose(results["float"]["energy"], arrays["energy"], rtol=0.5)
    code, text = cli("predict", run_copy, events, "--out", events)
    assert (code, "is an input of this command" in text) == (2, True)

    write_events(tmp_path, {"hits": arrays["hits"][:0], "n_hits": arrays["n_hits"][:0]})
    for engine in ("quantized", "emulation", "csim", "rtl"):
        assert cli("predict", run_copy, events, "--engine", engine, "--out", tmp_path / "out.npz")[0] == 0
        assert np.load(tmp_path / "out.npz")["energy"].shape == (0,)


def test_convert_follows_the_config_and_keeps_other_files(cli, run_copy):
    write_config(run_copy, small_config() | {"hardware": {"part": "xcvu9p", "clock_ns": 3, "lanes": 5}})
    (run_copy / "hls/notes.txt").write_text("mine")
    assert cli("report", run_copy)[0] == 2
    assert cli("convert", run_copy)[0] == 0
    assert "LANES = 5" in (run_copy / "hls/firmware/myproject.h").read_text()
    assert (run_copy / "hls/notes.txt").read_text() == "mine"
    assert cli("verify", run_copy, "--no-rtl")[0] == cli("report", run_copy)[0] == 0
    content = json.loads((run_copy / "report.json").read_text())
    assert (content["part"]["name"], content["hardware"][0]["clock_ns"]) == ("xcvu9p-flga2104-2-e", 3)


def test_estimate_follows_the_folder_and_a_repeat_does_not_wait_for_tensorflow(cli, run_copy, tmp_path):
    converted = json.loads((run_copy / "report.json").read_text())["hardware"][0]
    code, text = cli("estimate", run_copy)
    assert (code, f"{converted['lut']:,}" in text, f"{converted['latency_cycles']} cycles" in text) == (0, True, True)
    command = [sys.executable, "-X", "importtime", "-m", "garnet_edge", "estimate", run_copy]
    repeat = subprocess.run(command, capture_output=True, text=True)
    assert (repeat.stdout, "tensorflow" in repeat.stderr) == (text, False)

    write_config(run_copy, small_config() | {"hardware": {"lanes": 4}, "budget": {"max_lut": 100}})
    code, text = cli("estimate", run_copy)
    assert (code, "max_lut of 100 is passed" in text, "3 cycles" in text) == (1, True, True)
    code, text = cli("estimate", write_config(tmp_path), "--data", write_events(tmp_path))
    assert (code, "random weights" in text) == (0, True)


def test_verify_exits_with_1_on_a_differing_bit(cli, run_copy):
    code, text = cli("verify", run_copy)
    assert (code, "Bit-exact" in text, "second" in text) == (0, True, True)
    host = run_copy / "hls/myproject_host.h"
    host.write_text(host.read_text().replace("f0.to_int64() *", "f0.to_int64() * 2 *", 1))
    code, text = cli("verify", run_copy)
    assert (code, "First difference: layer 'energy', event 0" in text) == (1, True)


def test_verify_exits_with_1_past_the_budget(cli, tmp_path):
    config = small_config() | {"precision": {"inputs": 2}, "budget": {"response_rms_growth": 0.05}}
    config["model"]["layers"] = [{"type": "pool"}]
    config["training"] = {"float": {"learning_rate": 0.05}, "quantized": {"epochs": 0}}
    code, text = cli(
        "train", write_config(tmp_path, config), "--data", write_events(tmp_path), "--out", tmp_path / "run"
    )
    assert (code, "response RMS" in text) == (0, True)
    code, text = cli("verify", tmp_path / "run")
    assert (code, "budget.response_rms_growth allows 0.05" in text) == (1, True)


def test_nothing_is_overwritten_unasked(cli, run_copy, tmp_path):
    (run_copy / "notes.txt").write_text("mine")
    before = snapshot(run_copy)
    same_run = [write_config(tmp_path), "--data", write_events(tmp_path)]
    for command in (["run", *same_run], ["train", *same_run], ["train", "garnet-trigger"], ["init", "garnet-trigger"]):
        code, text = cli(*command, "--out", run_copy)
        assert (code, "--overwrite" in text) == (2, True)
    assert cli("train", "no-such.yaml", "--out", run_copy, "--overwrite")[0] == 2
    assert "not a run folder" in cli("init", "garnet-trigger", "--out", tmp_path, "--overwrite")[1]
    assert snapshot(run_copy) == before

    assert cli("init", "garnet-trigger", "--out", run_copy, "--overwrite")[0] == 0
    kept = {"notes.txt", "run.json", "config.yaml", "float.keras", "quantized.keras", "test_events.npz"}
    assert {path.name for path in run_copy.iterdir()} == kept


def test_a_missing_compiler_is_found_before_training(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    code, text = cli("run", "garnet-trigger", "--out", tmp_path / "run")
    assert (code, text.count("\n"), "Install g++" in text) == (2, 1, True)
    assert not (tmp_path / "run").exists()


def test_a_wrong_qkeras_quantizer_is_found_before_training_and_leaves_the_folder_free(cli, tmp_path):
    config = write_config(tmp_path, small_config() | {"precision": {"weights": "ternary(alfa=1)"}})
    code, text = cli("train", config, "--data", write_events(tmp_path), "--out", tmp_path / "run")
    assert (code, "alfa" in text, "Float training" in text) == (2, True, False)
    assert cli("init", "garnet-trigger", "--out", tmp_path / "run")[0] == 0


def test_damaged_run_folders(cli, run_copy):
    (run_copy / "quantized.keras").write_bytes(b"cut off")
    assert "is not a whole Keras model" in cli("convert", run_copy)[1]
    (run_copy / "quantized.keras").unlink()
    assert "has no quantized.keras" in cli("verify", run_copy)[1]
    (run_copy / "run.json").write_text('{"format_version": 99}')
    assert "newer garnet-edge" in cli("report", run_copy)[1]


def test_without_the_open_tools_hls_works_and_the_rest_says_what_to_install(cli, run_copy, tmp_path, monkeypatch):
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name, **_: which(name) if name == "g++" else None)
    monkeypatch.setattr(tools, "find_spec", lambda _: None)
    assert cli("convert", run_copy)[0] == 0
    status, text = cli("verify", run_copy)
    assert (status, "The Verilog was not simulated. Install" in text) == (0, True)
    predict = ["predict", run_copy, run_copy / "test_events.npz", "--out", tmp_path / "out.npz", "--engine", "rtl"]
    for arguments in (["synth", run_copy], ["verify", run_copy, "--rtl"], predict):
        status, text = cli(*arguments)
        assert (status, "`rtl` extra" in text) == (2, True)


def test_verify_exits_with_1_on_a_fault_in_the_verilog_alone(cli, run_copy):
    source = run_copy / "rtl/src/myproject_datapath.v"
    source.write_text(source.read_text().replace("assign out0 = ", "assign out0 = ~"))
    status, text = cli("verify", run_copy)
    assert (status, "In the Verilog. First difference: layer 'energy', event 0" in text) == (1, True)
    assert cli("verify", run_copy, "--no-rtl")[0] == 0
