"""The compiled loop over batches on TensorFlow. Events stay on the host and are passed in stacks of batches."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from garnet_edge.data.showers import Mixer
from garnet_edge.training.augmentation import mirror
from garnet_edge.training.batches import Batch, BatchSource, stacks


def _get_batch(stack: Batch, index: Any) -> Batch:
    return tf.nest.map_structure(itemgetter(index), stack)


def _compile_stack_loop(step: Callable[[Batch], Any], model: keras.Model) -> Callable[[Batch], float]:
    # A call into XLA costs as much as a small model's step, so the loop is inside it.
    @tf.function(jit_compile=True, autograph=False)
    def run_stack(stack: Batch) -> Any:
        batch_count = tf.cast(tf.reduce_sum(stack.counted[:, 0]), tf.int32)
        return tf.while_loop(
            lambda index, _: index < batch_count,
            lambda index, total: (index + 1, total + step(_get_batch(stack, index))),
            (0, 0.0),
        )[1]

    @tf.function(autograph=False)
    def run_batch(batch: Batch) -> Any:
        with tf.xla.experimental.jit_scope():  # XLA compiles the operations between GravNet's host calls.
            return step(batch)

    if all(layer.supports_jit for layer in model.layers):
        return lambda stack: float(run_stack(stack))
    return lambda stack: sum(
        float(run_batch(_get_batch(stack, index))) for index in np.flatnonzero(stack.counted[:, 0])
    )


class BatchLoop:
    """Runs `step` on batches from `source`. `state` lists the variables it uses beside the model's trainable ones."""

    def __init__(
        self, step: Callable[[Batch], Any], model: keras.Model, state: Sequence[keras.Variable], source: BatchSource
    ) -> None:
        self._run_stack, self._source = _compile_stack_loop(step, model), source

    def run_pass(self, order: np.ndarray, random: np.random.Generator | None = None) -> float:
        """Return the sum of the step's results over the events in `order`. `random` draws their mirror symmetries."""
        source, total = self._source, 0.0
        take = source.events.overlay if isinstance(source.events, Mixer) else source.events.take
        for stack in stacks(take, source.targets, order, source.batch_size, source.capacity):
            if source.mirror_columns and random:
                mirror(stack.hits.reshape(-1, *stack.hits.shape[2:]), source.mirror_columns, random)
            total += self._run_stack(stack)
        return total

    def run_passes(
        self, loops: Sequence["BatchLoop"], orders: Sequence[np.ndarray], generators: Sequence[Any]
    ) -> list[float]:
        """Call `run_pass` of each of `loops`, whose models and sources must have the structure of this loop's."""
        return [loop.run_pass(order, random) for loop, order, random in zip(loops, orders, generators, strict=True)]
