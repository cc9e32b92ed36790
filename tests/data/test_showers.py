"""Files with fractions, files of single showers, and the events mixed from them."""

import numpy as np
import pytest

from garnet_edge.config import Config
from garnet_edge.data.splits import load_splits
from garnet_edge.errors import DataError
from tests.examples import separating_config, single_showers, two_shower_arrays, write_events


def splits_of(folder, arrays, **training):
    return load_splits(
        Config.model_validate(separating_config() | {"training": training}), write_events(folder, arrays)
    )


def labels_of(splits):
    parts = [set(events.showers.ravel()) for events in (splits.training, splits.validation, splits.test)]
    parts[0] |= set(splits.mixer.showers.labels if splits.mixer else ())
    return parts


@pytest.mark.parametrize(
    ("make", "remix"), [(single_showers, False), (two_shower_arrays, True), (two_shower_arrays, False)]
)
def test_no_shower_is_on_two_sides_of_the_split(tmp_path, make, remix):
    splits = splits_of(tmp_path, make(), remix=remix)
    parts = labels_of(splits)
    assert all(parts)
    assert len(set.union(*parts)) == sum(map(len, parts))
    assert (splits.mixer is not None) == (remix or make is single_showers)


def test_a_mixed_event_is_the_sum_of_two_different_showers(tmp_path):
    arrays = single_showers()
    mixer = splits_of(tmp_path, arrays).mixer
    first, second = (mixer.draw(np.random.default_rng(epoch)) for epoch in (1, 2))
    assert len({*map(tuple, first)} & {*map(tuple, second)}) < 5
    events = mixer.overlay(first)
    assert (events.showers[:, 0] != events.showers[:, 1]).all()
    assert np.array_equal(events.hits[0, :16, 1:], arrays["cells"])
    deposits = (events.hits[..., :1] * events.columns["fractions"])[:, :16]
    np.testing.assert_allclose(deposits.swapaxes(1, 2), mixer.showers.deposits[first], rtol=1e-5)


def test_events_on_differing_cells_are_not_remixed(tmp_path):
    arrays = two_shower_arrays()
    arrays["hits"][3, 2, 1] += 1
    assert splits_of(tmp_path, arrays, remix=True).mixer is None


def changed(values, place, value):
    values = values.copy()
    values[place] = value
    return values


@pytest.mark.parametrize(
    ("make", "name", "change", "message"),
    [
        (two_shower_arrays, "fractions", lambda x: x[..., 0], r"'fractions' must have shape \(events, hits, showers\)"),
        (two_shower_arrays, "fractions", lambda x: x[:, :5], "event 0 has 5 values, and 'hits' has 16"),
        (two_shower_arrays, "fractions", lambda x: changed(x, (7, 3, 0), np.nan), "event 7, hit 3"),
        (two_shower_arrays, "fractions", lambda x: 100 * x, "event 0, hit 0 .* shares of 1"),
        (single_showers, "deposits", lambda x: x[:, 1:], r"'deposits' \(showers, cells\)"),
        (single_showers, "deposits", lambda x: changed(x, (9, 1), -1), "row 9 of 'deposits'"),
        (single_showers, "shower", lambda x: x % 2, "2 showers are too few"),
        (single_showers, "shower", lambda x: x % 4, "4 showers are too few"),
    ],
)
def test_a_bad_file_names_its_cause(tmp_path, make, name, change, message):
    arrays = make()
    with pytest.raises(DataError, match=message):
        splits_of(tmp_path, arrays | {name: change(arrays[name])})
