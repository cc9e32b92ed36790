"""What users stored with release 0.1.0 opens whole, and gives the same bits."""

import json

import numpy as np
import pytest

from garnet_edge.runs.convert import convert, is_outdated
from garnet_edge.runs.folder import RunFolder
from garnet_edge.runs.importing import import_model
from garnet_edge.runs.predict import predict
from garnet_edge.runs.report import report
from garnet_edge.runs.search import search
from garnet_edge.runs.train import train
from garnet_edge.runs.verify import verify
from garnet_edge.training.trainer import Trainer

DIRECTORIES = {"run": "run", "trial": "search/trial-000", "imported": "imported"}


def assert_released_bits(released, name, engine):
    actual = predict(RunFolder.open(released / DIRECTORIES[name]), released / "events.npz", engine)
    with np.load(released / f"predictions/{name}_quantized.npz") as expected:
        assert all(np.array_equal(actual[output], values) for output, values in expected.items()), engine


def list_key_paths(node):
    """The path of every key in JSON data, without list indices."""
    if isinstance(node, list):
        return {path for item in node for path in list_key_paths(item)}
    items = node.items() if isinstance(node, dict) else ()
    return {(key, *path) for key, value in items for path in {(), *list_key_paths(value)}}


@pytest.mark.parametrize("name", DIRECTORIES)
def test_models_predict_as_released(released, name):
    for engine in ("quantized", "emulation"):
        assert_released_bits(released, name, engine)
    actual = predict(RunFolder.open(released / DIRECTORIES[name]), released / "events.npz", "float")
    with np.load(released / f"predictions/{name}_float.npz") as expected:
        for output, values in expected.items():  # The last bits of float32 depend on the processor.
            np.testing.assert_allclose(actual[output], values, rtol=1e-4, atol=1e-5)


def test_stored_firmware_is_reported_and_verified_without_conversion(released):
    run = RunFolder.open(released / "run")
    sources = {path: path.read_bytes() for path in [*run.hls.glob("firmware/*.*"), *run.rtl.glob("src/*")]}
    stored_report = json.loads((run.path / "report.json").read_text())
    assert not is_outdated(run)
    assert report(run).passed
    new_report = json.loads((run.path / "report.json").read_text())
    assert list_key_paths(stored_report) <= list_key_paths(new_report)
    for output, figures in stored_report["physics"]["firmware"].items():
        for name, figure in figures.items():
            assert new_report["physics"]["firmware"][output][name]["value"] == pytest.approx(figure["value"])
    assert verify(run).passed
    assert_released_bits(released, "run", "csim")
    assert {path: path.read_bytes() for path in sources} == sources


def test_reconverted_firmware_gives_the_released_bits(released):
    run = RunFolder.open(released / "run")
    convert(run)
    assert verify(run, rtl=False).passed
    assert_released_bits(released, "run", "csim")


def test_search_is_extended(released):
    (stored_trial,) = json.loads((released / "search/search.json").read_text())["trials"]
    record = search(released / "small.yaml", released / "search", released / "events.npz", trials=2, jobs=1)
    assert [trial.outcome.state for trial in record.trials] == ["fits", "fits"]
    assert record.trials[0].outcome.validation_loss == stored_trial["outcome"]["validation_loss"]
    assert record.trials[0].design == stored_trial["design"] != record.trials[1].design
    assert_released_bits(released, "trial", "quantized")


@pytest.mark.parametrize("phase", ["float", "quantized", "import"])
def test_interrupted_training_resumes(released, phase, monkeypatch):
    epochs, run_epoch = [], Trainer.run_epoch

    def record_epoch(trainer, epoch):
        epochs.append((trainer.model.name, epoch))
        run_epoch(trainer, epoch)

    monkeypatch.setattr(Trainer, "run_epoch", record_epoch)
    directory, events = released / f"interrupted_{phase}", released / "events.npz"
    if phase == "import":
        model = released / "search/trial-000/float.keras"
        run = import_model(model, None, events, directory, settings=released / "import.yaml", epochs=3)
        assert [epoch for _, epoch in epochs] == [2, 3]
    else:
        run = train(released / "small.yaml", directory, events)
        assert epochs[0] == (phase, 2)
    actual = predict(run, released / "events.npz", "quantized")["is_pion"]
    with np.load(released / "predictions/trial_float.npz") as uninterrupted:
        assert np.abs(actual - uninterrupted["is_pion"]).mean() < 0.03
