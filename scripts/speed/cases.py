"""The work that every contestant is timed on. The peers' environment reads this too, so it needs only NumPy."""

import json
import resource
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

SAMPLES = Path(__file__).parents[2] / "garnet_edge/data/samples"
REPEATS = 3
BITS = 8

Layer = dict[str, Any]


class Shape(NamedTuple):
    """`layers` are as in a config. One regression output follows them."""

    layers: list[Layer]
    sample: str = "clusters_test.npz"
    events: int = 4096
    batch_size: int = 64


def _dense(units: int, activation: str = "relu") -> Layer:
    return {"type": "dense", "units": units, "activation": activation}


def _garnets(*sizes: tuple[int, int, int]) -> list[Layer]:
    """The one form that hls4ml converts, with the mean over the hits after it."""
    form = {"potential": "gaussian", "aggregations": "mean", "mean_over": "capacity", "concatenate_input": False}
    layers = [
        {"type": "garnet", "aggregators": s, "features": f, "units": units, "activation": "linear", **form}
        for s, f, units in sizes
    ]
    return [*layers[:-1], layers[-1] | {"collapse": True}]


def _gravnet(neighbours: int, dimensions: int, features: int, units: int) -> Layer:
    sizes = {"neighbours": neighbours, "dimensions": dimensions, "features": features, "units": units}
    return {"type": "gravnet", "activation": "relu", **sizes}


POOL = {"type": "pool", "mean_over": "capacity"}
SHAPES = {
    # arXiv:2008.03601, and a wide layer.
    "garnet-3": Shape([*_garnets((4, 8, 8), (4, 8, 8), (8, 16, 16)), _dense(16), _dense(8)]),
    "garnet-1": Shape([*_garnets((6, 12, 24)), _dense(12)]),
    "gravnet-128": Shape([_dense(16), *[_gravnet(8, 4, 8, 16)] * 2, POOL, _dense(16)], events=2048),
    # The blocks of arXiv:1902.07987.
    "gravnet-2102": Shape(
        [*[*[_dense(64, "tanh")] * 3, _gravnet(40, 4, 22, 48)] * 4, POOL], "two_showers_test.npz", 16, 8
    ),
}


def events_of(shape: Shape) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Hits of about unit size, their counts, and a target near 1."""
    with np.load(SAMPLES / shape.sample) as sample:
        hits, counts = sample["hits"][: shape.events].astype(np.float32), sample["n_hits"][: shape.events]
    hits /= np.sqrt(np.square(hits).mean(axis=(0, 1)))
    size = np.abs(hits).sum(axis=(1, 2))
    return hits, counts.astype(np.int32), (size / size.mean()).astype(np.float32)


def seconds(action: Callable[[], Any]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def warm_seconds(action: Callable[[], Any]) -> float:
    """The median, after a first call that traces and compiles."""
    action()
    return statistics.median(seconds(action) for _ in range(REPEATS))


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def answer(steps: dict[str, Callable[..., dict[str, float]]]) -> None:
    """Runs the step that the command line names, on a shape and with options, and prints its figures last."""
    step, shape, *options = sys.argv[1:]
    loaded = _peak_megabytes()
    figures = steps[step](SHAPES[shape], *options)
    print("\n" + json.dumps(figures | {"peak MB": _peak_megabytes(), "MB of libraries": loaded}))
