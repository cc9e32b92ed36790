"""The config that `inspect` writes is accepted with its file, or `inspect` says why not."""

import numpy as np
import pytest

from garnet_edge.config import load_config
from garnet_edge.data.layout import Layout
from garnet_edge.data.splits import load_splits
from garnet_edge.runs.inspect import inspect

EVENT_COUNT = 200


def write_table(tmp_path, hit_columns, event_columns=None, first_hit_count=4):
    """A CSV file with 4 hits in each event but the first. A column of `hit_columns` that is None is random."""
    random, events = np.random.default_rng(0), np.arange(EVENT_COUNT).repeat([first_hit_count] + [4] * 199)
    event_columns = {"label": np.arange(EVENT_COUNT) % 2} if event_columns is None else event_columns
    columns = {"event": events} | {name: values[events] for name, values in event_columns.items()}
    for name, value in hit_columns.items():
        columns[name] = random.exponential(size=len(events)) if value is None else np.resize(value, len(events))
    np.savetxt(tmp_path / "hits.csv", np.column_stack([*columns.values()]), "%.9g", ",", header=",".join(columns))
    return tmp_path / "hits.csv"


def propose_config(path, **layout):
    survey, _ = inspect(path, path.with_name("config.yaml"), Layout(**layout))
    assert survey.refusal is None
    return load_config(path.with_name("config.yaml"))


@pytest.mark.parametrize("name", ["hitEnergy", "E", "tower_et", "Jet_pT", "energy_GeV", "E [MeV]", "edep"])
def test_hits_are_ranked_by_an_energy(tmp_path, name):
    config = propose_config(write_table(tmp_path, {"x": None, name: None, "time": None}, first_hit_count=40))
    assert (config.data.keep_top, config.model.capacity) == (name, 4)


def test_without_an_energy_the_capacity_holds_every_hit(tmp_path):
    columns = dict.fromkeys(["time", "eta", "sigma_e", "pt_err", "offset"]) | {"charge": [-1, 1], "e": [0, 1]}
    config = propose_config(write_table(tmp_path, columns, first_hit_count=40))
    assert (config.data.keep_top, config.model.capacity) == (None, 64)


def test_an_unnamed_feature_is_no_energy_and_metadata_is_no_column(tmp_path):
    arrays = {"edges": np.arange(5.0), "version": 3, "hits": np.ones((200, 40, 2)), "n_hits": [40] + [4] * 199}
    np.savez(tmp_path / "events.npz", **arrays, label=np.arange(200) % 2)
    config = propose_config(tmp_path / "events.npz")
    assert (config.data.keep_top, config.model.capacity, list(config.model.outputs)) == (None, 64, ["label"])


def test_stated_features_decide_the_capacity(tmp_path):
    np.savez(tmp_path / "events.npz", a=np.ones((20, 2)), b=np.ones((20, 9)), n_hits=[9] * 20, y=np.arange(20) / 7)
    config = propose_config(tmp_path / "events.npz", features=["B"])
    assert (config.data.features, config.model.capacity) == (("b",), 16)


def test_tasks_constant_features_and_layers(tmp_path):
    values = np.linspace(0, 1, EVENT_COUNT)
    targets = {"signed": values - 0.5, "from_zero": values, "positive": values + 1, "garnet_1": values}
    path = write_table(tmp_path, {"x": None, "layer": 3}, targets)
    config = propose_config(path)
    tasks = {config.data.targets.get(name, name): output.task for name, output in config.model.outputs.items()}
    assert tasks == {"signed": "value", "from_zero": "value", "positive": "regression", "garnet_1": "value"}
    assert config.data.features == ("x", "layer")
    assert np.array_equal(np.unique(load_splits(config, path).test.hits[..., 1]), [3])
    assert [layer.mean_over for layer in config.model.layers] == ["capacity", "capacity"]
    assert "precision" not in path.with_name("config.yaml").read_text()


@pytest.mark.parametrize(
    ("hit_columns", "event_columns", "first_hit_count", "reason"),
    [
        ({"x": None}, {}, 4, "No column looks like a target"),
        ({"x": None}, {"label": np.arange(EVENT_COUNT) < 2}, 4, "198 events of class 0 and 2 events of class 1"),
        ({"x": [1, 2, np.inf]}, None, 4, "is not finite"),
        ({"x": None}, None, 5000, "data.keep_top"),
    ],
)
def test_a_config_that_run_would_refuse_is_announced(
    cli, tmp_path, hit_columns, event_columns, first_hit_count, reason
):
    path = write_table(tmp_path, hit_columns, event_columns, first_hit_count)
    status, text = cli("inspect", path, "--out", tmp_path / "config.yaml")
    assert (status, "will refuse" in text, reason in text) == (0, True, True)


def test_events_of_one_hit_with_long_ids(tmp_path):
    rows = (f"{2**63 + index},{index / 7},{index % 2}\n" for index in range(20))
    (tmp_path / "hits.csv").write_text("eventID,x,label\n" + "".join(rows))
    config = propose_config(tmp_path / "hits.csv")
    assert (config.data.features, len(load_splits(config, tmp_path / "hits.csv").training)) == (("x",), 14)


def test_a_target_that_is_given_in_each_events_first_row_is_proposed(tmp_path):
    rows = (f"{index},0.5,{index + 0.5}\n{index},0.25,\n" for index in range(20))
    (tmp_path / "hits.csv").write_text("event,x,energy\n" + "".join(rows))
    assert propose_config(tmp_path / "hits.csv").model.outputs["energy"].task == "regression"
