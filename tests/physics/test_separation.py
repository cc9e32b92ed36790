import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from garnet_edge.data.events import Events
from garnet_edge.data.files import SAMPLES, read_events
from garnet_edge.physics.bootstrap import Bootstrap
from garnet_edge.physics.robustness import with_dead_cells
from garnet_edge.physics.separation import Separation, losses_by_order


def test_one_event_by_hand():
    truth, energy = np.array([[[1, 0], [0.25, 0.75], [0, 0]]]), np.array([[4.0, 4.0, 0.0]])
    measured = Separation(np.array([[[0.1, 0.9], [1.0, 0.0], [0.3, 0.7]]]), truth, energy)
    # In the other order. The first shower's weights are 2 and 1, and the second lies in one cell.
    assert measured.losses == pytest.approx([(2 * 0.1**2 + 0.25**2) / 3 + 0.25**2])
    assert measured.responses == pytest.approx(np.array([[3.6 / 5, 4.4 / 3]]))
    assert measured.figures(np.ones(1))[1] == 0.5


def test_always_one_half_scores_what_is_known_for_the_test_events():
    events = read_events(SAMPLES / "two_showers_test.npz", 2102, 7, {"fractions": "fractions"})
    truth = events.columns["fractions"]
    figures = Separation(np.full_like(truth, 0.5), truth, events.hits[..., 0]).figures(np.ones(len(events)))
    assert figures[:2].round(3).tolist() == [0.316, 0.598]


@given(st.integers(0, 1000), st.permutations(range(3)))
def test_the_order_of_the_showers_means_nothing_and_training_has_the_same_loss(seed, order):
    random = np.random.default_rng(seed)
    (predicted, truth), energy = random.dirichlet(np.ones(3), (2, 4, 6)), random.exponential(1, (4, 6))
    expected, reordered = (Separation(x, truth, energy) for x in (predicted, predicted[..., order]))
    assert np.allclose(reordered.losses, expected.losses)
    assert np.allclose(reordered.responses, expected.responses)
    in_keras = losses_by_order(keras.ops, *(x.astype("float32") for x in (predicted, truth, energy)))
    assert np.allclose(np.min(in_keras, axis=1), expected.losses, atol=1e-6)


def test_a_shower_that_left_nothing_is_not_counted():
    truth = np.array([[[1.0, 0.0]]])
    assert Separation(truth, truth, np.ones((1, 1))).figures(np.ones(1)).tolist() == [0, 1, 0, 1]


def test_errors_of_pairs_count_showers():
    random = np.random.default_rng(0)
    showers, pairs = random.normal(0, 1, 100), random.integers(0, 100, (5000, 2))
    (mean,) = Bootstrap(pairs).measure(lambda weights: np.average(showers[pairs].mean(axis=1), weights=weights))
    assert mean.error == pytest.approx(showers.std() / 10, rel=0.2)


def test_fractions_stay_with_their_hits_when_cells_die():
    hits = np.random.default_rng(0).random((5, 20, 2))
    dead = with_dead_cells(Events(hits, np.full(5, 20), {"fractions": hits / 2}), 0.3)
    assert dead.counts.max() < 20
    assert np.array_equal(dead.columns["fractions"], dead.hits / 2)
