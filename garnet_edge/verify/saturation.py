"""The saturation flags as the quantized Keras model defines them. Every other engine is compared with these."""

from itertools import chain

import keras
import numpy as np
import qkeras
from keras import ops

from garnet_edge.layers.arrays import Array
from garnet_edge.layers.base import EventLayer
from garnet_edge.layers.keras_arrays import KerasArrays
from garnet_edge.layers.quantizers import Quantizer
from garnet_edge.lowering.model import get_input_scaling
from garnet_edge.lowering.qkeras_quantizers import get_dense_weights
from garnet_edge.lowering.range_checks import find_range_checks
from garnet_edge.models.graph import Call, ModelGraph
from garnet_edge.saturation import Prediction, Saturation


class _RecordingArrays(KerasArrays):
    """Keeps the input of each quantizer, by the quantizer's `id`."""

    def __init__(self, hit_mask: np.ndarray | None) -> None:
        super().__init__(None if hit_mask is None else ops.convert_to_tensor(hit_mask), "float64", training=False)
        self.quantizer_inputs: dict[int, np.ndarray] = {}

    def quantize(self, x: Array, quantizer: Quantizer) -> Array:
        self.quantizer_inputs[id(quantizer)] = np.asarray(x)
        return super().quantize(x, quantizer)


def _compute_quantizer_inputs(call: Call, x: np.ndarray, hit_mask: np.ndarray) -> dict[int, np.ndarray]:
    """Evaluate the layer of `call` on its input `x`, and return what reaches each of its quantizers."""
    layer, x = call.layer, x.astype(np.float64)
    with keras.device("cpu"):
        if isinstance(layer, EventLayer):
            xp = _RecordingArrays(hit_mask if x.ndim == 3 else None)
            layer.forward(xp, xp.clear_padding(ops.convert_to_tensor(x, "float64")))
            return xp.quantizer_inputs
        if isinstance(layer, qkeras.QDense):
            kernel, bias = get_dense_weights(layer)
            x = x @ kernel + bias
    return {id(layer.activation): x}


class SaturationReference:
    def __init__(self, graph: ModelGraph) -> None:
        self.graph = graph
        self._scaling, self._input_formats = get_input_scaling(graph), graph.input_formats()
        self._checks = set(chain.from_iterable(find_range_checks(graph).values()))

    def compute_flags(self, hits: np.ndarray, counts: np.ndarray, layer_values: dict[str, np.ndarray]) -> Saturation:
        """`layer_values` is the result of `graph.layer_values(hits, counts)`."""
        hit_mask = np.arange(self.graph.capacity) < counts[:, None]
        call_names = {id(call.output): call.name for call in self.graph.calls}
        outputs = np.zeros(len(counts), bool)
        for call in self.graph.calls:
            if checks := [check for check in self._checks if check.call_name == call.name]:
                values = _compute_quantizer_inputs(call, layer_values[call_names[id(call.inputs[0])]], hit_mask)
                for check in checks:
                    exceeded = check.limits.is_exceeded(values[check.quantizer_id][..., check.channel], check.is_upper)
                    outputs |= (exceeded & hit_mask).any(axis=1) if check.per_hit else exceeded
        return Saturation(self._scaling.find_saturated_events(hits, counts, self._input_formats), outputs)

    def predict_with_saturation(self, hits: np.ndarray, counts: np.ndarray) -> Prediction:
        graph = self.graph
        outputs = {name: np.empty((len(hits), *tensor.shape[1:])) for name, tensor in graph.outputs.items()}
        flags = np.zeros((2, len(hits)), bool)
        for batch in graph.batches(len(hits)):
            layer_values = graph.layer_values(hits[batch], counts[batch], once=len(hits) <= graph.batch_size)
            flags[:, batch] = self.compute_flags(hits[batch], counts[batch], layer_values)
            for name, values in graph.outputs_among(layer_values).items():
                outputs[name][batch] = values
        return Prediction(outputs, Saturation(*flags))
