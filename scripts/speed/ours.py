"""garnet-edge as a contestant."""

import tempfile
from collections.abc import Callable
from functools import partial

import hls4ml
import numpy as np

from garnet_edge.emulation import emulate
from garnet_edge.training.trainer import Trainer
from scripts.speed.cases import Shape, answer, seconds, warm_seconds
from scripts.speed.models import prepare_model


def train(shape: Shape, kind: str) -> dict[str, float]:
    config, splits, model = prepare_model(shape, kind)
    epoch = partial(Trainer(model, config, config.training.float, splits).run_epoch, 0)
    return {"events/s": len(splits.training) / warm_seconds(epoch)}


def convert(shape: Shape, engine: str) -> dict[str, float]:
    _, splits, model = prepare_model(shape, "quantized")
    inputs = [splits.test.hits, splits.test.counts]
    with tempfile.TemporaryDirectory() as folder:
        engines: list[Callable[..., np.ndarray]] = []

        def first_output() -> None:
            if engine == "emulation":
                emulator = emulate(model)
                engines.append(lambda inputs: emulator.predict(*inputs)["size"])
            else:
                converted = hls4ml.converters.convert_from_keras_model(model, folder, backend="GarnetEdge")
                converted.compile()
                engines.append(converted.predict)
            engines[0]([values[:10] for values in inputs])

        first = seconds(first_output)
        predict = partial(engines[0], inputs)
        if not np.array_equal(predict(), model.predict(inputs, batch_size=256, verbose=0)["size"]):
            raise SystemExit(f"The {engine} differs from Keras.")
        return {"first output, s": first, "events/s": len(splits.test) / warm_seconds(predict)}


if __name__ == "__main__":
    answer({"train": train, "convert": convert})
