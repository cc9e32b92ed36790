"""A table's numbers mean the same in every chunk, and its IDs are never rounded."""

import numpy as np
import pytest

from garnet_edge.data import files
from garnet_edge.data.layout import Layout
from garnet_edge.errors import DataError


@pytest.fixture(autouse=True)
def two_rows_per_chunk(monkeypatch):
    monkeypatch.setattr(files, "ROWS_PER_CHUNK", 2)


def read_table(tmp_path, delimiter=";", **columns):
    columns = {"event": "1 1 1 1", **columns}
    rows = zip(*([name, *cells.split()] for name, cells in columns.items()), strict=True)
    (tmp_path / "table.csv").write_text("\n".join(map(delimiter.join, rows)))
    return files.read_events(tmp_path / "table.csv", 4, None, {}, layout=Layout(features=["adc"]))


@pytest.mark.parametrize(
    ("delimiter", "adc", "other", "expected"),
    [
        (";", "950 1.200 12.480 87", "1 2 3 0,5", [950, 1200, 12480, 87]),
        ("\t", "-12.480 1.234,5 1.234.567 1,250", "1 2 3 4", [-12480, 1234.5, 1234567, 1.25]),
        (";", "1,250 2,500 3,750 1,125", "1 2 3 0,5", [1.25, 2.5, 3.75, 1.125]),
        (";", "950 1.250 12.500 87", "1 2 3 0.5", [950, 1.25, 12.5, 87]),
        (";", "950 1.250 12.500 0.5", "1 2 3 0,5", [950, 1.25, 12.5, 0.5]),
        (";", "950 1,200 12,480.5 87", "1 2 3 4", [950, 1200, 12480.5, 87]),
        (";", "950 1'200 12'480,5 87", "1 2 3 4", [950, 1200, 12480.5, 87]),
        (",", "950 1.250 12.500 87", "1 2 3 4", [950, 1.25, 12.5, 87]),
    ],
)
def test_the_whole_file_decides_the_decimal_separator(tmp_path, delimiter, adc, other, expected):
    assert read_table(tmp_path, delimiter, adc=adc, other=other).hits.ravel().tolist() == expected


@pytest.mark.parametrize(
    ("delimiter", "adc"), [(";", "950 1.200 3 4"), ("\t", "950 1.200 3 4"), (";", "0,5 1.200 3 0.5")]
)
def test_a_number_that_the_file_leaves_ambiguous_is_refused(tmp_path, delimiter, adc):
    with pytest.raises(DataError, match=r"'1\.200' of 'adc' in line 3 is ambiguous.*1\.2000 or 1200"):
        read_table(tmp_path, delimiter, adc=adc)


@pytest.mark.parametrize("first_id", [2**53, 2**63 - 2, 2**63 + 5, 2**64 + 5, -(2**63) - 2])
def test_long_ids_stay_distinct(tmp_path, first_id):
    ids = " ".join(str(first_id + offset) for offset in (0, 1, 2, 2))
    events = read_table(tmp_path, event=ids, shower=ids, adc="1 2 3 4")
    assert (events.counts.tolist(), len(np.unique(events.showers))) == ([1, 1, 2], 3)


def test_ids_that_a_spreadsheet_has_rounded_are_refused(tmp_path):
    with pytest.raises(DataError, match="Store event IDs as integers"):
        read_table(tmp_path, event="9.22337E+18 " * 4, adc="1 2 3 4")


def test_signed_and_unsigned_shower_labels_of_two_files_stay_distinct(tmp_path):
    paths = [tmp_path / "signed.npz", tmp_path / "unsigned.npz"]
    for path, labels in zip(paths, (np.int64([1, 2]), np.uint64([2**63 + 1, 2**63 + 2])), strict=True):
        np.savez(path, hits=np.ones((2, 1, 1)), n_hits=[1, 1], shower=labels)
    assert files.read_events(paths, 1, None, {}).showers.tolist() == [1, 2, 2**63 + 1, 2**63 + 2]
