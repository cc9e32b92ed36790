"""The headline figures of each output."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from garnet_edge.data.events import PER_HIT, SHOWER, Events
from garnet_edge.errors import DataError
from garnet_edge.models.description import HITS
from garnet_edge.physics.bootstrap import Bootstrap, Measurement, Statistic
from garnet_edge.physics.classification import Ranking
from garnet_edge.physics.separation import Separation
from garnet_edge.physics.settings import Trigger

COUNTS = "n_hits"

Figures = dict[str, dict[str, Measurement]]
Outputs = Mapping[str, np.ndarray]


def truth_of(events: Events, energy_column: int = 0) -> dict[str, np.ndarray]:
    """The events' columns, always with their showers, and for those of hits with the counts and the energies."""
    truth = {SHOWER: events.showers, **events.columns}
    if any(values.ndim == 3 for values in truth.values()):
        truth[COUNTS] = events.counts
        truth[HITS] = np.where(events.real, events.hits[..., energy_column], 0)
    return truth


def separation(name: str, predicted: Outputs, truth: Outputs) -> Separation:
    if predicted[name].shape != truth[name].shape:
        raise DataError(f"'{name}' has {truth[name].shape[2]} showers, and the model {predicted[name].shape[2]}.")
    return Separation(predicted[name], truth[name], truth[HITS])


def judged(name: str, predicted: Outputs, truth: Outputs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The predicted value, the true one and the shower: of each event, or of each real hit."""
    if truth[name].ndim < 3:
        return predicted[name].reshape(-1), truth[name], truth[SHOWER]
    real = np.arange(truth[name].shape[1]) < truth[COUNTS][:, None]
    return predicted[name][real, 0], truth[name][real, 0], truth[SHOWER].repeat(truth[COUNTS], axis=0)


def response(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return predicted.reshape(-1) / truth.astype(np.float64)


def _rms_and_mean(values: np.ndarray, centre: float, weights: np.ndarray) -> np.ndarray:
    return np.array([np.sqrt(weights @ (values - centre) ** 2 / weights.sum()), weights @ values / weights.sum()])


def _statistic(task: str, trigger: Trigger, predicted: np.ndarray, truth: np.ndarray) -> tuple[list[str], Statistic]:
    if task == "regression":
        return ["response_rms", "response_mean"], partial(_rms_and_mean, response(predicted, truth), 1)
    if task == "value":
        return ["error_rms", "error_mean"], partial(_rms_and_mean, predicted - truth, 0)
    rejections = tuple(dict.fromkeys(trigger.rejections))
    keys = ["auc", *(f"signal_efficiency_at_rejection_{rejection:g}" for rejection in rejections)]
    return keys, partial(Ranking(predicted, truth, trigger.signal).figures, rejections=rejections)


def build_statistic(
    name: str, task: str, trigger: Trigger, predicted: Outputs, truth: Outputs
) -> tuple[list[str], Statistic, np.ndarray]:
    """Return the metric names of output `name`, the function that computes them, and the shower of each row."""
    if task == "fractions":
        keys = ["loss", "accuracy", "response_rms", "response_mean"]
        return keys, separation(name, predicted, truth).figures, truth[SHOWER]
    *values, showers = judged(name, predicted, truth)
    return *_statistic(task.removesuffix(PER_HIT), trigger, *values), showers


def figures(tasks: Mapping[str, str], trigger: Trigger, predicted: Outputs, truth: Outputs) -> Figures:
    """For each output whose truth is known."""
    results: Figures = {}
    for name in (name for name in tasks if name in truth):
        keys, statistic, showers = build_statistic(name, tasks[name], trigger, predicted, truth)
        bootstrap = Bootstrap(showers)
        measured = bootstrap.measure(statistic)
        if tasks[name] == "fractions":
            measured[1] = measured[1].add_binomial_interval(bootstrap.count_independent_events())
        elif keys[0] == "auc":
            is_signal = judged(name, predicted, truth)[1] == trigger.signal
            signal_count, background_count = map(bootstrap.count_independent_events, (is_signal, ~is_signal))
            # The variance of an AUC is at most that of a fraction of the smaller class.
            sample_counts = [min(signal_count, background_count), *[signal_count] * len(keys[1:])]
            measured = list(map(Measurement.add_binomial_interval, measured, sample_counts))
        results[name] = dict(zip(keys, measured, strict=True))
    return results
