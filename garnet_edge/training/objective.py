"""The loss."""

from collections.abc import Mapping

import keras
import numpy as np
from keras import ops

from garnet_edge.data.events import Events
from garnet_edge.layers.arrays import Array
from garnet_edge.models.description import ModelDescription, Output
from garnet_edge.physics.separation import losses_by_order
from garnet_edge.training.batches import Batch


def spreads_of(model: ModelDescription, training: Events) -> dict[str, np.ndarray]:
    """The units in which errors in a `value` count."""
    names = [name for name, output in model.outputs.items() if output.task == "value"]
    spreads = {name: training.real_values(name).std(axis=0, dtype=np.float64) for name in names}
    return {name: np.where(spread > 0, spread, 1).astype(np.float32) for name, spread in spreads.items()}


def event_losses(
    model: ModelDescription, spreads: Mapping[str, np.ndarray], predicted: Mapping[str, Array], batch: Batch
) -> Array:
    """For each event: the weighted sum of its outputs' losses, each a mean over the real hits if it has them."""
    real = ops.arange(batch.hits.shape[1], dtype="int32") < batch.counts[:, None]

    def loss(name: str, output: Output) -> Array:
        truth, given = batch.truth[name], predicted[name]
        if output.task == "fractions":
            energy = ops.where(real, batch.hits[..., model.energy_column], 0.0)
            return ops.min(losses_by_order(ops, given, truth, energy), axis=-1)
        on_hits = len(given.shape) == 3
        truth = ops.where(real[..., None], truth, 1.0) if on_hits else ops.reshape(truth, (-1, given.shape[-1]))
        if output.task == "classification":
            errors = keras.losses.binary_crossentropy(truth, given)
        else:
            errors = ops.mean(
                ops.square(given / truth - 1 if output.task == "regression" else (given - truth) / spreads[name]),
                axis=-1,
            )
        if not on_hits:
            return errors
        return ops.sum(ops.where(real, errors, 0.0), axis=1) / ops.cast(ops.maximum(batch.counts, 1), "float32")

    return sum(output.weight * loss(name, output) for name, output in model.outputs.items())
