"""The accuracy that quantization costs, for each output and each limit of the budget."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from pydantic import BaseModel

from garnet_edge.data.events import PER_HIT, SHOWER
from garnet_edge.data.outliers import is_rare
from garnet_edge.physics.bootstrap import Bootstrap
from garnet_edge.physics.figures import COUNTS, Outputs, build_statistic
from garnet_edge.physics.settings import Trigger

DEVIATION = "output_deviation"
DEFAULT_TOLERANCES = {
    "auc_loss": 0.005,
    "accuracy_loss": 0.01,
    "response_rms_growth": 0.05,
    "error_rms_growth": 0.05,
    DEVIATION: 0.02,
}
# The budget setting that limits each metric.
METRIC_SETTINGS = {
    "auc": "auc_loss",
    "accuracy": "accuracy_loss",
    "response_rms": "response_rms_growth",
    "error_rms": "error_rms_growth",
}
METRIC_LABELS = {"auc": "AUC", "accuracy": "accuracy", "response_rms": "response RMS", "error_rms": "error RMS"}
# A limit fails if this fraction of the bootstrap replicas, or less, keeps it.
SIGNIFICANCE_LEVEL = 0.025
# In the unit of `output_deviation`, the spread is at most this many interquartile ranges.
MAX_INTERQUARTILE_RANGES = 4
# Lower bounds on the unit of `output_deviation`: for an output in [0, 1], and relative to any other's spread.
MIN_PROBABILITY_SCALE, MIN_RELATIVE_SCALE = 0.05, 1 / 1024


class AccuracyCheck(BaseModel):
    """One limit on one output. `value` is None if the limit cannot be judged, and `message` explains any failure."""

    setting: str
    output: str | None
    limit: float
    value: float | None = None
    error: float | None = None
    source: str = "Keras"
    passed: bool = False
    message: str = ""

    @property
    def is_certain(self) -> bool:
        """Whether the limit is kept by a margin of two standard errors."""
        return self.value is not None and self.value + 2 * (self.error or 0) <= self.limit


@dataclass(frozen=True)
class AccuracyCost:
    """`compute` maps a weight for each row to the cost. `showers` has each row's label for the bootstrap."""

    setting: str
    limit: float
    compute: Callable[[np.ndarray], float]
    showers: np.ndarray
    description: str

    def compute_unweighted(self) -> float:
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.compute(np.ones(len(self.showers)))


