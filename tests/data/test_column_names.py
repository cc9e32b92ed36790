"""A mistyped name is an error that names it and its nearest match. It never selects another column."""

import re

import h5py
import numpy as np
import pytest
import uproot

from garnet_edge.data.files import read_events
from garnet_edge.data.layout import Layout
from garnet_edge.errors import DataError

TASKS = {"energy": "regression"}
ROW = np.arange(1.0, 7)
COUNTS = np.array([1, 2, 3] * 2)
COLUMNS = {"hit_x": np.ones((6, 3)), "ncells": COUNTS, "gen_energy": 10 * ROW, "seed": np.arange(6) // 2}
DEFAULT_COLUMNS = {"hits": np.zeros((6, 3, 1)), "n_hits": np.full(6, 3), "energy": ROW, "shower": np.arange(6)}
LAYOUT = {"features": ["hit_x"], "count": "ncells", "targets": {"energy": "gen_energy"}, "shower": "seed"}


def write_columns(path, columns):
    if path.suffix == ".npz":
        np.savez(path, **columns)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update({f"Events/{name}": values for name, values in columns.items()})
    else:
        with uproot.recreate(path) as file:
            file.mktree("Events", {name: np.dtype((x.dtype, x.shape[1:])) for name, x in columns.items()})
            file["Events"].extend(columns)
    return path


def read_columns(path, columns, targets_optional=False, **changes):
    return read_events(write_columns(path, columns), 3, None, TASKS, targets_optional, Layout(**LAYOUT | changes))


@pytest.mark.parametrize("targets_optional", [False, True])
@pytest.mark.parametrize("suffix", [".npz", ".h5", ".root"])
@pytest.mark.parametrize(
    ("change", "mistyped", "nearest"),
    [
        ({"features": ["hitx"]}, "hitx", "hit_x"),
        ({"count": "n_cell"}, "n_cell", "ncells"),
        ({"targets": {"energy": "genEnergy"}}, "genEnergy", "gen_energy"),
        ({"shower": "sed"}, "sed", "seed"),
    ],
)
def test_a_mistyped_column_is_named_with_its_nearest_match(
    tmp_path, suffix, targets_optional, change, mistyped, nearest
):
    with pytest.raises(DataError, match=rf"no column '{mistyped}'.*nearest match is '(Events/)?{nearest}'"):
        read_columns(tmp_path / f"events{suffix}", COLUMNS | DEFAULT_COLUMNS, targets_optional, **change)


def test_a_stated_target_is_required_for_training_even_beside_the_default(tmp_path):
    with pytest.raises(DataError, match=r"no column 'gen_energy'.*data\.targets\.energy"):
        read_columns(tmp_path / "events.npz", DEFAULT_COLUMNS, features=None, count=None, shower=None)


@pytest.mark.parametrize("features", [["hit_x"], None])
def test_a_runs_test_events_are_read_whatever_the_layout(tmp_path, features):
    events = read_columns(tmp_path / "test_events.npz", DEFAULT_COLUMNS, targets_optional=True, features=features)
    assert (events.counts.tolist(), events.columns["energy"].tolist()) == ([3] * 6, ROW.tolist())


def test_a_file_without_truth_has_none_although_a_column_has_the_outputs_name(tmp_path):
    columns = {"hit_x": COLUMNS["hit_x"], "ncells": COUNTS, "energy": ROW}
    events = read_columns(tmp_path / "events.npz", columns, targets_optional=True)
    assert (events.counts.tolist(), events.columns) == (COUNTS.tolist(), {})


@pytest.mark.parametrize(
    ("name", "flag", "value", "message"),
    [
        ("events.root", "--features", "hit_z", "no column 'hit_z'. .* nearest match is 'hit_x'"),
        ("events.root", "--tree", "Evnts", "no tree 'Evnts'. .* nearest match is 'Events'"),
        ("events.h5", "--tree", "Evnts", "no group 'Evnts'. .* nearest match is 'Events'"),
        ("events.npz", "--tree", "Events", "no tree 'Events'"),
        ("events.csv", "--event", "bunch_di", "no column 'bunch_di'. .* nearest match is 'bunch_id'"),
    ],
)
def test_inspect_names_a_mistyped_flag(cli, tmp_path, name, flag, value, message):
    if name.endswith(".csv"):
        (tmp_path / name).write_text("event,bunch_id,x\n1,1,0.5\n1,1,0.25\n")
    else:
        write_columns(tmp_path / name, COLUMNS)
    status, text = cli("inspect", tmp_path / name, flag, value, "--out", tmp_path / "config.yaml")
    assert (status, bool(re.search(message, text)), (tmp_path / "config.yaml").exists()) == (2, True, False)
