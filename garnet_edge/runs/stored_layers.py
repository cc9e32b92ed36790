"""Comparing a config with the layers in `.keras` files, for the runs of release 0.1.0, which record no config.

Only `config.json` in each archive is read, so TensorFlow is not loaded.
"""

import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from garnet_edge.config import Config
from garnet_edge.models.description import HITS
from garnet_edge.options import Precision
from garnet_edge.runs.trained_config import format_change

MAX_CONFIG_BYTES = 2**24
LAYER_TYPES = {
    "Dense": "dense",
    "QGarNet": "garnet",
    "QGravNet": "gravnet",
    "GlobalExchange": "exchange",
    "GlobalPool": "pool",
    "Affine": "batch_norm",
}
TASKS_BY_ACTIVATION = {"softmax": ["fractions"], "sigmoid": ["classification"], "linear": ["regression", "value"]}
PRECISION_FIELDS = ("inputs", "activations", "weights", "tables", "shifts", "truncate")

# A key, its value in the config, and its value in the model.
Comparison = tuple[str, Any, Any]


class _StoredModel:
    def __init__(self, path: Path) -> None:
        with zipfile.ZipFile(path) as archive, archive.open("config.json") as member:
            content = json.loads(member.read(MAX_CONFIG_BYTES))["config"]
        self.layers: dict[str, Any] = {layer["name"]: layer for layer in content["layers"]}
        self.outputs = content["output_layers"]
        shapes = (layer["config"].get("batch_shape", ()) for layer in self.layers.values())
        self.capacity = next((shape[1] for shape in shapes if len(shape) == 3), None)

    def get_input_tensors(self, name: str) -> list[dict[str, Any]]:
        """What layer `name` reads, without the hit count, and before any concatenation."""
        arguments = self.layers.get(f"{name}_inputs", self.layers[name])["inbound_nodes"][0]["args"][0]
        tensors = [tensor["config"] for tensor in (arguments if isinstance(arguments, list) else [arguments])]
        return [tensor for tensor in tensors if tensor["keras_history"][0] != "n_hits"]

    def get_input_names(self, name: str) -> list[str]:
        return [tensor["keras_history"][0] for tensor in self.get_input_tensors(name)]


def _compare_precision(key: str, config: Config, override: Precision, layer: dict[str, Any]) -> Iterator[Comparison]:
    expected = config.precision.with_changes(override)
    # Unless it is stated, `learned` follows the budget, which may be edited.
    for name in (*PRECISION_FIELDS, *expected.model_fields_set & {"learned"}):
        is_inherited = name not in override.model_fields_set
        field_key = f"precision.{name} (of {key})" if is_inherited else f"{key}.precision.{name}"
        yield field_key, getattr(expected, name), layer["config"]["precision"][name]


def _compare_built_model(config: Config, model: _StoredModel) -> Iterator[Comparison]:
    description, wiring = config.model, config.model.wiring()
    yield "model.raw_inputs", description.raw_inputs, model.layers[HITS]["config"].get("raw", False)
    yield from _compare_precision(HITS, config, Precision(), model.layers[HITS])
    yield "model.outputs", sorted(description.outputs), sorted(model.outputs)
    heads = {name: f"{name}_unscaled" if f"{name}_unscaled" in model.layers else name for name in model.outputs}
    stored_types = {
        name: LAYER_TYPES[layer["class_name"]]
        for name, layer in model.layers.items()
        if layer["class_name"] in LAYER_TYPES and name not in heads.values()
    }
    yield "model.layers", {name: node.type for name, node, _ in wiring}, stored_types
    for name, node, inputs in wiring:
        key, layer = f"model.layers.{name}", model.layers[name]
        for option, value in json.loads(json.dumps(node.options())).items():
            yield f"{key}.{option}", value, layer["config"].get(option, value)
        yield f"{key}.inputs", list(inputs), model.get_input_names(name)
        yield from _compare_precision(key, config, node.precision, layer)
    for name, output in description.outputs.items():
        key, head = f"model.outputs.{name}", model.layers[heads[name]]
        tasks = TASKS_BY_ACTIVATION[head["config"]["activation"]]
        yield f"{key}.task", output.task, output.task if output.task in tasks else " or ".join(tasks)
        reader = name if f"{name}_inputs" in model.layers else heads[name]
        yield f"{key}.inputs", list(description.inputs_of(output)), model.get_input_names(reader)
        yield from _compare_precision(key, config, output.precision, head)


def _compare_imported_model(config: Config, float_model: _StoredModel, model: _StoredModel) -> Iterator[Comparison]:
    """The settings of `import` may override any layer's precision, so a value has to occur in only one layer."""
    precisions = [
        precision
        for name, layer in model.layers.items()
        if (precision := layer["config"].get("precision"))
        and not float_model.layers.get(name, layer)["config"].get("precision")
    ]
    for name in PRECISION_FIELDS if precisions else ():
        value, stored_values = getattr(config.precision, name), [precision[name] for precision in precisions]
        yield f"precision.{name}", value, value if value in stored_values else stored_values[0]
    yield "model.layers", len(config.model.layers), 0
    yield "model.raw_inputs", config.model.raw_inputs, False


def list_layer_mismatches(config: Config, float_file: Path, quantized_file: Path) -> list[str]:
    """A phrase for the first key in which `config` differs from the stored models, or an empty list."""
    try:
        float_model, model = _StoredModel(float_file), _StoredModel(quantized_file)
    except (OSError, LookupError, TypeError, ValueError, zipfile.BadZipFile):
        return []  # Loading a missing or damaged model gives the error for that.
    if config.model.capacity != model.capacity:
        return [format_change("model.capacity", config.model.capacity, model.capacity)]
    if config.model.imported:
        comparisons = _compare_imported_model(config, float_model, model)
    else:
        comparisons = _compare_built_model(config, model)
    try:
        # Later comparisons rely on the earlier ones, so the first mismatch ends the search.
        return next(([format_change(*comparison)] for comparison in comparisons if comparison[1] != comparison[2]), [])
    except (LookupError, TypeError):
        return [f"{quantized_file.name} was not built from its `model` section"]
