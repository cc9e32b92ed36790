import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from garnet_edge.data.outliers import find_outliers

SHAPE = (500, 12)
REAL = np.ones(SHAPE, bool)
DISTRIBUTIONS = {
    "normal": lambda random: random.normal(0, 1, SHAPE),
    "offset": lambda random: random.normal(320, 2, SHAPE),
    "five decades": lambda random: 10 ** random.uniform(-4, 1, SHAPE),
    "integer": lambda random: random.integers(0, 16, SHAPE).astype(float),
    "binary": lambda random: random.integers(0, 2, SHAPE).astype(float),
    "mostly zero": lambda random: random.exponential(1, SHAPE) * (random.random(SHAPE) < 0.05),
}


@given(
    st.sampled_from(list(DISTRIBUTIONS)),
    st.sampled_from([-999.0, 65535.0, 1e30]),
    st.sampled_from([0.0, 0.001, 0.01, 0.3]),
    st.integers(0, 9),
)
def test_exactly_the_sentinels_are_outliers(distribution, sentinel, fraction, seed):
    random = np.random.default_rng(seed)
    is_sentinel = random.random(SHAPE) < fraction
    values = np.where(is_sentinel, sentinel, DISTRIBUTIONS[distribution](random))
    assert np.array_equal(find_outliers(values, REAL), is_sentinel)


def test_rare_outliers_may_take_any_values_on_both_sides():
    random = np.random.default_rng(0)
    values = random.normal(size=SHAPE)
    values[:30, 0] = random.choice([-1, 1], 30) * 10 ** random.uniform(3, 6, 30)
    assert np.array_equal(find_outliers(values, REAL), np.abs(values) > 100)


@pytest.mark.parametrize(
    "row",
    [
        lambda random: np.append(random.uniform(0, 1e-3, 11), random.uniform(1, 100)),
        lambda random: random.choice([11, 13, 22, 130, 211], 12),
        lambda random: np.full(12, 7.0),
        lambda random: random.random(12) < 0.001,
    ],
    ids=["one large hit in each event", "particle codes", "constant", "rare flag"],
)
def test_signal_is_no_outlier(row):
    random = np.random.default_rng(0)
    assert not find_outliers(np.array([row(random) for _ in range(SHAPE[0])], float), REAL).any()


def test_padding_is_ignored():
    values = np.array([[1.0, 2.0, np.nan], [3.0, 1e9, 1e9], [1e9, 0, 0]])
    assert not find_outliers(values, np.arange(3) < np.array([2, 1, 0])[:, None]).any()
