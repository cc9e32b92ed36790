"""Keras 3 layers for events of hits. Each is written once, in `forward`, which training runs and lowering traces."""

from garnet_edge.layers import backend  # noqa: F401  First, because it validates the Keras back end.
from garnet_edge.layers.calibration import calibrate
from garnet_edge.layers.dense import Activate, Affine, Dense
from garnet_edge.layers.garnet import GarNet, QGarNet
from garnet_edge.layers.gravnet import GravNet, QGravNet
from garnet_edge.layers.hits import Hits
from garnet_edge.layers.pooling import GlobalExchange, GlobalPool
from garnet_edge.options import Precision

__all__ = [
    "Activate",
    "Affine",
    "Dense",
    "GarNet",
    "GlobalExchange",
    "GlobalPool",
    "GravNet",
    "Hits",
    "Precision",
    "QGarNet",
    "QGravNet",
    "calibrate",
]
