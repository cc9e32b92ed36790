import numpy as np
import pytest

from garnet_edge.physics.accuracy import check_output, check_unused_limits, compute_deviation_scales


def check_single_output(task, reference, quantized, target=None, saturated=None, **tolerances):
    event_count = len(reference)
    truth = {"shower": np.arange(event_count), "n_hits": np.ones(event_count, int)}
    truth |= {} if target is None else {"y": target}
    saturated = np.zeros(event_count, bool) if saturated is None else saturated
    (check,) = check_output(
        "y", task, tolerances, {"y": reference[:, None]}, {"y": quantized[:, None]}, truth, saturated
    )
    return check


def draw_regression(event_count, rms_growth, seed=0):
    random = np.random.default_rng(seed)
    target = random.uniform(10, 100, event_count)
    reference = target * random.normal(1, 0.1, event_count)
    return (
        reference,
        reference + target * random.normal(0, 0.1 * np.sqrt((1 + rms_growth) ** 2 - 1), event_count),
        target,
    )


@pytest.mark.parametrize(("task", "setting"), [("regression", "response_rms_growth"), ("value", "error_rms_growth")])
@pytest.mark.parametrize(("growth", "passed"), [(0.03, True), (0.08, False)])
def test_rms_may_grow_by_five_percent_by_default(task, setting, growth, passed):
    check = check_single_output(task, *draw_regression(20_000, growth))
    assert (check.setting, check.limit, check.passed) == (setting, 0.05, passed)
    assert check.value == pytest.approx(growth, abs=3 * check.error)
    assert (f"budget.{setting} allows 0.05" in check.message) != passed


def test_stated_limit_replaces_the_default_and_a_gain_passes():
    reference, quantized, target = draw_regression(5000, 0.2)
    assert check_single_output("regression", reference, quantized, target, response_rms_growth=0.3).passed
    assert check_single_output("regression", quantized, reference, target, response_rms_growth=0.0).passed


def test_small_test_set_rarely_fails_by_chance_but_detects_a_ruined_model():
    checks = [check_single_output("regression", *draw_regression(30, 0.04, seed)) for seed in range(40)]
    assert sum(check.value > check.limit for check in checks) >= 10
    assert sum(not check.passed for check in checks) <= 2
    assert not any(check_single_output("regression", *draw_regression(30, 1.5, seed)).passed for seed in range(20))


@pytest.mark.parametrize(("noise", "passed"), [(0.1, True), (0.5, False)])
def test_auc_may_fall_by_half_a_percent_by_default(noise, passed):
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 5000)
    scores = random.normal(1.5 * labels)
    check = check_single_output("classification", scores, random.normal(scores, noise), labels)
    assert (check.setting, check.limit, check.passed) == ("auc_loss", 0.005, passed)


def test_limit_that_cannot_be_judged_fails():
    scores = np.linspace(0, 1, 50)
    check = check_single_output("classification", scores, scores, np.ones(50))
    assert (check.passed, check.value, "only one class" in check.message) == (False, None, True)
    (unused,) = check_unused_limits({"auc_loss": 0.1, "accuracy_loss": 0.1}, [check])
    assert (unused.setting, unused.passed, "cannot be judged" in unused.message) == ("accuracy_loss", False, True)


def test_outlier_event_does_not_hide_a_loss_on_the_others():
    reference, quantized, target = draw_regression(500, 1.0)
    reference[0], saturated = 1e6, np.arange(500) == 0
    check = check_single_output("regression", reference, quantized, target, saturated)
    assert (check.passed, check.value) == (False, pytest.approx(1.0, abs=0.2))


def test_output_without_truth_is_judged_by_its_deviation():
    values = np.random.default_rng(0).normal(320, 2, 1000)
    assert check_single_output(None, values, np.round(values * 16) / 16).passed
    check = check_single_output(None, values, np.round(values))
    assert (check.setting, check.passed, check.value) == ("output_deviation", False, pytest.approx(0.144, rel=0.1))


def test_deviation_keeps_the_small_values_of_a_wide_range():
    energies = np.geomspace(1, 500, 1000)
    assert energies.std() > 100
    assert not check_single_output(None, energies, np.round(energies)).passed
    assert check_single_output(None, energies, np.round(energies * 8) / 8).passed


def test_deviation_scale_ignores_outliers_and_is_positive_for_constants():
    values = np.random.default_rng(0).normal(50, 1, (1000, 1))
    values[:20] = 1e6
    assert np.median(compute_deviation_scales(values)) < 10
    assert (compute_deviation_scales(np.tile([0.0, 0.5, -7.0], (9, 1))) > 0).all()