def select_real_rows(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return shape (rows, channels), with a row for each event, or for each real hit if `values` has a hit axis."""
    return values[np.arange(values.shape[1]) < counts[:, None]] if values.ndim == 3 else values.reshape(len(values), -1)


def compute_deviation_scales(reference: np.ndarray) -> np.ndarray:
    """Return the unit in which each float output in `reference`, of shape (rows, channels), is compared.

    It is the channel's standard deviation, limited so that outliers cannot inflate it. A value of smaller magnitude
    is its own unit, down to the lower quartile of the magnitudes, so that an output which spans decades keeps its
    small values. Probabilities are exempt from both rules.
    """
    scales = np.ones_like(reference, float)
    for scale, values in zip(scales.T, reference.T.astype(float), strict=True):
        magnitudes = np.abs(values)
        if not magnitudes.any():
            continue
        spread = values.std() or magnitudes.max()
        if values.min() >= 0 and values.max() <= 1:
            scale[:] = max(spread, MIN_PROBABILITY_SCALE * values.max())
            continue
        lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75])
        spread = min(spread, MAX_INTERQUARTILE_RANGES * (upper - lower) or spread)
        smallest = max(np.quantile(magnitudes[magnitudes > 0], 0.25), MIN_RELATIVE_SCALE * spread)
        largest = np.maximum(spread, np.abs(values - median) / MAX_INTERQUARTILE_RANGES)
        scale[:] = np.minimum(np.maximum(magnitudes, smallest), largest)
    return scales


def _build_deviation_cost(limit: float, reference: np.ndarray, quantized: np.ndarray, truth: Outputs) -> AccuracyCost:
    showers = truth[SHOWER].repeat(truth[COUNTS], axis=0) if reference.ndim == 3 else truth[SHOWER]
    expected, actual = (select_real_rows(values, truth[COUNTS]) for values in (reference, quantized))
    squares = np.square((actual - expected) / compute_deviation_scales(expected))

    def compute_worst_channel(weights: np.ndarray) -> float:
        return np.sqrt((weights @ squares).max() / weights.sum())

    return AccuracyCost(DEVIATION, limit, compute_worst_channel, showers, "RMS deviation from the float model")


def build_costs(
    name: str,
    task: str | None,
    tolerances: Mapping[str, float],
    reference: Outputs,
    quantized: Outputs,
    truth: Outputs,
) -> Iterator[AccuracyCost]:
    """Yield the costs that apply to output `name`: those of `task`, and the deviation if it has none or one is stated.

    `tolerances` has the stated limits. `truth` must include the showers and the hit counts.
    """
    limits = DEFAULT_TOLERANCES | dict(tolerances)
    if task is None or DEVIATION in tolerances:
        yield _build_deviation_cost(limits[DEVIATION], reference[name], quantized[name], truth)
    if task is None:
        return
    metrics, float_statistic, showers = build_statistic(name, task, Trigger(), reference, truth)
    quantized_statistic = build_statistic(name, task, Trigger(), quantized, truth)[1]

    def compute_cost(index: int, is_loss: bool, weights: np.ndarray) -> float:
        before, after = (np.ravel(statistic(weights))[index] for statistic in (float_statistic, quantized_statistic))
        return before - after if is_loss else 0.0 if after == before else after / before - 1

    for index, metric in enumerate(metrics):
        if setting := METRIC_SETTINGS.get(metric):
            is_loss = setting.endswith("_loss")
            description = f"{'fall' if is_loss else 'relative growth'} of the {METRIC_LABELS[metric]}"
            yield AccuracyCost(setting, limits[setting], partial(compute_cost, index, is_loss), showers, description)


def _check_cost(name: str, task: str | None, cost: AccuracyCost) -> AccuracyCheck:
    check = AccuracyCheck(setting=cost.setting, output=name, limit=cost.limit)
    if not len(cost.showers) or not np.isfinite(cost.compute_unweighted()):
        has_one_class = task and task.removesuffix(PER_HIT) == "classification" and len(cost.showers)
        cause = "the events have only one class" if has_one_class else "the events give it no finite value"
        check.message = f"budget.{cost.setting} cannot be judged for output '{name}': {cause}."
        return check
    (value,), replicas = Bootstrap(cost.showers).resample(cost.compute)
    replicas = replicas[np.isfinite(replicas)]
    check.value, check.error = float(value), float(replicas.std())
    check.passed = bool(min(value, np.quantile(replicas, SIGNIFICANCE_LEVEL)) <= cost.limit)
    if not check.passed:
        check.message = (
            f"The {cost.description} of output '{name}' is {value:.4g} ± {check.error:.2g}, "
            f"and budget.{cost.setting} allows {cost.limit:g}."
        )
    return check


def select_events(columns: Outputs, selected: np.ndarray) -> dict[str, np.ndarray]:
    return {name: values[selected] for name, values in columns.items()}


def check_output(
    name: str,
    task: str | None,
    tolerances: Mapping[str, float],
    reference: Outputs,
    quantized: Outputs,
    truth: Outputs,
    saturated: np.ndarray,
) -> list[AccuracyCheck]:
    """Judge output `name` by a paired bootstrap. `saturated` marks the events that have an input out of range.

    On a few such events the float model can be so wrong that it hides any loss on the others. A limit on a metric
    must therefore also hold without them, and the deviation from the float model is measured without them.
    """

    def check_events(selected: np.ndarray | None) -> list[AccuracyCheck]:
        arguments = [
            part if selected is None else select_events(part, selected) for part in (reference, quantized, truth)
        ]
        return [_check_cost(name, task, cost) for cost in build_costs(name, task, tolerances, *arguments)]

    checks = check_events(None)
    if not is_rare(saturated):
        return checks
    return [
        inliers
        if inliers.value is not None and (whole.setting == DEVIATION or (whole.passed and not inliers.passed))
        else whole
        for whole, inliers in zip(checks, check_events(~saturated), strict=True)
    ]


def check_unused_limits(tolerances: Mapping[str, float], checks: list[AccuracyCheck]) -> list[AccuracyCheck]:
    """Return a failed check for each stated limit in `tolerances` that none of `checks` applies."""
    return [
        AccuracyCheck(
            setting=setting,
            output=None,
            limit=limit,
            message=f"budget.{setting} cannot be judged: no output has a task with that metric. "
            "Remove the limit, or give an output such a task and a column of truth.",
        )
        for setting, limit in tolerances.items()
        if setting not in {check.setting for check in checks}
    ]
