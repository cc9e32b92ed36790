"""Float training of one config from several seeds. On JAX, all seeds run as one batched program."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import keras

from garnet_edge.config import Config
from garnet_edge.data.splits import Splits
from garnet_edge.errors import ConfigError
from garnet_edge.training.phases import initialize_float_model
from garnet_edge.training.trainer import Trainer, fit_together


class SeedResult(NamedTuple):
    """The float model of `seed`, with the weights of its best epoch, and that epoch's validation loss."""

    seed: int
    model: keras.Model
    validation_loss: float


def train_seeds(config: Config, splits: Splits, seeds: Sequence[int], checkpoint_directory: Path) -> list[SeedResult]:
    """Train the float model of `config` once for each of `seeds`, and return the results by rising validation loss.

    A seed that has a checkpoint in `checkpoint_directory` resumes from it, so each config needs its own directory.
    """
    if not seeds or len(set(seeds)) < len(seeds) or min(seeds) < 0:
        raise ConfigError(f"seeds must be one or more distinct non-negative integers, got {list(seeds)}.")
    trainers = []
    for seed in seeds:
        seeded = config.model_copy(update={"training": config.training.model_copy(update={"seed": seed})})
        trainers.append(Trainer(initialize_float_model(seeded, splits), seeded, config.training.float, splits))
    checkpoint_directory.mkdir(parents=True, exist_ok=True)
    fit_together(trainers, "Float training", [checkpoint_directory / f"seed-{seed}.npz" for seed in seeds])
    results = (
        SeedResult(trainer.config.training.seed, trainer.model, trainer.history[trainer.best_epoch])
        for trainer in trainers
    )
    return sorted(results, key=lambda result: result.validation_loss)
