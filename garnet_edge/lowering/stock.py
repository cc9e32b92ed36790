"""Lowering for the layers of Keras and QKeras. Each computes in its own dtype, which must hold every bit."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import qkeras

from garnet_edge.errors import InexactError
from garnet_edge.fixed_point import FLOAT32_BITS, FLOAT64_BITS
from garnet_edge.layers.arrays import Array
from garnet_edge.lowering import scalars
from garnet_edge.lowering.qkeras_quantizers import apply_quantizer, get_dense_weights
from garnet_edge.lowering.recorder import require_bits
from garnet_edge.lowering.tracer import Tracer, exact_constants, sum_span

DTYPE_BITS = {"float64": FLOAT64_BITS, "float32": FLOAT32_BITS, "float16": 11, "bfloat16": 8}
WIDER = "Round its input to fewer bits, or use garnet_edge.layers.Dense, which sums in float64."

Rule = Callable[[Tracer, Any, list[Array]], Array]


def require_dtype_holds(layer: Any, values: Array) -> None:
    span = max(scalars.peak(value) / value.step for value in np.asarray(values))
    require_bits(span, DTYPE_BITS[layer.compute_dtype], WIDER)


def _linear(layer: Any, x: Array, kernel: np.ndarray, bias: np.ndarray) -> None:
    require_bits(sum_span(x, kernel, bias), DTYPE_BITS[layer.compute_dtype], WIDER)


def _activation(tracer: Tracer, layer: Any, inputs: list[Array]) -> Array:
    (x,) = inputs
    if layer.activation in (None, keras.activations.linear):
        return x
    if layer.activation is keras.activations.relu:
        return tracer.relu(x)
    return tracer.settle_with_flags(x, apply_quantizer(layer.activation, x), layer.activation)


def _qdense(tracer: Tracer, layer: Any, inputs: list[Array]) -> Array:
    (x,) = inputs
    kernel, bias = get_dense_weights(layer)
    _linear(layer, x, exact_constants(kernel), exact_constants(bias))
    return _activation(tracer, layer, [tracer.dense(x, kernel, bias)])


def _relu(tracer: Tracer, layer: Any, inputs: list[Array]) -> Array:
    if layer.max_value is not None or layer.negative_slope or layer.threshold:
        raise InexactError("only the plain ReLU converts.")
    return tracer.relu(inputs[0])


def _rescaling(tracer: Tracer, layer: Any, inputs: list[Array]) -> Array:
    (x,) = inputs
    gain, bias = (np.broadcast_to(exact_constants(values), x.shape) for values in (layer.scale, layer.offset))
    _linear(layer, x, np.diag(gain), bias)
    return tracer.scale(x, gain, bias)


def _signed_sum(signs: Callable[[int], list[float]]) -> Rule:
    def rule(tracer: Tracer, layer: Any, inputs: list[Array]) -> Array:
        if len({x.shape for x in inputs}) > 1:
            raise InexactError("its inputs differ in width.")
        identity = np.eye(len(inputs[0]))
        kernel = np.concatenate([sign * identity for sign in signs(len(inputs))])
        x = tracer.concatenate(inputs)
        _linear(layer, x, kernel, np.zeros(len(identity)))
        return tracer.dense(x, kernel)

    return rule


def _concatenate(tracer: Tracer, layer: Any, inputs: list[Array]) -> Array:
    if layer.axis not in (-1, 2 if tracer.per_hit else 1):
        raise InexactError("only features can be concatenated, not hits or events.")
    return tracer.concatenate(inputs)


def _unchanged(_tracer: Tracer, _layer: Any, inputs: list[Array]) -> Array:
    return inputs[0]


# By exact type: a subclass may compute something else.
RULES: dict[type, Rule] = {
    qkeras.QDense: _qdense,
    qkeras.QActivation: _activation,
    keras.layers.Activation: _activation,
    keras.layers.ReLU: _relu,
    keras.layers.Rescaling: _rescaling,
    keras.layers.Add: _signed_sum(lambda count: [1.0] * count),
    keras.layers.Subtract: _signed_sum(lambda _count: [1.0, -1.0]),
    keras.layers.Concatenate: _concatenate,
    keras.layers.Dropout: _unchanged,
    keras.layers.Identity: _unchanged,
}

ADVICE: dict[type, str] = {
    keras.layers.Dense: "Use QDense, or garnet_edge.layers.Dense with a precision. `quantize` does that.",
    keras.layers.BatchNormalization: "Replace it with garnet_edge.layers.Affine, and call `take_over` on that.",
    keras.layers.GlobalAveragePooling1D: "Use GlobalPool.",
    keras.layers.GlobalMaxPooling1D: "Use GlobalPool.",
}
