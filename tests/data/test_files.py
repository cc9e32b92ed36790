import numpy as np
import pytest

from garnet_edge.config import Config, load_config
from garnet_edge.data import files
from garnet_edge.data.splits import load_splits
from garnet_edge.errors import DataError
from tests.examples import event_arrays, small_config, write_events

CONFIG = Config.model_validate(small_config())


def splits_of(folder, arrays):
    return load_splits(CONFIG, write_events(folder, arrays))


def assert_apart(splits, events):
    parts = (splits.training, splits.validation, splits.test)
    showers = [set(part.columns["shower"]) for part in parts]
    assert sum(map(len, showers)) == len(set.union(*showers))
    assert sum(map(len, parts)) == events
    assert min(map(len, parts)) > events / 20


def test_no_shower_is_in_two_parts(tmp_path):
    embedded = sum(len(np.load(file)["n_hits"]) for file in files.SAMPLES.glob("clusters_*.npz"))
    assert_apart(load_splits(load_config("garnet-trigger"), None), embedded)
    assert_apart(splits_of(tmp_path, event_arrays()), 600)


def test_without_showers_each_event_stands_alone(tmp_path):
    arrays = event_arrays()
    del arrays["shower"]
    splits = splits_of(tmp_path, arrays)
    assert (len(splits.training), len(splits.validation), len(splits.test)) == (420, 90, 90)


SAVED_OTHERWISE = {
    "upper case": lambda arrays: {name.upper(): values for name, values in arrays.items()},
    "columns": lambda arrays: {name: x[:, None] if x.ndim == 1 else x for name, x in arrays.items()},
    "float counts": lambda arrays: arrays | {"n_hits": arrays["n_hits"].astype(np.float32)},
    "boolean labels": lambda arrays: arrays | {"is_pion": arrays["is_pion"] > 0},
    "big-endian": lambda arrays: arrays | {"hits": arrays["hits"].astype(">f8")},
    "more padding": lambda arrays: (
        arrays | {"hits": np.pad(arrays["hits"], [(0, 0), (0, 5), (0, 0)], constant_values=np.nan)}
    ),
    "other arrays": lambda arrays: arrays | {"notes": np.array([{}], object)},
}


@pytest.mark.parametrize("form", SAVED_OTHERWISE)
def test_files_saved_otherwise_give_the_same_events(form, tmp_path):
    clean, other = (splits_of(tmp_path, x).test for x in (event_arrays(), SAVED_OTHERWISE[form](event_arrays())))
    assert np.array_equal(clean.hits, other.hits)
    assert np.array_equal(clean.counts, other.counts)
    assert all(np.array_equal(clean.columns[name], other.columns[name]) for name in clean.columns)


def changed(name, index, value):
    def change(arrays):
        arrays[name] = arrays[name].astype(float)
        arrays[name][index] = value
        return arrays

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: {name: x[name] for name in x if name != "energy"}, "no column 'energy'. It has: hits"),
        (lambda x: x | {"hits": x["hits"][:, 0]}, r"'hits' must have shape"),
        (lambda x: x | {"energy": x["energy"][:5]}, "'energy' must have one value for each of the 600"),
        (lambda x: x | {"is_pion": x["is_pion"].astype(str)}, "'is_pion' must hold numbers"),
        (lambda x: x | {"energy": x["energy"].astype(object)}, "plain arrays"),
        (lambda x: {"HITS": x["hits"], "Hits": x.pop("hits"), **x}, "could both be 'hits'"),
        (lambda x: x | {"shower": x["shower"] % 2}, "2 showers are too few"),
        (lambda x: {name: values[:0] for name, values in x.items()}, "0 showers are too few"),
        (lambda x: x | {"hits": np.tile(x["hits"], (1, 2, 1)), "n_hits": x["n_hits"] * 2}, "at most 12, the model's"),
        (changed("n_hits", 7, 13), "'n_hits' of event 7 is 13.0"),
        (changed("n_hits", 7, -1), "'n_hits' of event 7"),
        (changed("n_hits", 7, 2.5), "'n_hits' of event 7"),
        (changed("hits", (9, 2, 0), np.nan), "Hit 2 of event 9 is not finite"),
        (changed("energy", 3, 0), "'energy' of event 3 is 0.0"),
        (changed("is_pion", 3, 211), "must be 0 or 1"),
        (changed("shower", 3, np.nan), "'shower' of event 3"),
    ],
)
def test_bad_content_names_its_cause(change, message, tmp_path):
    with pytest.raises(DataError, match=message):
        splits_of(tmp_path, change(event_arrays()))


def test_bad_files_name_their_cause(tmp_path, monkeypatch):
    path = write_events(tmp_path)
    whole = path.read_bytes()
    for content in (b"", b"x,y\n1,2\n", whole[: len(whole) // 2], whole[:5000] + b"?" * 9 + whole[5009:]):
        path.write_bytes(content)
        with pytest.raises(DataError, match=r"events\.npz: it is not a whole"):
            load_splits(CONFIG, path)
    with pytest.raises(DataError, match="no such file"):
        load_splits(CONFIG, tmp_path / "absent.npz")
    monkeypatch.setattr(files, "MOST_BYTES", 1000)
    with pytest.raises(DataError, match="unpack to more than"):
        load_splits(CONFIG, write_events(tmp_path))
