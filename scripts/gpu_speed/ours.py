"""Trains a case with garnet-edge. The variant is `float`, `quantized`, or a number of float seeds."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras

from garnet_edge.layers.backend import backend
from garnet_edge.training.trainer import Trainer, run_epochs
from scripts.gpu_speed.cases import run_worker
from scripts.speed.cases import Shape
from scripts.speed.models import prepare_model


def prepare_epoch(shape: Shape, variant: str) -> tuple[Callable[[], Any], int, str]:
    trainers = []
    for seed in range(int(variant) if variant.isdecimal() else 1):
        keras.utils.set_random_seed(seed)
        config, splits, model = prepare_model(shape, variant)
        config = config.model_copy(update={"training": config.training.model_copy(update={"seed": seed})})
        trainers.append(Trainer(model, config, config.training.float, splits))
    device = f"{keras.config.backend()} on a {'GPU' if backend.is_gpu_active() else 'CPU'}"
    return partial(run_epochs, trainers, trainers[0]), len(trainers) * shape.events, device


if __name__ == "__main__":
    run_worker(prepare_epoch)
