"""What makes a run fail, and that every output format says so."""

import csv
import json
import shutil

import numpy as np
import pytest
from rich.console import Console

from garnet_edge.cli import tables
from garnet_edge.physics.bootstrap import Measurement
from garnet_edge.reports.content import list_untrained_outputs
from garnet_edge.runs import verify
from tests.examples import event_arrays, pooling_config, write_config, write_events


@pytest.fixture
def run_directory(smallest_run, tmp_path, monkeypatch):
    monkeypatch.setattr(verify, "look_for", lambda _: None)
    return shutil.copytree(smallest_run.path, tmp_path / "run")


def read_failed_checks(directory):
    return [
        check["name"] for check in json.loads((directory / "report.json").read_text())["checks"] if not check["passed"]
    ]


def test_missed_clock_and_unused_limit_fail_in_every_format(cli, run_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "console", Console(width=200, markup=False))
    write_config(run_directory, pooling_config() | {"hardware": {"clock_ns": 1}, "budget": {"accuracy_loss": 0.5}})
    assert cli("convert", run_directory)[0] == 0
    status, output = cli("report", run_directory)
    assert (status, read_failed_checks(run_directory)) == (1, ["accuracy_loss", "logic_ns"])
    assert "budget.accuracy_loss cannot be judged" in output
    assert "the clock of 1 ns is missed" in output

    cli("compare", run_directory, "--out", tmp_path / "comparison.md")
    files = [*(run_directory / f"report.{suffix}" for suffix in ("html", "md", "csv")), tmp_path / "comparison.md"]
    names = [check["name"] for check in json.loads((run_directory / "report.json").read_text())["checks"]]
    assert {"auc_loss of is_pion", "response_rms_growth of energy"} < set(names)
    for text in (output, *(file.read_text().replace("\\", "") for file in files)):
        assert [name for name in names if name not in text] == []
    rows = csv.DictReader((run_directory / "report.csv").read_text().splitlines())
    assert [row["figure"] for row in rows if row["passed"] == "False"] == ["accuracy_loss", "logic_ns"]


def test_verify_judges_missing_truth_on_the_test_events_and_fails_on_one_class(cli, run_directory, tmp_path):
    arrays = event_arrays(50)
    status, output = cli("verify", run_directory, "--data", write_events(tmp_path, arrays | {"is_pion": np.ones(50)}))
    assert (status, "the events have only one class" in output) == (1, True)
    del arrays["is_pion"]
    assert cli("verify", run_directory, "--data", write_events(tmp_path, arrays))[0] == 0
    checks = json.loads((run_directory / "verification.json").read_text())["accuracy"]
    assert {check["output"]: check["source"] for check in checks} == {
        "energy": "Keras",
        "is_pion": "Keras, on test_events.npz",
    }


def test_import_that_two_bit_weights_ruin_fails_by_default(cli, run_directory, tmp_path):
    (tmp_path / "settings.yaml").write_text("precision: {inputs: 12, activations: 12, weights: 2, tables: 10}")
    options = [
        "--data",
        write_events(tmp_path),
        "--settings",
        tmp_path / "settings.yaml",
        "--out",
        tmp_path / "imported",
    ]
    assert cli("import", run_directory / "float.keras", *options)[0] == 0
    assert cli("report", tmp_path / "imported")[0] == 1
    assert "output_deviation of energy" in read_failed_checks(tmp_path / "imported")


@pytest.mark.parametrize(
    ("metric", "value", "expected_count"),
    [("response_rms", 54, 1), ("response_rms", 0.2, 0), ("auc", 0.48, 1), ("auc", 0.9, 0), ("auc", np.nan, 0)],
)
def test_float_model_that_has_not_learned_gets_a_warning(metric, value, expected_count):
    warnings = list(list_untrained_outputs({"y": {metric: Measurement.of(value, 0.01)}}))
    assert ["has not learned output 'y'" in warning for warning in warnings] == [True] * expected_count
