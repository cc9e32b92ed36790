"""What QKeras's quantizers compute, as traced arithmetic. They round ties to even, and work in float32."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
import qkeras

from garnet_edge.errors import InexactError
from garnet_edge.fixed_point import FLOAT32_BITS, QuantizerRange, lowest_bit
from garnet_edge.layers.arrays import Array, Weights
from garnet_edge.lowering import scalars
from garnet_edge.lowering.recorder import require_bits
from garnet_edge.lowering.scalars import Variable

Staircase = Callable[[Variable], Variable]
RANDOM = (qkeras.bernoulli, qkeras.stochastic_binary, qkeras.stochastic_ternary)


def _require_repeatable(quantizer: Any) -> None:
    if isinstance(quantizer, RANDOM) or getattr(quantizer, "use_stochastic_rounding", False):
        raise InexactError("it rounds at random.")
    if float(getattr(quantizer, "qnoise_factor", 1.0)) != 1.0:
        raise InexactError("its qnoise_factor is not 1, so its values are only partly quantized.")


def quantized_weights(quantizer: Any, weights: Weights, role: str) -> np.ndarray:
    if quantizer is None:
        raise InexactError(f"it has no {role}_quantizer.")
    _require_repeatable(quantizer)
    return keras.ops.convert_to_numpy(quantizer(keras.ops.convert_to_tensor(weights)))


def get_dense_weights(layer: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return a QDense layer's quantized kernel and bias."""
    kernel = quantized_weights(layer.kernel_quantizer_internal, layer._apply_pruning("kernel", layer.kernel), "kernel")
    if layer.use_bias and (layer.bias_quantizer_internal is not None or np.any(layer.bias.numpy())):
        return kernel, quantized_weights(layer.bias_quantizer_internal, layer.bias, "bias")
    return kernel, np.zeros(layer.units)


def _alpha(quantizer: Any) -> float:
    alpha = 1.0 if quantizer.alpha is None else quantizer.alpha
    if isinstance(alpha, str):
        raise InexactError(f"alpha='{alpha}' on an activation makes each event depend on the rest of its batch.")
    if np.ndim(alpha) or alpha != lowest_bit(np.array(alpha)):
        raise InexactError("an activation's alpha must be one power of two.")
    return float(alpha)


def _create_range(step: float, lowest: int, highest: int) -> QuantizerRange:
    return QuantizerRange(-round(math.log2(step)), lowest * step, highest * step, "ties_to_even")


def _uniform(step: float, lowest: int, highest: int) -> Staircase:
    return partial(scalars.quantize_to_range, limits=_create_range(step, lowest, highest))


def get_quantizer_range(quantizer: Any) -> QuantizerRange | None:
    """Return the range at which an activation quantizer clips its input, or None if it is bounded by definition."""
    if type(quantizer) is qkeras.quantized_relu:
        return _create_range(2.0 ** (quantizer.integer - quantizer.bits), 0, 2**quantizer.bits - 1)
    if type(quantizer) not in (qkeras.quantized_bits, qkeras.quantized_linear):
        return None
    signed = int(quantizer.keep_negative)
    levels = 2 ** (quantizer.bits - signed)
    step = 2.0**quantizer.integer / levels * (_alpha(quantizer) if type(quantizer) is qkeras.quantized_linear else 1)
    return None if levels == 1 else _create_range(step, signed * (int(quantizer.symmetric) - levels), levels - 1)


def _sign(negative: float, positive: float) -> Staircase:
    return lambda x: scalars.at_least(x, 0.0) * (positive - negative) + negative


def _bits(quantizer: Any) -> Staircase:
    alpha, limits = _alpha(quantizer), get_quantizer_range(quantizer)
    if isinstance(quantizer, qkeras.quantized_linear):
        if limits is None:
            raise InexactError("a 1-bit quantized_linear activation is not supported. Use binary(alpha=1).")
        return partial(scalars.quantize_to_range, limits=limits)
    if limits is None:
        return _sign(-alpha, alpha)
    return lambda x: scalars.quantize_to_range(x, limits) * alpha


def _relu(quantizer: Any) -> Staircase:
    if quantizer.use_sigmoid or quantizer.negative_slope or quantizer.relu_upper_bound:
        raise InexactError("quantized_relu converts without use_sigmoid, negative_slope and relu_upper_bound only.")
    limits = get_quantizer_range(quantizer)
    assert limits
    return partial(scalars.quantize_to_range, limits=limits)


def _require_hard_sigmoid(real: bool) -> None:
    # QKeras has a global switch for the curve, so look at the curve itself.
    if real or float(qkeras.quantized_sigmoid(8)(np.array([0.5], np.float32))[0]) != 0.75:
        raise InexactError("only QKeras's hard tanh and sigmoid convert. garnet_edge.layers.Dense has the smooth ones.")


def _tanh(quantizer: Any) -> Staircase:
    _require_hard_sigmoid(quantizer.use_real_tanh)
    levels = 2 ** (quantizer.bits - 1)
    return _uniform(1 / levels, int(quantizer.symmetric) - levels, levels - 1)


def _sigmoid(quantizer: Any) -> Staircase:
    _require_hard_sigmoid(quantizer.use_real_sigmoid)
    levels = 2**quantizer.bits
    return lambda x: _uniform(1 / levels, int(quantizer.symmetric), levels - 1)(x * 0.5 + 0.5)


def _step_height(quantizer: Any) -> float:
    if quantizer.alpha is None:
        raise InexactError(
            "without alpha, QKeras adds and subtracts a tanh in float32, which is not exact. Set alpha=1."
        )
    return _alpha(quantizer)


def _binary(quantizer: Any) -> Staircase:
    alpha = _step_height(quantizer)
    return _sign(0.0 if quantizer.use_01 else -alpha, alpha)


def _ternary(quantizer: Any) -> Staircase:
    alpha = _step_height(quantizer)
    given = quantizer.default_threshold if quantizer.threshold is None else quantizer.threshold
    threshold = max(float(np.float32(given)), float(np.finfo(np.float32).tiny))
    return lambda x: (scalars.at_least(x, threshold) - scalars.at_least(-x, threshold)) * alpha


STAIRCASES: dict[type, Callable[[Any], Staircase]] = {
    qkeras.quantized_bits: _bits,
    qkeras.quantized_linear: _bits,
    qkeras.quantized_relu: _relu,
    qkeras.quantized_tanh: _tanh,
    qkeras.quantized_sigmoid: _sigmoid,
    qkeras.binary: _binary,
    qkeras.ternary: _ternary,
}


def apply_quantizer(quantizer: Any, x: Array) -> Array:
    if type(quantizer) not in STAIRCASES:
        name = getattr(quantizer, "__name__", type(quantizer).__name__)
        raise InexactError(
            f"the activation '{name}' has no exact fixed-point form. Use a QKeras quantizer such as quantized_relu, "
            "or garnet_edge.layers.Dense, whose tanh and sigmoid are tables."
        )
    _require_repeatable(quantizer)
    y = scalars.each(STAIRCASES[type(quantizer)](quantizer), x)
    # QKeras returns x + (y - x), and its tanh and sigmoid pass through x + 1.
    offset = float(isinstance(quantizer, qkeras.quantized_tanh | qkeras.quantized_sigmoid))
    for before, after in zip(np.asarray(x), np.asarray(y), strict=True):
        span = max(scalars.peak(before) + offset, scalars.peak(after)) / min(before.step, after.step)
        require_bits(span, FLOAT32_BITS, "QKeras's activations are always float32: use fewer bits before it.")
    return y
