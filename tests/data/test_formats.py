"""The same events in every format."""

import awkward as ak
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot

from garnet_edge.config import load_config
from garnet_edge.data import files, storage
from garnet_edge.data.layout import Layout
from garnet_edge.data.splits import load_splits
from garnet_edge.errors import DataError
from garnet_edge.runs.inspect import inspect
from tests.examples import event_arrays

FEATURES = ["x", "depth", "E"]
TASKS = {"energy": "regression", "is_pion": "classification"}
LAYOUT = Layout(features=FEATURES, targets={"energy": "true E"}, shower="run")
ARRAYS = event_arrays(60)
ARRAYS["n_hits"][5], ARRAYS["hits"][5] = 0, 0
COUNTS = ARRAYS["n_hits"]
PER_EVENT = {"true E": ARRAYS["energy"], "is_pion": ARRAYS["is_pion"], "run": ARRAYS["shower"]}
PADDED = dict(zip(FEATURES, np.moveaxis(ARRAYS["hits"], -1, 0), strict=True))
LISTS = {name: [row[:count] for row, count in zip(rows, COUNTS, strict=True)] for name, rows in PADDED.items()}
JAGGED = {name: ak.unflatten(np.concatenate(rows), COUNTS) for name, rows in LISTS.items()}
# An event without hits has one row, with no features.
ROWS = {name: np.repeat(x, np.maximum(COUNTS, 1)) for name, x in {"event": 2**60 + np.arange(60), **PER_EVENT}.items()}
ROWS |= {name: np.concatenate([row if len(row) else [np.nan] for row in rows]) for name, rows in LISTS.items()}
CSV = (
    "\n".join(
        [",".join(ROWS), *(",".join(map(str, row)).replace("nan", "") for row in zip(*ROWS.values(), strict=True))]
    )
    + "\n"
)


def hdf5(path, columns):
    with h5py.File(path, "w") as file:
        for name, values in columns.items():
            if isinstance(values, list):
                file.create_dataset(f"events/{name}", (len(values),), h5py.vlen_dtype("f4"))[...] = values
            else:
                file[f"events/{name}"] = values


def root(path, columns, tuple_=False):
    with uproot.recreate(path) as file:
        (file.mkrntuple if tuple_ else file.mktree)("Events", columns)


def dat(path):
    np.savetxt(path, np.column_stack([ARRAYS["hits"].reshape(60, -1), *PER_EVENT.values(), COUNTS]), "%.17g")


WRITERS = {
    "own.npz": lambda path: np.savez(path, **ARRAYS),
    "by_columns.npz": lambda path: np.savez(path, **ARRAYS | {"hits": np.asfortranarray(ARRAYS["hits"])}),
    "named.npz": lambda path: np.savez_compressed(path, **PADDED, **PER_EVENT, n_hits=COUNTS),
    "padded.h5": lambda path: hdf5(path, PADDED | PER_EVENT | {"n_hits": COUNTS}),
    "lists.HDF5": lambda path: hdf5(path, LISTS | PER_EVENT),
    "table.h5": lambda path: hdf5(path, {"table": np.rec.fromarrays(list(ROWS.values()), names=list(ROWS))}),
    "tree.root": lambda path: root(path, JAGGED | PER_EVENT),
    "tuple.root": lambda path: root(path, JAGGED | PER_EVENT, tuple_=True),
    "lists.parquet": lambda path: pq.write_table(pa.table(LISTS | PER_EVENT), path),
    "rows.parquet": lambda path: pq.write_table(pa.table(ROWS), path),
    "plain.csv": lambda path: path.write_text(CSV),
    "german.csv": lambda path: path.write_text(CSV.replace(",", ";").replace(".", ","), "utf-8-sig", newline="\r\n"),
    "titled.tsv": lambda path: path.write_text("Hits of run 7, in cm\n\n" + CSV.upper().replace(",", "\t") + "\t\t\n"),
    "units.csv": lambda path: path.write_text(
        CSV.replace("is_pion", "Is Pion").replace("\n", "\n-,GeV,-,-,cm,cm,GeV\n", 1)
    ),
    "lines.dat": dat,
}


def written(folder, name):
    WRITERS[name](folder / name)
    return folder / name


