"""Back-end operations on JAX. `tensorflow_ops` documents the functions that both modules define."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np
from jax.experimental import io_callback

from garnet_edge.fixed_point import index_bits
from garnet_edge.layers.arrays import Array

# Quantized inference needs float64. In this mode it is used only where it is requested, as on TensorFlow.
keras.config.set_x64_mode("explicit_x64")

COMPILES_HOST_CALLS = True


def is_gpu_active() -> bool:
    device = jax.default_device.value or jax.default_backend()
    return getattr(device, "platform", device) == "gpu"


def enter_eager_scope() -> AbstractContextManager[None]:
    return jax.ensure_compile_time_eval()


def get_static_value(variable: keras.Variable) -> np.ndarray | None:
    # `variable.value` is a tracer in a stateless call, and `model.fit` clears `_value` while it runs.
    value = variable._value
    return None if value is None or isinstance(value, jax.core.Tracer) or value.is_deleted() else np.asarray(value)


# Not `exact + (smooth - smooth)`: a fused multiply-add can make that difference non-zero.
@jax.custom_jvp
def attach_gradient(smooth: Array, exact: Array) -> Array:
    return jnp.broadcast_to(exact, jnp.broadcast_shapes(smooth.shape, exact.shape))


@attach_gradient.defjvp
def _differentiate_smooth(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    result = attach_gradient(*primals)
    return result, jnp.broadcast_to(tangents[0], result.shape).astype(result.dtype)


def take_entries(table: np.ndarray, indices: Array, dtype: str) -> Array:
    return jnp.take(jnp.asarray(table, dtype), indices, mode="clip")


def clip_to_range(x: Array, low: Array, high: Array) -> Array:
    # `jnp.clip` would halve the gradient at a bound.
    return jnp.where(x < low, low, jnp.where(x > high, high, x))


def read_variable(variable: keras.Variable) -> Array:
    return variable.value


def convert_operand(values: np.ndarray, other: Array) -> Array:
    # JAX rounds a NumPy operand to float32, even beside a float64 array.
    return jnp.asarray(values, other.dtype) if isinstance(other, jax.Array) else values


def read_external_variable(variable: keras.Variable) -> Array:
    # A compiled step would keep the value that the variable had when it was traced.
    return io_callback(lambda: get_static_value(variable), jax.ShapeDtypeStruct(variable.shape, variable.dtype))


def bitcast(x: Array, dtype: str) -> Array:
    return jax.lax.bitcast_convert_type(x, dtype)


def split_vector(vector: Array, sizes: Sequence[int]) -> list[Array]:
    return list(jax.lax.split(vector, sizes))


def matmul_transposed(a: Array, b: Array) -> Array:
    return jnp.matmul(jnp.swapaxes(a, 1, 2), b)


def gather_rows(rows: Array, indices: Array) -> Array:
    return jax.vmap(lambda event, chosen: event.at[chosen].get(mode="promise_in_bounds"))(rows, indices)


def call_on_host(
    function: Callable[..., list[np.ndarray]], inputs: Sequence[Array], outputs: Sequence[tuple[int, str]]
) -> list[Array]:
    if not any(isinstance(x, jax.core.Tracer) for x in inputs):
        return [jnp.asarray(result, result.dtype) for result in function(*map(np.asarray, inputs))]

    # A callback cannot take or return float64 in this x64 mode, so each such value crosses as two uint32 words.
    wide_inputs = [x.dtype == "float64" for x in inputs]

    def call_with_words(*arrays: Array) -> list[np.ndarray]:
        values = (
            np.asarray(x).view(np.float64)[..., 0] if wide else np.asarray(x)
            for x, wide in zip(arrays, wide_inputs, strict=True)
        )
        return [x[..., None].view(np.uint32) if x.dtype == "float64" else x for x in function(*values)]

    leading = inputs[0].shape[:2]
    shapes = [
        jax.ShapeDtypeStruct(*(((*leading, size, 2), "uint32") if dtype == "float64" else ((*leading, size), dtype)))
        for size, dtype in outputs
    ]
    words = [bitcast(x, "uint32") if wide else x for x, wide in zip(inputs, wide_inputs, strict=True)]
    results = jax.pure_callback(call_with_words, shapes, *words, vmap_method="sequential")
    return [bitcast(x, dtype) for x, (_, dtype) in zip(results, outputs, strict=True)]


def call_with_gradient(forward: Callable[..., Any], backward: Callable[..., Any], *inputs: Array) -> Any:
    call = jax.custom_vjp(lambda *arrays: forward(*arrays)[0])
    call.defvjp(forward, lambda residuals, gradients: tuple(backward(residuals, *gradients)))
    return call(*inputs)


def compute_gradients(
    compute_loss: Callable[[], Array], trainable: Sequence[keras.Variable], state: Sequence[keras.Variable] = ()
) -> tuple[Array, list[Array]]:
    current = [variable.value for variable in state]

    def compute_pure_loss(values: list[Array]) -> tuple[Array, dict[int, Array]]:
        mapping = [*zip(state, current, strict=True), *zip(trainable, values, strict=True)]
        with keras.StatelessScope(mapping) as scope:
            loss = compute_loss()
        final = map(scope.get_current_value, state)
        return loss, {index: value for index, value in enumerate(final) if value is not current[index]}

    values = [variable.value for variable in trainable]
    (loss, updates), gradients = jax.value_and_grad(compute_pure_loss, has_aux=True)(values)
    for index, value in updates.items():
        state[index].assign(value)
    return loss, gradients


def compile_inference(model: keras.Model) -> Callable[[list[np.ndarray]], Any]:
    compiled = jax.jit(lambda weights, inputs: model.stateless_call(*weights, inputs)[0])

    def predict_batch(inputs: list[np.ndarray]) -> Any:
        weights = [
            [variable.value for variable in group]
            for group in (model.trainable_variables, model.non_trainable_variables)
        ]
        # Padded to a power of two, because each batch size is compiled separately.
        size = len(inputs[0])
        rows = np.minimum(np.arange(2 ** index_bits(size)), size - 1)
        outputs = compiled(weights, [jnp.asarray(x[rows], x.dtype) for x in inputs])
        return keras.tree.map_structure(lambda x: np.array(x)[:size], outputs)

    return predict_batch
