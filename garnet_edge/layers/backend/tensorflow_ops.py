"""Back-end operations on TensorFlow."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from garnet_edge.layers.arrays import Array

# Whether XLA can compile a program that contains `call_on_host`.
COMPILES_HOST_CALLS = False


def is_gpu_active() -> bool:
    """Return whether operations run on a GPU."""
    return bool(tf.config.get_visible_devices("GPU"))


def enter_eager_scope() -> AbstractContextManager[None]:
    """Return a context in which operations run immediately, even while a function is traced."""
    return tf.init_scope()


def get_static_value(variable: keras.Variable) -> np.ndarray | None:
    """Return the value of `variable` at trace time, or None if it is not available."""
    with tf.init_scope():
        return variable.numpy()


def attach_gradient(smooth: Array, exact: Array) -> Array:
    """Return `exact`, bit for bit, with the gradient of `smooth`."""
    return tf.stop_gradient(exact) + (smooth - tf.stop_gradient(smooth))


def take_entries(table: np.ndarray, indices: Array, dtype: str) -> Array:
    """Return `table[indices]` as `dtype`. Every index must be in range and non-negative."""
    return tf.gather(table.astype(dtype), indices)


def clip_to_range(x: Array, low: Array, high: Array) -> Array:
    """Clip `x` to [`low`, `high`]. A value equal to a bound passes its whole gradient to `x`."""
    return tf.minimum(tf.maximum(x, low), high)


def read_variable(variable: keras.Variable) -> Array:
    """Return the current value of `variable` as a tensor."""
    return tf.convert_to_tensor(variable)


def convert_operand(values: np.ndarray, other: Array) -> Array:
    """Return `values` in a form that keeps the precision of `other` when an operator combines the two."""
    return values


def read_external_variable(variable: keras.Variable) -> Array:
    """Return the value that `variable` has each time a compiled step runs, although no model or optimizer owns it."""
    return tf.convert_to_tensor(variable)


def bitcast(x: Array, dtype: str) -> Array:
    """Reinterpret the bits of `x` as `dtype`, which has the same width."""
    return tf.bitcast(x, dtype)


def split_vector(vector: Array, sizes: Sequence[int]) -> list[Array]:
    """Split `vector` into consecutive parts of the given `sizes`."""
    return tf.split(vector, sizes)


def matmul_transposed(a: Array, b: Array) -> Array:
    """Multiply the transpose of each matrix of `a`, [events, hits, S], by that of `b`, [events, hits, F]."""
    return tf.matmul(a, b, transpose_a=True)


def gather_rows(rows: Array, indices: Array) -> Array:
    """Index `rows`, [events, hits, F], within each event by `indices`, [events, hits, k]."""
    return tf.gather(rows, indices, batch_dims=1)


def call_on_host(
    function: Callable[..., list[np.ndarray]], inputs: Sequence[Array], outputs: Sequence[tuple[int, str]]
) -> list[Array]:
    """Call the pure NumPy `function` on `inputs`, which all begin with the axes [events, hits].

    Each result has shape [events, hits, size], and `outputs` lists its size and dtype.
    """
    results = tf.numpy_function(function, inputs, [tf.as_dtype(dtype) for _, dtype in outputs], stateful=False)
    return [tf.ensure_shape(x, (*inputs[0].shape[:2], size)) for x, (size, _) in zip(results, outputs, strict=True)]


def call_with_gradient(forward: Callable[..., Any], backward: Callable[..., Any], *inputs: Array) -> Any:
    """Return the results of `forward(*inputs)`, which returns `(results, residuals)`.

    `backward(residuals, *result_gradients)` returns the gradient of each input, or None for one that is not a float.
    """

    @tf.custom_gradient
    def call(*tensors: Array) -> Any:
        results, residuals = forward(*tensors)
        return results, lambda *gradients: backward(residuals, *gradients)

    return call(*inputs)


def compute_gradients(
    compute_loss: Callable[[], Array], trainable: Sequence[keras.Variable], state: Sequence[keras.Variable] = ()
) -> tuple[Array, list[Array]]:
    """Return the scalar `compute_loss()` and its gradient for each of `trainable`.

    `state` lists the other variables that it reads or assigns.
    """
    with tf.GradientTape() as tape:
        loss = compute_loss()
    return loss, tape.gradient(loss, list(trainable), unconnected_gradients=tf.UnconnectedGradients.ZERO)


def compile_inference(model: keras.Model) -> Callable[[list[np.ndarray]], Any]:
    """Return a traced `model` for batches of any size. Each call uses the current weights."""
    signature = [[tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in model.inputs]]
    return tf.function(model, input_signature=signature, autograph=False)
