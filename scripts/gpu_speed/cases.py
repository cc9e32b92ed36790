"""The models that the GPU benchmark trains, and the protocol between its workers and their parent process."""

import json
import statistics
import sys
from collections.abc import Callable
from typing import Any

from scripts.speed.cases import POOL, SHAPES, Layer, Shape, seconds

READY = "ready"
REPEAT_COUNT = 5


def _build_garnet_layers(count: int, features: int, units: int, activation: str) -> list[Layer]:
    sizes: Layer = {"units": units, "activation": activation}
    garnet: Layer = {"type": "garnet", "aggregators": 4, "features": features, **sizes}
    return [{"type": "dense", **sizes}] + [garnet] * count


HEAD: list[Layer] = [POOL, {"type": "dense", "units": 16, "activation": "relu"}]
CASES = {
    "gravnet-128": SHAPES["gravnet-128"]._replace(events=8192),
    "garnet-128": Shape([*_build_garnet_layers(2, 8, 16, "relu"), *HEAD], events=8192),
    "gravnet-2102": SHAPES["gravnet-2102"]._replace(events=496),
    "garnet-2102": SHAPES["gravnet-2102"]._replace(
        layers=[*_build_garnet_layers(11, 20, 32, "tanh"), POOL], events=496
    ),
}


def run_worker(prepare: Callable[[Shape, str], tuple[Callable[[], Any], int, str]]) -> None:
    """Time the case and variant that the command line names, on the fraction of its events given there.

    `prepare` returns a function that trains one epoch and waits for the device, the events it processes, and the
    device's name. The worker compiles, prints `READY`, and starts timing when it reads a line from its input.
    """
    name, variant, fraction = sys.argv[1:]
    shape = CASES[name]
    batch_count = max(round(shape.events * float(fraction) / shape.batch_size), 1)
    run_epoch, event_count, device = prepare(shape._replace(events=batch_count * shape.batch_size), variant)
    first_seconds = seconds(run_epoch)
    run_epoch()
    print(READY, flush=True)
    sys.stdin.readline()
    rates = [event_count / seconds(run_epoch) for _ in range(REPEAT_COUNT)]
    result = {"rate": statistics.median(rates), "rates": rates, "first_epoch_seconds": first_seconds, "device": device}
    print(json.dumps(result), flush=True)
