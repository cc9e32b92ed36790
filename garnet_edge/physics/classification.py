"""A classifier's cuts."""

import numpy as np


class Ranking:
    """Events in order of how much they look like signal. Equal scores pass or fail a cut together."""

    def __init__(self, probability: np.ndarray, labels: np.ndarray, signal: int) -> None:
        self.is_signal = labels == signal
        self._sign = 1.0 if signal else -1.0
        self._levels, self._rank = np.unique(-self._sign * probability.reshape(-1), return_inverse=True)

    def roc(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shares of background and of signal that pass each cut, from the cut that passes nothing."""

        def passing(selected: np.ndarray) -> np.ndarray:
            total = np.cumsum(np.bincount(self._rank + 1, weights * selected, len(self._levels) + 1))
            return total / total[-1]

        return passing(~self.is_signal), passing(self.is_signal)

    def figures(self, weights: np.ndarray, rejections: tuple[float, ...]) -> np.ndarray:
        """The AUC, then the signal efficiency at each rejection."""
        background, signal = self.roc(weights)
        efficiencies = signal[[_loosest(background, rejection) for rejection in rejections]]
        auc = np.trapezoid(signal, background)
        return np.array([auc, *np.where(np.isnan(auc), np.nan, efficiencies)])

    def cut(self, rejection: float) -> float:
        """The probability of the best event that must fail to reach this rejection."""
        background, _ = self.roc(np.ones(len(self._rank)))
        return float(-self._sign * self._levels[_loosest(background, rejection)])

    def passes(self, probability: np.ndarray, cut: float) -> np.ndarray:
        return self._sign * probability.reshape(-1) > self._sign * cut


def _loosest(background: np.ndarray, rejection: float) -> int:
    """A cut that can really be set: ties are not split, so the rejection is reached or exceeded."""
    return max(int(np.searchsorted(background, (1 + 1e-12) / rejection, side="right")) - 1, 0)
