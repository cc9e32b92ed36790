"""Builds the float model that a config describes, and its quantized twin."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras

from garnet_edge import layers
from garnet_edge.config import Config
from garnet_edge.data.events import Events
from garnet_edge.data.outliers import sample_with_extremes
from garnet_edge.models.cloning import quantized_twin
from garnet_edge.models.description import HITS
from garnet_edge.models.scaling import compute_input_scaling, compute_output_scaling

LAYER_CLASSES: dict[str, Callable[..., Any]] = {
    "dense": layers.Dense,
    "garnet": layers.GarNet,
    "gravnet": layers.GravNet,
    "exchange": layers.GlobalExchange,
    "pool": layers.GlobalPool,
    "batch_norm": partial(keras.layers.BatchNormalization, momentum=0.9),
}
RESCALED_TASKS = ("regression", "value")


def _get_head_name(name: str, task: str) -> str:
    return f"{name}_unscaled" if task in RESCALED_TASKS else name


def build_quantized_model(config: Config, float_model: keras.Model) -> keras.Model:
    """Return the uncalibrated quantized model of `config`, with the weights and the scaling of `float_model`."""
    by_layer = {name: node.precision for name, node, _ in config.model.wiring()}
    by_layer |= {_get_head_name(name, output.task): output.precision for name, output in config.model.outputs.items()}
    model = quantized_twin(float_model, config.model_precision, by_layer)
    model.name = "quantized"
    return model


def build_model(config: Config, training: Events, quantized: bool) -> keras.Model:
    """Return an untrained model, whose inputs and outputs are scaled for the `training` events."""
    training = sample_with_extremes(training)
    inputs = [
        keras.Input(training.hits.shape[1:], name="raw_hits"),
        keras.Input((), dtype="int32", name="n_hits"),
    ]
    values = {HITS: layers.Hits(**compute_input_scaling(config, training), name=HITS)(inputs)}

    def joined(name: str, sources: tuple[str, ...]) -> Any:
        parts = [values[source] for source in sources]
        return parts[0] if len(parts) == 1 else keras.layers.Concatenate(name=f"{name}_inputs")(parts)

    for name, node, sources in config.model.wiring():
        values[name] = LAYER_CLASSES[node.type](name=name, **node.options())(joined(name, sources))

    outputs = {}
    for name, output in config.model.outputs.items():
        last, head_name = joined(name, config.model.inputs_of(output)), _get_head_name(name, output.task)
        if output.task == "fractions":
            outputs[name] = layers.Dense(training.columns[name].shape[-1], "softmax", name=head_name)(last)
        elif output.task == "classification":
            outputs[name] = layers.Dense(1, "sigmoid", name=head_name)(last)
        else:
            scale, offset = compute_output_scaling(name, output.task, training)
            outputs[name] = keras.layers.Rescaling(scale, offset, name=name)(layers.Dense(1, name=head_name)(last))
    model = keras.Model(inputs, outputs, name="float")
    return build_quantized_model(config, model) if quantized else model
