"""What a choice of widths costs in accuracy, on a fixed sample of events."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from garnet_edge.data.events import PER_HIT, Events
from garnet_edge.physics.accuracy import DEFAULT_TOLERANCES, build_costs
from garnet_edge.physics.figures import COUNTS, HITS, Outputs, judged, separation, truth_of
from garnet_edge.physics.separation import losses_by_order

# The search spends this fraction of each tolerance. The rest is a margin for events that it has not seen.
TOLERANCE_FRACTION = 1 / 3
MIN_TOLERANCE = 1e-6
# For scores that are Gaussian in each class, the AUC falls by up to an eighth of the relative growth of their variance.
VARIANCE_GROWTH_PER_AUC_LOSS = 8
# A few events with huge errors must not excuse noise on all others.
MAX_MEAN_TO_MEDIAN_RATIO = 5


class PrecisionObjective:
    """Compares outputs with the float model's `reference` on `events`.

    A metric is noisy on a small sample, so a search on it alone would fit that noise. Each output with a task is
    therefore also charged for the noise that quantization adds to it, relative to the float model's own error.
    """

    def __init__(
        self,
        tasks: Mapping[str, str],
        tolerances: Mapping[str, float],
        events: Events,
        reference: Outputs,
        energy_column: int = 0,
    ) -> None:
        self.tasks, self.tolerances, self.reference = tasks, tolerances, reference
        self.truth = truth_of(events, energy_column) | {COUNTS: events.counts}
        self._noise_meters = [self._build_noise_meter(name, task) for name, task in tasks.items()]

    def _get_allowance(self, setting: str) -> float:
        return TOLERANCE_FRACTION * max(self.tolerances.get(setting, DEFAULT_TOLERANCES[setting]), MIN_TOLERANCE)

    def _build_noise_meter(self, name: str, task: str) -> Callable[[Outputs], float]:
        """Return a function that gives the mean squared deviation of output `name`, over what is allowed."""
        if task == "fractions":
            allowed = 2 * self._get_allowance("response_rms_growth")
            allowed *= separation(name, self.reference, self.truth).losses.mean()
            measure = partial(losses_by_order, np, truth=self.reference[name], energy=self.truth[HITS])
            return lambda outputs: measure(outputs[name])[:, 0].mean() / allowed

        task = task.removesuffix(PER_HIT)
        expected, target, _ = judged(name, self.reference, self.truth)
        weights = target.astype(float) ** -2 if task == "regression" else np.ones(len(target))
        squared_errors = weights * np.square(expected - target)
        variance = np.mean(weights * np.square(expected - np.average(expected, weights=weights)))
        if task == "classification":
            loss = self._get_allowance("auc_loss")
            allowed = VARIANCE_GROWTH_PER_AUC_LOSS * loss * min(max(squared_errors.mean(), loss), variance or np.inf)
        else:
            error = min(squared_errors.mean(), MAX_MEAN_TO_MEDIAN_RATIO * np.median(squared_errors), variance or np.inf)
            allowed = (
                2 * self._get_allowance("response_rms_growth" if task == "regression" else "error_rms_growth") * error
            )
        return lambda outputs: np.mean(weights * np.square(judged(name, outputs, self.truth)[0] - expected)) / allowed

    def measure_metrics(self, outputs: Outputs) -> np.ndarray:
        """Return each cost that `verify` judges, as a fraction of its allowance: 0 for a gain, or if it is unknown."""
        ratios = [
            cost.compute_unweighted() / self._get_allowance(cost.setting)
            for name in self.reference
            for cost in build_costs(name, self.tasks.get(name), self.tolerances, self.reference, outputs, self.truth)
        ]
        return np.nan_to_num(ratios).clip(0, 1 / MIN_TOLERANCE)

    def measure(self, outputs: Outputs) -> np.ndarray:
        """Return the costs on a scale on which independent rounding errors add up, and 1 is the allowance."""
        with np.errstate(invalid="ignore", divide="ignore"):
            noise = np.nan_to_num([meter(outputs) for meter in self._noise_meters]).clip(0, MIN_TOLERANCE**-2)
        return np.concatenate([np.square(self.measure_metrics(outputs)), noise])
