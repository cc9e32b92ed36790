"""How well overlapping showers are told apart, by the measures of arXiv:1902.07987.

Fractions are [events, hits, showers], and energies [events, hits] with zeros for padding. The order of the showers
means nothing, so each event is judged in the order that gives the least loss.
"""

from itertools import permutations
from typing import Any

import numpy as np

# A shower counts as found if its response lies between these.
ACCURATE = (0.7, 1.3)
# A shower that left nothing has no loss.
LEAST_WEIGHT = 1e-12


def _orders(showers: int) -> np.ndarray:
    return np.array(list(permutations(range(showers))))


def losses_by_order(xp: Any, predicted: Any, truth: Any, energy: Any) -> Any:
    """[events, orders], in NumPy or in `keras.ops`."""
    weights = xp.sqrt(xp.maximum(energy[..., None] * truth, 0))
    weights = weights / xp.maximum(xp.sum(weights, axis=1, keepdims=True), LEAST_WEIGHT)
    errors = (xp.take(predicted, order, axis=2) - truth for order in _orders(truth.shape[2]))
    return xp.stack([xp.sum(weights * error * error, axis=(1, 2)) for error in errors], axis=1)


class Separation:
    """`losses` has one for each event, and `responses` one for each true shower: NaN if it left nothing."""

    def __init__(self, predicted: np.ndarray, truth: np.ndarray, energy: np.ndarray) -> None:
        by_order = losses_by_order(np, predicted, truth, energy)
        self.losses = by_order.min(axis=1)
        self.matched = np.take_along_axis(predicted, _orders(truth.shape[2])[by_order.argmin(axis=1), None], axis=2)
        found, left = (np.einsum("eh,ehs->es", energy, shares, dtype=float) for shares in (self.matched, truth))
        self.responses = np.divide(found, left, out=np.full_like(left, np.nan), where=left > 0)

    def figures(self, weights: np.ndarray) -> np.ndarray:
        """The loss, the accuracy, the RMS of response - 1, and the mean response."""
        known = np.isfinite(self.responses)
        responses, counted = self.responses[known], np.broadcast_to(weights[:, None], known.shape)[known]
        accurate = (responses > ACCURATE[0]) & (responses < ACCURATE[1])
        accuracy, square, mean = np.array([accurate, (responses - 1) ** 2, responses]) @ counted / counted.sum()
        return np.array([self.losses @ weights / weights.sum(), accuracy, np.sqrt(square), mean])
