"""A functional Keras model as a list of layer calls, and its defining inference."""

import hashlib
import json
import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import keras
import numpy as np

from garnet_edge.errors import ConversionError
from garnet_edge.fixed_point import FixedPoint
from garnet_edge.layers import GravNet, Hits
from garnet_edge.layers.backend import backend
from garnet_edge.layers.keras_arrays import searches_by_loops

# A batch holds every layer's values, and for GravNet on small events hits x hits distances.
VALUES_PER_BATCH, PAIRS_PER_BATCH = 2**24, 2**20
LARGEST_BATCH = 256

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Call:
    """One use of a layer. A layer's later uses are named `layer#2` and so on."""

    name: str
    layer: Any
    inputs: list[Any]
    output: Any
    always_training: bool


class ModelGraph:
    def __init__(self, model: keras.Model) -> None:
        if not hasattr(model, "_nodes_by_depth"):
            raise ConversionError(model.name, "only functional models, keras.Model(inputs, outputs), convert.")
        self.model = model
        self.calls = _calls(model)
        first = next((call for call in self.calls if isinstance(call.layer, Hits)), None)
        if first is None:
            name = self.calls[0].name if self.calls else model.name
            raise ConversionError(name, "a model must begin with garnet_edge.layers.Hits, on [hits, n_hits].")
        if not all(any(tensor is given for given in model.inputs) for tensor in first.inputs):
            raise ConversionError(first.name, "Hits must read the model's inputs directly.")
        self.hits_layer = first.layer
        self.hits_input, self.count_input = first.inputs
        self.hits_dtype: str = self.hits_input.dtype
        _, self.capacity, self.features = self.hits_input.shape
        self.outputs = self._named_outputs()

    def _named_outputs(self) -> dict[str, Any]:
        by_tensor = {id(call.output): call.name for call in self.calls}
        outputs: dict[str, Any] = {}
        for path, tensor in keras.tree.flatten_with_path(self.model.output):
            if id(tensor) not in by_tensor:
                raise ConversionError(tensor.name, "an output must come from a layer.")
            name = path[-1] if path and isinstance(path[-1], str) else by_tensor[id(tensor)]
            outputs[f"{name}#{len(outputs) + 1}" if name in outputs else name] = tensor
        return outputs

    def digest(self) -> str:
        """Of the layers' settings and weights, and of nothing about the hardware."""
        settings = json.dumps([call.layer.get_config() for call in self.calls], default=lambda it: type(it).__name__)
        return hashlib.sha256(
            b"".join([settings.encode(), *(it.tobytes() for it in self.model.get_weights())])
        ).hexdigest()

    def input_formats(self) -> list[FixedPoint]:
        return list(self.hits_layer.quantizer.formats((self.features,)))

    def input_range(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The lowest value, the highest and the step of each input, in the user's units."""
        hits = self.hits_layer
        scales = np.where(hits.scales == 0, 1.0, hits.scales)
        low, high, step = np.array([(form.low, form.high, form.step) for form in self.input_formats()]).T / scales
        return np.minimum(low, high) + hits.offsets, np.maximum(low, high) + hits.offsets, np.abs(step)

    def build_training_model(self) -> keras.Model:
        """Return a model of the same layers that takes [hits, n_hits] and has named outputs."""
        return keras.Model([self.hits_input, self.count_input], self.outputs)

    def neighbour_counts(self) -> set[int]:
        return {call.layer.neighbours for call in self.calls if isinstance(call.layer, GravNet)}

    def pick_inputs(self, inputs: Any) -> tuple[Any, Any]:
        """The hits and the counts among what a user would pass to the Keras model."""
        names = [path[-1] for path, _ in keras.tree.flatten_with_path(self.model.input)]
        if isinstance(inputs, dict):
            keys = names if isinstance(self.model.input, dict) else [tensor.name for tensor in self.model.inputs]
            inputs = [inputs.get(key) for key in keys]
        if not isinstance(inputs, list | tuple) or len(inputs) != len(names):
            raise ValueError(f"The model takes a list of {len(names)} arrays: {[x.name for x in self.model.inputs]}")
        given = {id(tensor): value for tensor, value in zip(self.model.inputs, inputs, strict=True)}
        return given[id(self.hits_input)], given[id(self.count_input)]

    @cached_property
    def _all_layers(self) -> keras.Model:
        return keras.Model([self.hits_input, self.count_input], [call.output for call in self.calls])

    @cached_property
    def _compiled(self) -> Any:
        return backend.compile_inference(self._all_layers)

    @cached_property
    def batch_size(self) -> int:
        values = sum(math.prod(call.output.shape[1:]) for call in self.calls)
        pairs = self.capacity**2 if self.neighbour_counts() and not searches_by_loops(self.capacity) else 1
        return max(min(VALUES_PER_BATCH // values, PAIRS_PER_BATCH // pairs, LARGEST_BATCH), 1)

    def batches(self, events: int) -> list[slice]:
        return [slice(start, start + self.batch_size) for start in range(0, events, self.batch_size)]

    def layer_values(self, hits: np.ndarray, counts: np.ndarray, once: bool = False) -> dict[str, np.ndarray]:
        """Every layer's output for one batch, on the CPU. `once` skips tracing, which one batch would not repay."""
        counts = counts.reshape(-1, *self.count_input.shape[1:])
        inputs = [hits.astype(self.hits_dtype), counts.astype(self.count_input.dtype)]
        with keras.device("cpu"):
            values = keras.tree.flatten((self._all_layers if once else self._compiled)(inputs))
        return {call.name: np.asarray(value) for call, value in zip(self.calls, values, strict=True)}

    def outputs_among(self, values: dict[str, T]) -> dict[str, T]:
        names = {id(call.output): call.name for call in self.calls}
        return {name: values[names[id(tensor)]] for name, tensor in self.outputs.items()}

    def predict(self, hits: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
        results = {name: np.empty((len(hits), *tensor.shape[1:])) for name, tensor in self.outputs.items()}
        for batch in self.batches(len(hits)):
            layers = self.layer_values(hits[batch], counts[batch], once=len(hits) <= self.batch_size)
            for name, values in self.outputs_among(layers).items():
                results[name][batch] = values
        return results


def _calls(model: keras.Model) -> list[Call]:
    uses: Counter[str] = Counter()
    calls = []
    for depth in sorted(model._nodes_by_depth, reverse=True):
        for node in model._nodes_by_depth[depth]:
            layer = node.operation
            if not isinstance(layer, keras.layers.InputLayer):
                uses[layer.name] += 1
                name = layer.name if uses[layer.name] == 1 else f"{layer.name}#{uses[layer.name]}"
                training = bool(node.arguments.kwargs.get("training"))
                calls.append(Call(name, layer, list(node.input_tensors), node.outputs[0], training))
    return calls
