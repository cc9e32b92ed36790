"""Reads the Keras 2 files of hls4ml's GarNet and GarNetStack, as data, into our own layers."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np

from garnet_edge.errors import ConversionError, ModelError
from garnet_edge.layers import GarNet, GlobalPool, Hits
from garnet_edge.models.description import HITS
from garnet_edge.models.loading import MOST_CONFIG_BYTES

TERNARY_THRESHOLD = 0.5
# The settings that matter at inference, and the weights in Keras's order.
STOCK: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "Dense": (("units", "activation", "use_bias"), ("kernel", "bias")),
    "BatchNormalization": (("epsilon", "center", "scale"), ("gamma", "beta", "moving_mean", "moving_variance")),
    "Activation": (("activation",), ()),
    "ReLU": (("max_value", "negative_slope", "threshold"), ()),
    "Softmax": (("axis",), ()),
    "Concatenate": (("axis",), ()),
    "Add": ((), ()),
    "Subtract": ((), ()),
    "Dropout": (("rate",), ()),
}


def _stored(file: Any, layer: str) -> dict[str, np.ndarray]:
    """By the last part of their names, in a file of weights or of a whole model."""
    weights: dict[str, np.ndarray] = {}

    def note(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset):
            # Newer versions put a sublayer's name into the path, and older ones before an underscore.
            last, sublayer = name.split("/")[-1].removesuffix(":0"), name.split("/")[-2:-1]
            weights[last] = weights["_".join([*sublayer, last])] = node[...]

    file.get("model_weights", file)[layer].visititems(note)
    return weights


def _ternary(values: np.ndarray) -> np.ndarray:
    return np.sign(values) * (np.abs(values) >= TERNARY_THRESHOLD)


def _garnets(config: dict[str, Any], weights: dict[str, np.ndarray], x: Any) -> Any:
    name, collapse = config["name"], config["collapse"]
    activation: Any = config["output_activation"] or "linear"
    refusals = {
        "only the simplified GarNet imports, as only that converts in hls4ml": not config["simplified"],
        "only input_format 'xn' imports": config["input_format"] != "xn",
        "hls4ml's Keras layer and its firmware divide such a mean differently": collapse == "mean"
        and config["mean_by_nvert"],
        "its max takes in the zeros of the padding": collapse == "max" and activation not in ("relu", "sigmoid"),
    }
    for reason in (reason for reason, applies in refusals.items() if applies):
        raise ConversionError(name, f"{reason}.")
    stacked = isinstance(config["n_filters"], list)
    sizes = np.column_stack([config[key] for key in ("n_aggregators", "n_propagate", "n_filters")]).tolist()
    for number, size in enumerate(sizes):
        layer = GarNet(
            *size,
            potential="gaussian",
            aggregations="mean",
            mean_over="count" if config["mean_by_nvert"] else "capacity",
            concatenate_input=False,
            activation=activation,
            name=name if number == len(sizes) - 1 and not collapse else f"{name}_{number}",
        )
        x = layer(x)
        for part, prefix in ((layer.coordinate_map, "S"), (layer.feature_map, "FLR"), (layer.output_map, "Fout")):
            kernel, bias = (weights[f"{prefix}{number if stacked else ''}_{kind}"] for kind in ("kernel", "bias"))
            if config["quantize_transforms"] and prefix != "S":
                kernel, bias = _ternary(kernel), _ternary(bias) if prefix == "FLR" else bias
            part.set_weights([kernel, bias])
    return GlobalPool(collapse, "capacity", name=name)(x) if collapse else x


def _stock(kind: str, config: dict[str, Any], file: Any, inputs: list[Any]) -> Any:
    if kind not in STOCK:
        raise ConversionError(
            config["name"], f"a Keras 2 {kind} does not import. These do: GarNet, {', '.join(STOCK)}."
        )
    if kind == "BatchNormalization" and np.ravel(config["axis"]).tolist() not in ([-1], [len(inputs[0].shape) - 1]):
        raise ConversionError(config["name"], "it must act on the last axis.")
    if not isinstance(config.get("activation", ""), str):
        raise ConversionError(config["name"], "its activation is not a plain name.")
    settings, order = STOCK[kind]
    layer = getattr(keras.layers, kind)(name=config["name"], **{key: config[key] for key in settings})
    y = layer(inputs if len(inputs) > 1 else inputs[0])
    weights = _stored(file, layer.name) if order else {}
    layer.set_weights([weights[name] for name in order if name in weights])
    return y


def _build(config: dict[str, Any], file: Any, divisors: Sequence[float]) -> keras.Model:
    entries = {entry["name"]: entry for entry in config["layers"]}
    shapes = {name: entries[name]["config"]["batch_input_shape"] for name, *_ in config["input_layers"]}
    hits = [name for name, shape in shapes.items() if len(shape) == 3]
    if len(shapes) != 2 or len(hits) != 1:
        raise ModelError("its inputs must be the hits and their count.")
    inputs = [keras.Input(shapes[hits[0]][1:], name="raw_hits"), keras.Input((), dtype="int32", name="n_hits")]
    values = {hits[0]: Hits(1 / np.squeeze(divisors), name=HITS)(inputs)}
    for name, entry in entries.items():
        if name in shapes:
            continue
        if len(entry["inbound_nodes"]) != 1:
            raise ConversionError(name, "a layer that is used twice does not import.")
        sources = [source for source, *_ in entry["inbound_nodes"][0]]
        is_garnet = entry["class_name"] in ("GarNet", "GarNetStack")
        if any(source not in values for source in (sources[:1] if is_garnet else sources)):
            raise ConversionError(name, "it reads the count as a value.")
        if is_garnet:
            values[name] = _garnets(entry["config"], _stored(file, name), values[sources[0]])
        else:
            values[name] = _stock(entry["class_name"], entry["config"], file, [values[it] for it in sources])
    return keras.Model(inputs, {name: values[name] for name, *_ in config["output_layers"]}, name="float")


def read_keras2(description: Path, weights: Path, divisors: Sequence[float] = (1.0,)) -> keras.Model:
    """The float model. It divides its features by `divisors` first."""
    try:
        with description.open("rb") as text, h5py.File(weights) as file:
            return _build(json.loads(text.read(MOST_CONFIG_BYTES))["config"], file, divisors)
    except ConversionError:
        raise
    except ModelError as error:
        raise ModelError(f"{description}: {error}") from None
    except (OSError, LookupError, TypeError, ValueError, RecursionError) as error:
        cause = f"{type(error).__name__}: {str(error)[:300]}"
        raise ModelError(f"{description} and {weights} are not a Keras 2 model and its weights ({cause}).") from None