def read(paths, capacity=12, **layout):
    layout = LAYOUT.model_copy(update={"after_hits": (*PER_EVENT, "n_hits"), **layout})
    return files.read_events(paths, capacity, None, TASKS, layout=layout)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(files, "HITS_PER_CHUNK", 200)
    monkeypatch.setattr(files, "ROWS_PER_CHUNK", 50)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_events(tmp_path, name):
    events = read(written(tmp_path, name))
    for key, values in {"hits": events.hits, "n_hits": events.counts, **events.columns}.items():
        assert np.array_equal(values, ARRAYS[key]), key
    assert len(events.columns) == 3


@pytest.mark.parametrize("name", ["own.npz", "padded.h5", "tree.root", "lists.parquet", "plain.csv", "lines.dat"])
def test_a_cut_off_file_is_named(tmp_path, name):
    path = written(tmp_path, name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 13])
    with pytest.raises(DataError, match=rf"{name}: (it is not a whole|line \d+|data.tree)"):
        read(path)


@pytest.mark.parametrize("name", ["own.npz", "tree.root", "plain.csv"])
def test_events_with_too_many_hits_keep_the_top_ones_in_their_order(tmp_path, name, capsys):
    path = written(tmp_path, name)
    with pytest.raises(DataError, match=r"at most 8, .* data\.keep_top"):
        read(path, 8)
    events = read(path, 8, keep_top="e")
    assert f"{(COUNTS > 8).sum()} of 60 events have more than 8 hits" in capsys.readouterr().err
    for kept, count, hits, given in zip(events.hits, events.counts, ARRAYS["hits"], COUNTS, strict=True):
        least = np.sort(hits[:given, 2])[-8:].min(initial=np.inf)
        assert np.array_equal(kept[:count], hits[:given][hits[:given, 2] >= least])


def test_several_files_and_more_than_memory_holds(tmp_path, monkeypatch):
    paths = [written(tmp_path, name) for name in ("tree.root", "plain.csv", "own.npz")]
    monkeypatch.setenv("GARNET_EDGE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(storage, "MOST_BYTES_IN_MEMORY", 3000)
    events = read(paths)
    odd = events.take(np.arange(180) % 2 == 1)
    assert all(isinstance(part.hits.base, np.memmap) for part in (events, odd))
    assert np.array_equal(odd.hits, np.tile(ARRAYS["hits"][1::2], (3, 1, 1)))
    assert not any((tmp_path / "cache").iterdir())
    with pytest.raises(DataError, match="given twice"):
        read([*paths, paths[0]])
    np.savez(paths[2], **ARRAYS | {"hits": ARRAYS["hits"][..., :2]})
    with pytest.raises(DataError, match=r"own\.npz: it differs from .*tree\.root in having 'hits'"):
        read(paths)


def with_cell(line, column, text):
    lines = [row.split(",") for row in CSV.splitlines()]
    lines[line][list(ROWS).index(column)] = text
    return "\n".join(",".join(row) for row in lines)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_cell(-1, "E", "nan"), f"Hit {COUNTS[-1] - 1} of event 59 is not finite"),
        (with_cell(2, "x", ""), "Hit 1 of event 0 is not finite"),
        (with_cell(2, "x", "n/a"), "'x' must hold numbers, and holds 'n/a'"),
        (with_cell(2, "x", '"1,234"'), "'1,234' of 'x' in line 3 is ambiguous"),
        (with_cell(2, "true E", "1"), "'true E' must have one value an event, and event 0"),
        (CSV + CSV.splitlines()[1], "do not follow each other"),
        (CSV.replace("depth", "z"), "no column 'depth'. It has: event, true E"),
        (CSV.partition("\n")[2], "no row of column names"),
    ],
    ids=lambda text: text[-20:].strip(),
)
def test_a_bad_table_names_its_cause(tmp_path, text, message):
    (tmp_path / "bad.csv").write_text(text)
    with pytest.raises(DataError, match=rf"bad\.csv: .*{message}"):
        read(tmp_path / "bad.csv")


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "lines.dat"])
def test_inspect_writes_a_config_that_reads_the_file(tmp_path, name):
    path, out = written(tmp_path, name), tmp_path / "config.yaml"
    found, wrote = inspect(path, out)
    assert (wrote, len(found.counts), found.counts.max()) == (True, 60, 12)
    config = load_config(out)
    assert [output.task for output in config.model.outputs.values()] in (
        list(TASKS.values()),
        list(TASKS.values())[::-1],
    )
    splits = load_splits(config, path)
    assert splits.training.hits.shape[1:] == (16, 3)
    assert sum(part.counts.sum() for part in (splits.training, splits.validation, splits.test)) == COUNTS.sum()
    out.write_text("mine")
    assert (inspect(path, out)[1], out.read_text()) == (False, "mine")
