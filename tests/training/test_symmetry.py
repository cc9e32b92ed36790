"""Mirroring is left out if it would change a target."""

import numpy as np
import pytest

from garnet_edge.data.events import Events
from garnet_edge.training.augmentation import allows_mirroring

HITS = np.random.default_rng(0).normal(size=(1000, 6, 3)).astype(np.float32)
X, Y, Z = np.moveaxis(HITS, -1, 0)
ASYMMETRIC = {
    "x": X,
    "|x|": np.abs(X),
    "x y": X * Y,
    "x z": X * Z,
    "x > y": X > Y,
    "azimuth": np.arctan2(Y, X),
    "chiral": np.sin(4 * np.arctan2(Y, X)),
    "sin 5x": np.sin(5 * X),
    "offset of y": Y - Y.mean(axis=1, keepdims=True),
}
ASYMMETRIC_PER_EVENT = {
    "width in x": X.std(axis=1),
    "|mean x|": np.abs(X.mean(axis=1)),
    "largest y": Y.max(axis=1),
    "quadrant": X.mean(axis=1) * Y.mean(axis=1) > 0,
    "x of the highest z": np.take_along_axis(X, Z.argmax(axis=1)[:, None], axis=1),
    "handedness": X.mean(axis=1) * (Y * Z).mean(axis=1) - Y.mean(axis=1) * (X * Z).mean(axis=1),
}
SYMMETRIC = {"radius": np.hypot(X, Y), "|x y|": np.abs(X * Y), "z": Z, "z > 1": Z > 1, "constant": np.ones_like(X)}


def is_mirrored(target):
    return allows_mirroring(Events(HITS, np.full(len(HITS), 6), {"target": target}), (0, 1), ["target"])


@pytest.mark.parametrize("name", ASYMMETRIC | SYMMETRIC)
def test_a_function_of_each_hit_and_its_mean(name):
    values = (ASYMMETRIC | SYMMETRIC)[name]
    assert is_mirrored(values[..., None]) == (name in SYMMETRIC)
    if name != "offset of y":  # Its mean is zero.
        assert is_mirrored(values.mean(axis=1)) == (name in SYMMETRIC)


@pytest.mark.parametrize("name", ASYMMETRIC_PER_EVENT)
def test_a_function_of_the_event(name):
    assert not is_mirrored(ASYMMETRIC_PER_EVENT[name])
