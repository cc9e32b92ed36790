"""Figures against the true energy, or whatever else a regression output predicts."""

from functools import partial

import numpy as np
from pydantic import BaseModel

from garnet_edge.physics.bootstrap import Bootstrap, Measurement

# The median, and one standard deviation either side of it if the response were Gaussian.
QUANTILES = np.array([0.15865, 0.5, 0.84135])


class Curve(BaseModel):
    """`x` is the mean true value in each bin."""

    x: list[float]
    y: list[Measurement]


class Bins:
    """Bins of the true value with about equally many events, among the `selected` ones."""

    def __init__(self, truth: np.ndarray, selected: np.ndarray, count: int, bootstrap: Bootstrap) -> None:
        self.bootstrap = bootstrap
        events = np.flatnonzero(selected)
        edges = np.quantile(truth[events], np.linspace(0, 1, count + 1)[1:-1]) if len(events) else []
        bin_of_event = np.digitize(truth[events], edges)
        self.members = [events[bin_of_event == number] for number in np.unique(bin_of_event)]
        self.centres = [float(truth[members].mean()) for members in self.members]

    def efficiency(self, passes: np.ndarray) -> Curve:
        def shares(weights: np.ndarray) -> np.ndarray:
            return np.array([weights[members] @ passes[members] / weights[members].sum() for members in self.members])

        sample_counts = map(self.bootstrap.count_independent_events, self.members)
        measured = map(Measurement.add_binomial_interval, self.bootstrap.measure(shares), sample_counts)
        return Curve(x=self.centres, y=list(measured))

    def scale_and_resolution(self, response: np.ndarray) -> tuple[Curve, Curve]:
        """The median response, and half of its central 68% range over the median."""
        ordered = [members[np.argsort(response[members])] for members in self.members]

        def of_bin(weights: np.ndarray, members: np.ndarray) -> tuple[float, float]:
            below = np.cumsum(weights[members])
            low, median, high = response[members[np.searchsorted(below, QUANTILES * below[-1])]]
            return (median, (high - low) / 2 / median) if below[-1] else (np.nan, np.nan)

        measured = self.bootstrap.measure(lambda weights: np.ravel(list(map(partial(of_bin, weights), ordered))))
        return Curve(x=self.centres, y=measured[::2]), Curve(x=self.centres, y=measured[1::2])
