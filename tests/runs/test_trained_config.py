"""A run's config must match its models, but for the sections that training does not fix."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from garnet_edge.config import PRESETS, load_config
from garnet_edge.errors import ConfigError
from garnet_edge.runs.folder import RunFolder
from garnet_edge.runs.stored_layers import list_layer_mismatches
from garnet_edge.runs.train import init
from garnet_edge.runs.trained_config import dump_trained_config
from tests.compatibility.archive import extract_released_directories

# Each edit, and the key that it changes: by the stored layers, then by the recorded config.
EDITS = [
    ("capacity: 5", "capacity: 8", "model.capacity", "model.capacity"),
    ("capacity: 5", "capacity: 5\n  raw_inputs: true", "model.raw_inputs", "model.raw_inputs"),
    ("activations: 11", "activations: 16", "precision.activations", "precision.activations"),
    ("activations: 11, ", "", "precision.activations", "precision.activations"),
    ("weights: 8", "weights: 8, learned: true", "precision.learned", "precision.learned"),
    ("weights: 9", "weights: 4", "model.layers.dense_9.precision.weights", "model.layers.7.precision.weights"),
    ("activations: 14", "activations: 9", "energy.precision.activations", "energy.precision.activations"),
    ("units: 3", "units: 4", "model.layers.first.units", "model.layers.0.units"),
    ("neighbours: 2", "neighbours: 2, metric: l1", "model.layers.second.metric", "model.layers.2.metric"),
    ("[hits, first]", "[first, hits]", "model.layers.pooled.inputs", "model.layers.6.inputs"),
    ("repeat: 2", "repeat: 3", "model.layers", "model.layers.4.repeat"),
    ("task: classification", "task: value", "model.outputs.is_pion.task", "model.outputs.is_pion.task"),
    ("    is_pion: {task: classification}\n", "", "model.outputs", "model.outputs.is_pion"),
    ("weights: 8", "weights: 8, inputs: 12", None, "precision.inputs"),
    ("task: regression", "task: value", None, "model.outputs.energy.task"),
    ("epochs: 40", "epochs: 50", None, "training.float.epochs"),
    ("[x, depth, e]", "[depth, x, e]", None, "data.features"),
    ("true_energy}", "true_energy, is_pion: other}", None, "data.targets.is_pion"),
    ("[x, depth, e]", "[X, Depth, E], keep_top: e, count: n, tree: T", None, None),
    ("type: exchange", "type: Exchange, mean_over: count", None, None),
    ("weights: 8", "weights: 8, truncate: false", None, None),
    ("lanes: 1}", "lanes: 2}\nbudget: {max_lut: 9}\ntrigger: {signal: 0}\nsearch: {trials: 2}", None, None),
]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return extract_released_directories(tmp_path_factory.mktemp("released"))


def copy_with_edit(source, directory, old, new):
    shutil.copytree(source, directory, ignore=shutil.ignore_patterns("hls", "rtl"))
    text = (source / "config.yaml").read_text()
    assert old in text
    (directory / "config.yaml").write_text(text.replace(old, new))
    return directory


def assert_config_is_refused_for(directory, key):
    if key is None:
        assert RunFolder.open(directory).config == load_config(directory / "config.yaml")
        return
    with pytest.raises(ConfigError, match=rf"{re.escape(key)}\b.*retrain"):
        RunFolder.open(directory).config  # noqa: B018


@pytest.mark.parametrize(("old", "new", "stored_key", "recorded_key"), EDITS, ids=lambda value: str(value)[:20])
def test_an_edit_is_named(released, tmp_path, old, new, stored_key, recorded_key):
    directory = copy_with_edit(released / "run", tmp_path / "run", old, new)
    assert_config_is_refused_for(directory, stored_key)
    record = json.loads((directory / "run.json").read_text())
    record["config"] = dump_trained_config(load_config(released / "run/config.yaml"))
    (directory / "run.json").write_text(json.dumps(record))
    assert_config_is_refused_for(directory, recorded_key)


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [("capacity: 5", "capacity: 6", "model.capacity"), ("weights: 14", "weights: 5", "precision.weights")],
)
def test_an_edit_of_a_released_import_is_named(released, tmp_path, old, new, key):
    assert_config_is_refused_for(copy_with_edit(released / "imported", tmp_path / "run", old, new), key)


@pytest.mark.parametrize("preset", sorted(PRESETS.glob("*/")), ids=lambda path: path.name)
def test_shipped_models_match_their_configs(preset):
    config = load_config(preset / "config.yaml")
    assert list_layer_mismatches(config, preset / "float.keras", preset / "quantized.keras") == []


def test_a_preset_can_be_told_the_columns_of_the_users_files(tmp_path):
    config = init("garnet-tiny", tmp_path).path / "config.yaml"
    config.write_text(config.read_text() + "data: {features: [a, b, c, d], targets: {energy: truth}, shower: seed}")
    assert RunFolder.open(tmp_path).config.data.targets == {"energy": "truth"}


def test_every_command_refuses_an_edited_config(cli, released, tmp_path):
    directory = copy_with_edit(released / "run", tmp_path / "run", "capacity: 5", "capacity: 8")
    for arguments in (
        *([name] for name in ("estimate", "convert", "verify", "report", "synth", "build", "compare")),
        ["patterns", "--out", tmp_path / "patterns"],
        ["predict", released / "events.npz", "--out", tmp_path / "out.npz"],
    ):
        status, text = cli(arguments[0], directory, *arguments[1:])
        assert (status, "model.capacity is 8, but was 5" in text) == (2, True), arguments[0]
    command = [sys.executable, "-X", "importtime", "-m", "garnet_edge", "convert", directory]
    errors = subprocess.run(command, capture_output=True, text=True).stderr
    assert ("retrain" in errors, "tensorflow" in errors) == (True, False)
