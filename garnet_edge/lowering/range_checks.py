"""Finds the last quantizers before each output. The output is saturated when one of them exceeds its range.

The Keras reference and the tracer both evaluate these checks, so that the flag is defined once.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import keras
import numpy as np
import qkeras

from garnet_edge.errors import InexactError
from garnet_edge.fixed_point import QuantizerRange
from garnet_edge.layers import GlobalExchange, GlobalPool, Hits
from garnet_edge.layers.base import EventLayer
from garnet_edge.layers.parts import Rounding
from garnet_edge.lowering.qkeras_quantizers import get_dense_weights, get_quantizer_range
from garnet_edge.models.graph import Call, ModelGraph

IDENTITY_LAYERS = (keras.layers.Dropout, keras.layers.Identity, keras.layers.Activation, qkeras.QActivation)


class RangeCheck(NamedTuple):
    """One end of the range of one channel of a quantizer, in the layer call named `call_name`."""

    call_name: str
    quantizer_id: int
    channel: int
    limits: QuantizerRange
    is_upper: bool
    per_hit: bool


# For each channel of a tensor, the checks that it depends on. A check's value is its effect on the channel: 1 if
# saturation happens at the channel's upper end, -1 if at a lower end that is not positive, and 0 if that is unknown.
Dependencies = list[dict[RangeCheck, int]]


def _create_checks(
    call: Call, quantizer: Any, ranges: list[QuantizerRange], checks_lower: bool, per_hit: bool
) -> Dependencies:
    return [
        {
            RangeCheck(call.name, id(quantizer), channel, limits, is_upper, per_hit): 1 if is_upper else -1
            for is_upper in ((True, False) if checks_lower else (True,))
        }
        for channel, limits in enumerate(ranges)
    ]


def _create_rounding_checks(call: Call, rounding: Rounding, channel_count: int, per_hit: bool) -> Dependencies:
    """tanh, sigmoid and softmax are bounded by definition, and so is the lower end of a ReLU."""
    quantizer = rounding.quantizer
    if quantizer is None or rounding.softmax is not None:
        return [{}] * channel_count
    ranges = [QuantizerRange.from_format(form, quantizer.truncates) for form in quantizer.formats((channel_count,))]
    return _create_checks(call, quantizer, ranges, not rounding.rectifies, per_hit)


def _propagate_event_layer(call: Call, x: Dependencies) -> Dependencies:
    layer, channel_count = call.layer, call.output.shape[-1]
    if isinstance(layer, Hits):  # Its saturation is the inputs' flag.
        return [{}] * channel_count
    if not isinstance(layer, GlobalPool):
        return _create_rounding_checks(call, layer.result, channel_count, len(call.output.shape) == 3)
    parts = [
        x if result.quantizer is None else _create_rounding_checks(call, result, len(x), False)
        for result in layer.results
    ]
    return [channel for part in ([x, *parts] if isinstance(layer, GlobalExchange) else parts) for channel in part]


def _propagate_linear(x: Dependencies, is_connected: np.ndarray) -> Dependencies:
    """`is_connected` has shape (input channels, output channels)."""
    return [{check: 0 for row in np.flatnonzero(column) for check in x[row]} for column in is_connected.T]


def _propagate_rescaling(layer: Any, x: Dependencies) -> Dependencies:
    scales, offsets = (np.broadcast_to(values, len(x)).tolist() for values in (layer.scale, layer.offset))

    def transform_effect(effect: int, scale: float, offset: float) -> int:
        effect = effect if scale > 0 else -effect
        return 0 if effect < 0 < offset else effect

    return [
        {check: transform_effect(effect, scale, offset) for check, effect in channel.items() if scale}
        for channel, scale, offset in zip(x, scales, offsets, strict=True)
    ]


def _propagate_stock_layer(call: Call, inputs: list[Dependencies]) -> Dependencies:
    layer, channel_count = call.layer, call.output.shape[-1]
    x = [channel for tensor in inputs for channel in tensor]
    activation = getattr(layer, "activation", None)
    is_relu = isinstance(layer, keras.layers.ReLU) or activation is keras.activations.relu
    if not is_relu and activation not in (None, keras.activations.linear):
        if (limits := get_quantizer_range(activation)) is None:
            return [{}] * channel_count
        checks_lower = not isinstance(activation, qkeras.quantized_relu)
        return _create_checks(call, activation, [limits] * channel_count, checks_lower, len(call.output.shape) == 3)

    if isinstance(layer, qkeras.QDense):
        x = _propagate_linear(x, get_dense_weights(layer)[0] != 0)
    elif isinstance(layer, keras.layers.Rescaling):
        x = _propagate_rescaling(layer, x)
    elif isinstance(layer, keras.layers.Add | keras.layers.Subtract) and len(x) == len(inputs) * channel_count:
        x = _propagate_linear(x, np.tile(np.eye(channel_count, dtype=bool), (len(inputs), 1)))
    elif not (
        isinstance(layer, (*IDENTITY_LAYERS, keras.layers.ReLU, keras.layers.Concatenate)) and len(x) == channel_count
    ):
        x = _propagate_linear(x, np.ones((len(x), channel_count), bool))
    return [{check: effect for check, effect in channel.items() if effect >= 0} for channel in x] if is_relu else x


def find_range_checks(graph: ModelGraph) -> dict[str, list[RangeCheck]]:
    """Return each output's checks, by the output's name and in a deterministic order."""
    dependencies: dict[int, Dependencies] = {}
    for call in graph.calls:
        inputs = [dependencies.get(id(tensor), []) for tensor in call.inputs]
        # Lowering refuses these layers with their names, and Keras can still predict with them.
        with suppress(InexactError):
            if isinstance(call.layer, EventLayer):
                dependencies[id(call.output)] = _propagate_event_layer(call, inputs[0])
            elif all(inputs):
                dependencies[id(call.output)] = _propagate_stock_layer(call, inputs)
    return {
        name: list(dict.fromkeys(check for channel in dependencies.get(id(tensor), []) for check in channel))
        for name, tensor in graph.outputs.items()
    }
