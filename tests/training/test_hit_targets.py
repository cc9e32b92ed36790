"""Raw counts in, and targets of every kind for each hit and event out."""

import numpy as np
import pytest

from garnet_edge.errors import DataError
from garnet_edge.rtl.manifest import RtlManifest
from garnet_edge.runs.report import report
from garnet_edge.runs.train import train
from garnet_edge.runs.verify import verify
from tests.examples import write_config, write_events

CONFIG = {
    "model": {
        "capacity": 6,
        "raw_inputs": True,
        "layers": [{"type": "dense", "name": "each", "units": 6, "activation": "relu"}, {"type": "pool"}],
        "outputs": {
            "bright": {"task": "classification", "per_hit": True, "inputs": "each"},
            "gain": {"task": "regression", "per_hit": True, "inputs": "each"},
            "drift": {"task": "value"},
        },
    },
    "precision": {"inputs": 9},
    "training": {"float": {"epochs": 40, "learning_rate": 0.03}, "quantized": {"epochs": 1}},
    "hardware": {"lanes": 1},
}


def arrays():
    random = np.random.default_rng(0)
    hits, counts = random.integers([0, -100], [255, 100], (600, 6, 2)), random.integers(1, 7, 600)
    real = np.arange(6) < counts[:, None]
    per_hit = {"bright": hits[..., 0] > 128, "gain": hits[..., 0] + 200.0}
    padded = {name: np.where(real, values, np.nan) for name, values in per_hit.items()}
    return {"hits": hits, "n_hits": counts, "drift": 30 * np.mean(hits[..., 1], axis=1, where=real), **padded}


def test_they_are_learned_and_the_port_takes_the_counts_as_they_are(tmp_path):
    given = arrays()
    run = train(write_config(tmp_path, CONFIG), tmp_path / "run", write_events(tmp_path, given))
    verify(run, rtl=False)
    content = report(run)
    figures = content.physics["firmware"]
    assert content.passed
    assert figures["bright"]["auc"].value > 0.98
    assert figures["gain"]["response_rms"].value < 0.1
    assert figures["drift"]["error_rms"].value < 0.2 * given["drift"].std()
    io = RtlManifest.read(run.rtl).interface
    assert (io.scaling.offsets, [form.step for form in io.input.formats]) == ((0, 0), list(io.scaling.scales))
    assert io.input.width == 2 * 9


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("hits", 0.5, "raw_inputs takes whole numbers from -256 to 255.* Feature 0 has 0.5"),
        ("hits", 256, "Feature 0 has 256"),
        ("bright", 2, "'bright' of event 0, hit 0 is 2.0, and must be 0 or 1"),
    ],
)
def test_what_they_cannot_take_is_named(tmp_path, name, value, message):
    given = arrays()
    given[name] = given[name].astype(float)
    given[name][:, 0] = value
    with pytest.raises(DataError, match=message):
        train(write_config(tmp_path, CONFIG), tmp_path / "run", write_events(tmp_path, given))
