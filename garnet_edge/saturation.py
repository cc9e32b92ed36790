"""The saturation flags that every engine reports."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Saturation(NamedTuple):
    """Two Boolean arrays of shape (events,).

    `inputs`: a feature of a real hit was outside the input's range.
    `outputs`: the last quantizer before an output had a value outside its range, on a real hit or the event.
    """

    inputs: np.ndarray
    outputs: np.ndarray

    @classmethod
    def concatenate(cls, parts: Iterable["Saturation"]) -> "Saturation":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Prediction(NamedTuple):
    """Each output's values by name, and the events' saturation flags."""

    outputs: dict[str, np.ndarray]
    saturation: Saturation
