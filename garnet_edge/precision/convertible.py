"""Narrows automatic widths until the model has exact firmware."""

from garnet_edge.errors import ConversionError
from garnet_edge.hardware.target import Target
from garnet_edge.layers.base import EventLayer
from garnet_edge.layers.pooling import GlobalPool
from garnet_edge.lowering.model import design_of
from garnet_edge.models.graph import Call, ModelGraph
from garnet_edge.precision.search import AutomaticTensor

# The name prefixes of the tensors that round a layer's result.
RESULT_TENSORS = ("result.value", "mean.value", "sum.value", "feature")


def _find_involved_tensors(graph: ModelGraph, call: Call, tensors: list[AutomaticTensor]) -> list[AutomaticTensor]:
    """Return those of `tensors` that belong to the layer of `call`, or that round one of its inputs."""
    involved = [tensor for tensor in tensors if tensor.layer is call.layer]
    producers = {id(producer.output): producer for producer in graph.calls}
    pending = [call]
    for reader in pending:
        for producer in (producers[id(source)] for source in reader.inputs if id(source) in producers):
            layer = producer.layer
            involved += [
                tensor for tensor in tensors if tensor.layer is layer and tensor.name.startswith(RESULT_TENSORS)
            ]
            passes_values_on = not isinstance(layer, EventLayer) or isinstance(layer, GlobalPool)
            if passes_values_on and producer not in pending:
                pending.append(producer)
    return involved


def ensure_convertible(graph: ModelGraph, tensors: list[AutomaticTensor], target: Target) -> None:
    """Lower `graph` for `target`. While a layer needs too many bits, take one from the widest of `tensors` in it.

    Raise `ConversionError` if a layer is refused for another reason, or has no such tensor left to narrow.
    """
    while True:
        try:
            design_of(graph, target)
        except ConversionError as error:
            refused = next((call for call in graph.calls if call.name == error.layer), None)
            involved = _find_involved_tensors(graph, refused, tensors) if refused and error.needs_fewer_bits else []
            candidates = [tensor for tensor in involved if tensor.bits - 1 in tensor.width.choices]
            if not candidates:
                raise
            widest = max(tensor.bits for tensor in candidates)
            for tensor in candidates:
                if tensor.bits == widest:
                    tensor.set_bits(widest - 1)
        else:
            return
