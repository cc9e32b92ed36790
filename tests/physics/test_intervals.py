"""A fraction of events has a binomial interval, and is never shown with an error of zero."""

import numpy as np
import pytest
from scipy.stats import binomtest

from garnet_edge.physics.bootstrap import Measurement
from garnet_edge.physics.figures import figures
from garnet_edge.physics.settings import Trigger
from garnet_edge.physics.study import study


@pytest.mark.parametrize("passed_count", [0, 1, 17, 50])
def test_the_interval_is_clopper_pearson(passed_count):
    measured = Measurement.of(passed_count / 50, 0).add_binomial_interval(50)
    assert measured.interval == pytest.approx(binomtest(passed_count, 50).proportion_ci(0.682689), abs=1e-5)
    assert measured.error > 0


def test_the_text_shows_a_digit_of_the_error():
    assert str(Measurement.of(0, 0).add_binomial_interval(50)) == "0.0000 +0.0362/-0"
    assert str(Measurement.of(1, 0).add_binomial_interval(10**6)) == "1.000000 +0/-0.000002"
    assert str(Measurement.of(1e-5, 1e-5).add_binomial_interval(10**5)) == "0.00001 ± 0.00001"
    assert Measurement.of(2, 1).model_dump() == {"value": 2, "error": 1}


@pytest.mark.parametrize("events_per_shower", [1, 5])
def test_every_fraction_of_a_perfect_model_has_an_error(events_per_shower):
    tasks = {"energy": "regression", "label": "classification"}
    exact = {"energy": np.linspace(1, 9, 100), "label": np.arange(100) // 50}
    truth = exact | {"shower": np.arange(100) // events_per_shower}
    headline = figures(tasks, Trigger(), exact, truth)["label"]
    expected_error = 1 - 0.158655 ** (events_per_shower / 50)
    assert [(figure.value, figure.error) for figure in headline.values()] == [pytest.approx((1, expected_error))] * 3
    result = study(tasks, Trigger(), {"float": exact, "firmware": exact}, truth)
    curves = [engines["firmware"] for panel in result.turn_on for engines in panel.curves.values()]
    fractions = [*(flips.share for flips in result.flips), *(point for curve in curves for point in curve.y)]
    assert {0, 1} <= {fraction.value for fraction in fractions}
    assert all(figure.error > 0 and figure.interval[0] <= figure.value <= figure.interval[1] for figure in fractions)


def test_the_accuracy_of_perfect_fractions_has_an_error():
    shares = np.tile([[0.25, 0.75]], (20, 3, 1))
    truth = {"shares": shares, "hits": np.ones((20, 3)), "shower": np.arange(40).reshape(20, 2)}
    accuracy = figures({"shares": "fractions"}, Trigger(), {"shares": shares}, truth)["shares"]["accuracy"]
    assert (accuracy.value, accuracy.error) == pytest.approx((1, 1 - 0.158655 ** (1 / 20)))
