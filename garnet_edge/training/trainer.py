"""One phase of training. An epoch depends only on the seed and the state before it, so a resumed run ends with the
same bits as one that was never stopped.
"""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
from keras import ops

from garnet_edge.atomic import write_arrays
from garnet_edge.budget.pressure import Pressure
from garnet_edge.config import Config, Phase
from garnet_edge.data.splits import Splits
from garnet_edge.errors import TrainingError
from garnet_edge.layers.backend import backend
from garnet_edge.progress import console, progress
from garnet_edge.training.augmentation import allows_mirroring
from garnet_edge.training.batches import Batch, BatchSource
from garnet_edge.training.objective import event_losses, spreads_of

if TYPE_CHECKING or keras.config.backend() == "tensorflow":
    from garnet_edge.training.tensorflow_loop import BatchLoop
else:
    from garnet_edge.training.jax_loop import BatchLoop

LARGEST_GRADIENT_NORM = 1.0
# Relative. Another processor or back end changes a loss by far less.
CHECKPOINT_LOSS_TOLERANCE = 0.02


def _joined(arrays: list[Any]) -> Any:
    return ops.concatenate([ops.reshape(array, (-1,)) for array in arrays])


class Trainer:
    def __init__(
        self, model: keras.Model, config: Config, phase: Phase, splits: Splits, pressure: Pressure | None = None
    ) -> None:
        self.pressure = pressure
        self.model, self.config, self.phase, self.splits = model, config, phase, splits
        self.batch_size = min(config.training.batch_size, splits.events_per_epoch)
        steps = max(phase.epochs, 1) * math.ceil(splits.events_per_epoch / self.batch_size)
        rate = keras.optimizers.schedules.CosineDecay(phase.learning_rate, steps)
        self.optimizer = keras.optimizers.Adam(rate, global_clipnorm=LARGEST_GRADIENT_NORM)
        # The optimizer sees all weights as one vector: on small models, its steps for each would take most of the time.
        self._all_weights = keras.Variable(
            _joined([backend.read_variable(variable) for variable in model.trainable_variables])
        )
        self.optimizer.build([self._all_weights])
        self.spreads = spreads_of(config.model, splits.training.sample())
        self.mirrored = config.training.mirror
        if self.mirrored and not allows_mirroring(splits.training.sample(), self.mirrored, list(config.model.outputs)):
            console.print(f"The events are not symmetric in features {self.mirrored}, so they are not mirrored.")
            self.mirrored = None
        self._model_state = [*model.non_trainable_variables, *([pressure.price] if pressure else [])]
        state = [*self._model_state, self._all_weights, *self.optimizer.variables]
        source = BatchSource(splits.validation, tuple(config.model.outputs), self.batch_size, config.model.capacity)
        self._scores = BatchLoop(partial(self._loss, training=False), model, model.non_trainable_variables, source)
        source = source._replace(events=splits.mixer or splits.training, mirror_columns=self.mirrored)
        self._steps = BatchLoop(self._descend, model, state, source)
        # The validation loss before training, and after each epoch.
        self.history: list[float] = []
        self.best_weights: list[np.ndarray] = model.get_weights()

    def _loss(self, batch: Batch, training: bool) -> Any:
        predicted = self.model([batch.hits, batch.counts], training=training)
        losses = event_losses(self.config.model, self.spreads, predicted, batch)
        return ops.sum(losses * batch.counted)

    def _descend(self, batch: Batch) -> Any:
        def compute_loss() -> Any:
            loss = self._loss(batch, training=True) / self.batch_size
            return loss + self.pressure.penalty() if self.pressure else loss

        variables = self.model.trainable_variables
        loss, gradients = backend.compute_gradients(compute_loss, variables, self._model_state)
        self._all_weights.assign(_joined([backend.read_variable(variable) for variable in variables]))
        self.optimizer.apply([_joined(gradients)], [self._all_weights])
        parts = backend.split_vector(self._all_weights.value, [math.prod(variable.shape) for variable in variables])
        for variable, part in zip(variables, parts, strict=True):
            values = ops.reshape(part, variable.shape)
            variable.assign(variable.constraint(values) if variable.constraint else values)
        return loss

    def _draw_epoch(self, epoch: int) -> tuple[np.ndarray, np.random.Generator]:
        """Return the order of the events in `epoch`, and the generator for their augmentation."""
        random, mixer = np.random.default_rng([self.config.training.seed, epoch]), self.splits.mixer
        return mixer.draw(random) if mixer else random.permutation(len(self.splits.training)), random

    def run_epoch(self, epoch: int) -> None:
        self._steps.run_pass(*self._draw_epoch(epoch))

    def validation_loss(self) -> float:
        event_count = len(self.splits.validation)
        return self._scores.run_pass(np.arange(event_count)) / event_count

    def _record_validation(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise TrainingError(f"The loss is {loss} after {len(self.history)} epochs. Try a lower learning_rate.")
        self.history.append(loss)
        if self.pressure:
            self.pressure.measure()
        if self.best_epoch == len(self.history) - 1:
            self.best_weights = self.model.get_weights()

    @property
    def best_epoch(self) -> int:
        return self.pressure.best_epoch(self.history) if self.pressure else int(np.argmin(self.history))

    @property
    def finished(self) -> bool:
        epochs = len(self.history) - 1
        # Under a budget the loss first rises, and recovers only as the learning rate falls.
        return epochs >= self.phase.epochs or (not self.pressure and epochs - self.best_epoch >= self.phase.patience)

    def fit(self, title: str, checkpoint: Path) -> None:
        """Goes on from `checkpoint` if there is one, and leaves the model with its best weights."""
        fit_together([self], title, [checkpoint])

    def _variables(self) -> list[Any]:
        return [*self.model.variables, *self.optimizer.variables]

    def _save(self, checkpoint: Path) -> None:
        state = {f"state{number}": variable.numpy() for number, variable in enumerate(self._variables())}
        best = {f"best{number}": weights for number, weights in enumerate(self.best_weights)}
        sizes = np.array(self.pressure.sizes if self.pressure else [])
        write_arrays(checkpoint, {"history": np.array(self.history), "sizes": sizes, **state, **best})

    def _assign_variables(self, values: Sequence[np.ndarray]) -> None:
        for variable, value in zip(self._variables(), values, strict=True):
            variable.assign(value)

    def _restore(self, checkpoint: Path) -> None:
        """Ignore a checkpoint whose weights no longer give its loss, as when an upgrade has changed the scaling."""
        initial_values = [variable.numpy() for variable in self._variables()]
        with np.load(checkpoint) as saved:
            self._assign_variables([saved[f"state{index}"] for index in range(len(initial_values))])
            if not math.isclose(self.validation_loss(), saved["history"][-1], rel_tol=CHECKPOINT_LOSS_TOLERANCE):
                console.print(f"{checkpoint} is of a model with another scaling or precision, so this phase restarts.")
                self._assign_variables(initial_values)
                return
            self.history = saved["history"].tolist()
            if self.pressure:
                self.pressure.sizes = saved["sizes"].tolist()
            self.best_weights = [saved[f"best{number}"] for number in range(len(self.best_weights))]


def run_epochs(trainers: Sequence[Trainer], lead: Trainer) -> None:
    """Run the next epoch of each of `trainers`. Several use the compiled loop of `lead`."""
    if trainers == [lead]:
        lead.run_epoch(len(lead.history))
        return
    orders, generators = zip(*(trainer._draw_epoch(len(trainer.history)) for trainer in trainers), strict=True)
    lead._steps.run_passes([trainer._steps for trainer in trainers], orders, generators)


def _validate_trainers(trainers: Sequence[Trainer], lead: Trainer) -> None:
    if trainers == [lead]:
        lead._record_validation(lead.validation_loss())
    elif trainers:
        order, count = np.arange(len(lead.splits.validation)), len(trainers)
        totals = lead._scores.run_passes([trainer._scores for trainer in trainers], [order] * count, [None] * count)
        for trainer, total in zip(trainers, totals, strict=True):
            trainer._record_validation(total / len(order))


def fit_together(trainers: Sequence[Trainer], title: str, checkpoints: Sequence[Path]) -> None:
    """Fit each of `trainers` as `Trainer.fit` does, with its own checkpoint. On JAX they run as one batched program.

    They must share their splits, and may differ only in `training.seed`, their weights and their budget's limits.
    """
    lead = trainers[0]
    for trainer, checkpoint in zip(trainers, checkpoints, strict=True):
        if checkpoint.exists():
            trainer._restore(checkpoint)
    with progress(title, lead.phase.epochs, max(len(lead.history) - 1, 0)) as advance:
        _validate_trainers([trainer for trainer in trainers if not trainer.history], lead)
        while active := [trainer for trainer in trainers if not trainer.finished]:
            for trainer in active:
                if trainer.pressure:
                    trainer.pressure.steer(min(trainer.history))
            run_epochs(active, lead)
            _validate_trainers(active, lead)
            for trainer in active:
                trainer._save(checkpoints[trainers.index(trainer)])
            best = min(trainers, key=lambda trainer: trainer.history[trainer.best_epoch])
            size = f", {best.pressure.entry['lut']:,} LUT" if best.pressure and best.pressure.entry else ""
            advance(note=f"best loss {best.history[best.best_epoch]:.4f}{size}")
    for trainer in trainers:
        trainer.model.set_weights(trainer.best_weights)
        if trainer.pressure:
            trainer.pressure.force()
