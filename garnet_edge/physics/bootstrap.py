"""Errors by resampling showers. Events made from one shower are alike, so resampling events would understate them."""

import math
import warnings
from collections.abc import Callable
from typing import Self

import numpy as np
from pydantic import BaseModel, Field

REPLICAS = 200
# The probability beyond one standard deviation of a Gaussian, on one side.
TAIL_PROBABILITY = 0.158655

# From how often each event is counted to a figure, or several. NaN where there is nothing to measure.
Statistic = Callable[[np.ndarray], np.ndarray | float]


class Measurement(BaseModel):
    """None where the events do not allow it, as with an AUC on one class.

    A fraction of events also has a binomial `interval` of 68% confidence.
    """

    value: float | None
    error: float | None
    interval: tuple[float, float] | None = Field(default=None, exclude_if=lambda interval: interval is None)

    @classmethod
    def of(cls, value: float, error: float) -> Self:
        return cls(value=value if np.isfinite(value) else None, error=error if np.isfinite(value + error) else None)

    def add_binomial_interval(self, sample_count: float) -> Self:
        """A copy with the Clopper-Pearson interval of a fraction of `sample_count` independent samples.

        A bootstrap cannot vary a fraction of 0 or 1, so there `error` is at least the interval's length.
        """
        from scipy.special import betaincinv

        if self.value is None or not sample_count:
            return self
        fraction = min(max(round(self.value, 12), 0), 1)
        passed, failed = fraction * sample_count, (1 - fraction) * sample_count
        low = float(betaincinv(passed, failed + 1, TAIL_PROBABILITY)) if passed else 0.0
        high = float(betaincinv(passed + 1, failed, 1 - TAIL_PROBABILITY)) if failed else 1.0
        error = self.error
        if not (passed and failed):
            error = max(error or 0, high - low)
        elif error is not None and error < 1e-12:
            error = (high - low) / 2
        return self.model_copy(update={"error": error, "interval": (low, high)})

    def __str__(self) -> str:
        if self.value is None:
            return "n/a"
        if self.interval is None or not self.error:
            # Release 0.1.0 stored an error of 0 for a fraction of 0 or 1.
            has_error = self.error is not None and not (self.value in (0, 1) and self.error == 0)
            return f"{self.value:.4f}" + (f" ± {self.error:.4f}" if has_error else "")
        digits = max(4, -math.floor(math.log10(self.error)))
        if self.interval[0] == 0:
            return f"{self.value:.{digits}f} +{self.error:.{digits}f}/-0"
        if self.interval[1] == 1:
            return f"{self.value:.{digits}f} +0/-{self.error:.{digits}f}"
        return f"{self.value:.{digits}f} ± {self.error:.{digits}f}"


class Bootstrap:
    """Every figure sees the same replicas, so engines and reruns are compared on equal terms.

    An event of several showers counts as often as the product of their draws.
    """

    def __init__(self, showers: np.ndarray) -> None:
        labels, numbers = np.unique(showers, return_inverse=True)
        self._showers_of_event = numbers if numbers.ndim == 2 else numbers[:, None]
        self.showers = len(labels)

    def count_independent_events(self, selected: np.ndarray | slice = slice(None)) -> float:
        """Kish's effective size of the `selected` events, if those that share a shower are fully correlated."""
        showers = self._showers_of_event[selected]
        sizes = np.bincount(showers.ravel()).astype(float)
        return min(float(sizes.sum() ** 2 / (sizes @ sizes)), len(showers)) if len(showers) else 0

    def resample(self, statistic: Statistic) -> tuple[np.ndarray, np.ndarray]:
        """Return the values of `statistic` on the events as given, and on each replica: shape (replicas, values)."""
        random = np.random.default_rng(0)

        def replica() -> np.ndarray:
            drawn = np.bincount(random.integers(self.showers, size=self.showers), minlength=self.showers)
            return np.atleast_1d(statistic(drawn[self._showers_of_event].prod(axis=1, dtype=float)))

        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Empty selections give NaN.
            values = np.atleast_1d(statistic(np.ones(len(self._showers_of_event))))
            return values, np.array([replica() for _ in range(REPLICAS)])

    def measure(self, statistic: Statistic) -> list[Measurement]:
        values, replicas = self.resample(statistic)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            errors = np.nanstd(replicas, axis=0, ddof=1)
        if self.showers < 2:
            errors = np.full_like(errors, np.nan)
        return [Measurement.of(float(value), float(error)) for value, error in zip(values, errors, strict=True)]
