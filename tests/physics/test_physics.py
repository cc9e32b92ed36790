import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from garnet_edge.data.events import Events
from garnet_edge.physics.bootstrap import Bootstrap
from garnet_edge.physics.classification import Ranking
from garnet_edge.physics.curves import Bins
from garnet_edge.physics.figures import figures
from garnet_edge.physics.robustness import with_dead_cells, with_noise
from garnet_edge.physics.settings import Trigger
from garnet_edge.physics.study import study

TASKS = {"energy": "regression", "kind": "classification"}


def values(measured):
    return [measurement.value for measurement in measured]


def test_errors_count_showers_and_not_events():
    showers = np.random.default_rng(0).normal(0, 1, 400)
    repeated = np.repeat(showers, 25)
    (mean,) = Bootstrap(np.repeat(np.arange(400), 25)).measure(lambda weights: np.average(repeated, weights=weights))
    assert mean.value == pytest.approx(showers.mean())
    assert mean.error == pytest.approx(1 / 20, rel=0.15)


def test_headline_figures():
    predicted = {"energy": np.array([[11.0], [14.0], [11.0], [14.0]]), "kind": np.array([[0.1], [0.5], [0.5], [0.9]])}
    truth = {"energy": np.array([10, 20, 10, 20]), "kind": np.array([0, 0, 1, 1]), "shower": np.arange(4)}
    results = figures(TASKS, Trigger(rejections=(2, 10)), predicted, truth)
    assert values(results["energy"].values()) == pytest.approx([0.05**0.5, 0.9])
    # At a rejection of 10 the tie at 0.5 must fail as a whole.
    assert values(results["kind"].values()) == [0.875, 1, 0.5]
    one_class = figures(TASKS, Trigger(), predicted, truth | {"kind": np.ones(4)})
    assert [str(figure) for figure in one_class["kind"].values()] == ["n/a"] * 3


@given(st.integers(0, 1000), st.sampled_from([0, 1]), st.sampled_from([1.5, 4, 10, 1000]))
def test_rankings_against_plain_counting(seed, signal, rejection):
    random = np.random.default_rng(seed)
    labels, weights = np.arange(60) % 2, random.integers(1, 4, 60)
    scores = np.round(random.normal(labels, 1), 1)
    ranking = Ranking(scores, labels, signal)
    assert ranking.figures(weights, (rejection,))[0] == pytest.approx(
        roc_auc_score(labels, scores, sample_weight=weights)
    )

    cuts = [ranking.passes(scores, cut) for cut in np.unique(scores)]
    best = max(passes[labels == signal].mean() for passes in cuts if passes[labels != signal].mean() <= 1 / rejection)
    assert ranking.figures(np.ones(60), (rejection,))[1] == pytest.approx(best)
    assert ranking.passes(scores, ranking.cut(rejection))[labels == signal].mean() == best


def test_resolution_recovers_a_gaussian_width():
    random = np.random.default_rng(0)
    truth = np.repeat([10.0, 40.0], 4000)
    bins = Bins(truth, truth > 0, 2, Bootstrap(np.arange(8000)))
    scale, resolution = bins.scale_and_resolution(0.8 * random.normal(1, 0.6 / np.sqrt(truth)))
    assert scale.x == [10, 40]
    assert values(scale.y) == pytest.approx([0.8, 0.8], abs=0.01)
    assert values(resolution.y) == pytest.approx([0.19, 0.095], rel=0.05)


def test_turn_on_and_flips():
    energy = np.arange(1.0, 151)
    firmware = energy.copy()
    firmware[[9, 99, 100]] = 80, 50, 3
    predictions = {"float": {"energy": energy}, "firmware": {"energy": firmware}}
    found = study(TASKS, Trigger(thresholds=(75,)), predictions, {"energy": energy, "shower": np.arange(150) // 2})
    assert values(found.turn_on[0].curves["energy > 75"]["float"].y) == [0] * 7 + [0.5] + [1] * 7
    (flips,) = found.flips
    assert (flips.lost, flips.gained, flips.share.value) == (2, 1, 0.02)
    assert [(flip.event, flip.shower) for flip in flips.events] == [(100, "50"), (9, "4"), (99, "49")]


def test_noise_and_dead_cells_touch_real_hits_only():
    events = Events(np.tile(np.arange(1, 21, dtype=np.float32)[:, None], (500, 1, 2)), np.full(500, 10))
    change = with_noise(events, 0.5, 1).hits - events.hits
    assert change[:, :10, 1].std() == pytest.approx(0.5, rel=0.05)
    assert not change[:, 10:].any()
    assert not change[..., 0].any()

    dead = with_dead_cells(events, 0.2)
    assert dead.counts.mean() == pytest.approx(8, abs=0.2)
    for hits, count in zip(dead.hits[..., 0], dead.counts, strict=True):
        assert (np.diff([*hits[:count], 11]) > 0).all()
