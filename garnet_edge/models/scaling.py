"""The scaling of a new model's inputs and outputs. Scales are powers of two, so that they cost no logic."""

from typing import Any

import numpy as np

from garnet_edge.config import Config
from garnet_edge.data.events import Events
from garnet_edge.data.outliers import find_outliers
from garnet_edge.errors import DataError
from garnet_edge.layers.quantizers import RANGE_MARGIN

# A positive target gets an offset if its mean is this many times its standard deviation.
MIN_OFFSET_RATIO = 4
# Past this ratio, float32 leaves a target's variation fewer than 8 bits.
MAX_OFFSET_RATIO = 2**16
# A regression target spans many decades if its 99% quantile is this many times its 1% quantile.
MIN_WIDE_RANGE_RATIO = 1000
SMALL_TARGET_QUANTILE = 0.25


def _select_small_targets(values: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Return the mask of the regression targets that set the scales: all real ones, unless they span many decades.

    The loss is relative, so the smallest targets dominate it. Scaled for the largest, they would be lost among the
    other features, and training would predict zero.
    """
    if not real.any():
        return real
    lowest, small, highest = np.quantile(values[real], [0.01, SMALL_TARGET_QUANTILE, 0.99])
    return real & (values <= small) if highest > MIN_WIDE_RANGE_RATIO * lowest else real


def _get_target_rows(name: str, events: Events) -> tuple[np.ndarray, np.ndarray]:
    """Return the column `name` with shape (events, hits) or (events, 1), and the mask of its real entries."""
    column = events.columns[name]
    return (column[..., 0], events.real) if column.ndim == 3 else (column[:, None], np.ones((len(column), 1), bool))


def _round_to_power_of_two(value: float) -> float:
    return float(2.0 ** np.round(np.log2(value))) if value > 0 else 1.0


def _compute_unit_and_offset(values: np.ndarray) -> tuple[float, float]:
    unit = _round_to_power_of_two(values.std() if np.ptp(values) else 0)
    return unit, float(np.trunc(values.mean() / unit) * unit + 0.0)


def _compute_raw_scaling(config: Config, events: Events) -> dict[str, Any]:
    hits, limit = events.hits[events.real].astype(float), 2 ** (config.precision.inputs - 1)
    for hit, feature in np.argwhere((hits != np.round(hits)) | (hits < -limit) | (hits >= limit))[:1]:
        raise DataError(
            f"raw_inputs takes whole numbers from {-limit} to {limit - 1}, as precision.inputs sets it. "
            f"Feature {feature} has {hits[hit, feature]:g}."
        )
    mean_squares = np.square(hits).sum(axis=0) / max(len(hits), 1)
    scales = [1 / _round_to_power_of_two(np.sqrt(value)) for value in mean_squares]
    return {"scale": scales, "offset": [0.0] * len(scales), "raw": True}


def compute_input_scaling(config: Config, events: Events) -> dict[str, Any]:
    """Return the arguments of `Hits`. A feature with outliers or sentinels is scaled without them, and gets a limit."""
    if config.model.raw_inputs:
        return _compute_raw_scaling(config, events)
    scales, offsets, limits, real = [], [], [], events.real
    regressions = [name for name, output in config.model.outputs.items() if output.task == "regression"]
    masks = (real & _select_small_targets(*_get_target_rows(name, events)) for name in regressions)
    typical = min((mask for mask in masks if mask.any()), key=np.count_nonzero, default=real)
    for values in np.moveaxis(events.hits, 2, 0):
        is_outlier = find_outliers(values, real)
        inliers = values[real & ~is_outlier].astype(float) if real.any() else np.zeros(1)
        typical_inliers = values[typical & ~is_outlier].astype(float)
        varies = len(typical_inliers) and np.ptp(typical_inliers)
        unit, offset = _compute_unit_and_offset(typical_inliers if varies else inliers)
        # The margin keeps a saturated sentinel apart from all real values.
        peak = RANGE_MARGIN * max(np.abs(inliers - offset).max() / unit, 1)
        scales.append(1 / unit)
        offsets.append(offset)
        limits.append(float(2.0 ** np.ceil(np.log2(peak))) if is_outlier.any() else None)
    return {"scale": scales, "offset": offsets, "limits": limits if any(limits) else None}


def compute_output_scaling(name: str, task: str, events: Events) -> tuple[float, float]:
    """Return the scale and the offset that map a value near 1 to the target `name`, ignoring its outliers."""
    values, real = _get_target_rows(name, events)
    selected = _select_small_targets(values, real) if task == "regression" else real
    selected = selected & ~find_outliers(values, real)
    inliers = values[selected].astype(float) if selected.any() else np.ones(1)
    mean, spread = inliers.mean(), inliers.std() if np.ptp(inliers) else 0
    if not spread or (task == "regression" and mean < MIN_OFFSET_RATIO * spread):
        return _round_to_power_of_two(np.abs(inliers).mean()), 0.0
    if abs(mean) > MAX_OFFSET_RATIO * spread:
        raise DataError(
            f"The target '{name}' has a mean of {mean:.10g} and a standard deviation of {spread:.3g}, "
            "which is too small a variation for float32. Subtract the mean from that column."
        )
    return _compute_unit_and_offset(inliers)
