"""Clones a functional model with quantized layers in place of its float ones."""

from collections.abc import Mapping
from typing import Any, get_args

import keras
import numpy as np

from garnet_edge import layers
from garnet_edge.errors import ConfigError, ConversionError
from garnet_edge.layers.base import EventLayer
from garnet_edge.layers.parts import Linear
from garnet_edge.models.graph import ModelGraph
from garnet_edge.options import Activation, Precision

QUANTIZED_CLASSES = {layers.GarNet: layers.QGarNet, layers.GravNet: layers.QGravNet}
# Lowering takes these as they are.
EXACT_ACTIVATIONS = ("linear", "relu")


def _get_activation(layer: Any) -> Any:
    name = getattr(layer.activation, "__name__", type(layer.activation).__name__)
    if name not in get_args(Activation):
        raise ConversionError(layer.name, f"its activation '{name}' is not one of {', '.join(get_args(Activation))}.")
    return name


def _clone_layer(layer: Any, precision: Precision) -> Any:
    kind: Any = type(layer)
    name = layer.name
    if isinstance(layer, EventLayer) and layer.precision is None:
        return QUANTIZED_CLASSES.get(kind, kind).from_config(layer.get_config() | {"precision": precision})
    if kind is keras.layers.Dense:
        return layers.Dense(layer.units, _get_activation(layer), precision, name=name)
    if kind is keras.layers.Activation and _get_activation(layer) not in EXACT_ACTIVATIONS:
        return layers.Activate(_get_activation(layer), precision, name=name)
    if kind in (keras.layers.BatchNormalization, keras.layers.Softmax):
        if layer.axis not in (-1, len(layer.output.shape) - 1):
            raise ConversionError(name, "it must act on the last axis.")
        return (
            layers.Affine(precision, name=name)
            if kind is not keras.layers.Softmax
            else layers.Activate("softmax", precision, name=name)
        )
    return kind.from_config(layer.get_config())


def copy_weights(source: keras.Model, quantized: keras.Model) -> None:
    for layer in quantized.layers:
        if not layer.weights:
            continue
        original = source.get_layer(layer.name)
        if type(layer) is type(original) and getattr(original, "precision", True):
            layer.set_weights(original.get_weights())
            continue
        parts = [part for part in layer._flatten_layers() if isinstance(part, Linear)]
        if isinstance(original, keras.layers.BatchNormalization):
            layer.take_over(original)
        elif type(original) is keras.layers.Dense:
            layer.output_map.kernel.assign(original.kernel)
            layer.output_map.bias.assign(original.bias if original.use_bias else 0 * layer.output_map.bias)
        else:
            for part in parts:
                part.kernel.assign(getattr(original, part.name).kernel)
                part.bias.assign(getattr(original, part.name).bias)
        for part in parts:
            if part.learned:
                part.learned.start_from(part.kernel.value)


def require_runnable(graph: ModelGraph) -> None:
    """Refuse, by layer name, a model that reads a third input, or that Keras cannot run."""
    values: dict[int, Any] = {
        id(tensor): keras.ops.convert_to_tensor(np.ones((2, *tensor.shape[1:]), tensor.dtype))
        for tensor in (graph.hits_input, graph.count_input)
    }
    model_inputs = {id(tensor) for tensor in graph.model.inputs}
    for call in graph.calls:
        data_inputs = call.inputs[:1] if isinstance(call.layer, EventLayer) else call.inputs
        reads_input = call.layer is not graph.hits_layer and any(id(tensor) in model_inputs for tensor in data_inputs)
        if reads_input or any(id(tensor) not in values for tensor in call.inputs):
            raise ConversionError(call.name, "it reads a model input directly. Only Hits may, on [hits, n_hits].")
        inputs = [values[id(tensor)] for tensor in call.inputs]
        try:
            values[id(call.output)] = call.layer(inputs if len(inputs) > 1 else inputs[0])
        except ValueError as error:
            if type(call.layer) is not keras.layers.Softmax:
                raise
            reason = "Keras's Softmax cannot run with the mask of the hits. Use Activation('softmax')."
            raise ConversionError(call.name, reason) from error


def quantized_twin(
    model: keras.Model, precision: Precision, by_layer: Mapping[str, Precision] | None = None
) -> keras.Model:
    """With the model's weights, and not yet calibrated. Layers that are already quantized stay as they are."""
    by_layer = by_layer or {}
    names = {call.layer.name for call in ModelGraph(model).calls}
    if unknown := by_layer.keys() - names:
        raise ConfigError(f"The model has no layer '{min(unknown)}'. It has: {', '.join(sorted(names))}.")

    def call(layer: Any, *arguments: Any, **options: Any) -> Any:
        return (
            layer(arguments[0])
            if isinstance(layer, EventLayer) and not options.get("training")
            else layer(*arguments, **options)
        )

    twin = keras.models.clone_model(
        model,
        clone_function=lambda layer: _clone_layer(layer, precision.with_changes(by_layer.get(layer.name))),
        call_function=call,
    )
    copy_weights(model, twin)
    return twin
