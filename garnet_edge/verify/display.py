"""What the report shows of one event."""

import numpy as np

from garnet_edge.data.events import Events
from garnet_edge.layers.graph import GraphLayer
from garnet_edge.layers.keras_arrays import KerasArrays
from garnet_edge.models.graph import ModelGraph


def learned_spaces(graph: ModelGraph, event: Events) -> dict[str, np.ndarray]:
    """By layer, each real hit's position (GravNet) or its distances to the aggregators (GarNet), before rounding."""
    values, xp = graph.layer_values(event.hits, event.counts), KerasArrays(None, "float64", training=False)
    sources = {id(call.output): call.name for call in graph.calls}
    return {
        call.name: np.asarray(
            call.layer.coordinate_map.forward(xp, values[sources[id(call.inputs[0])]][event.real].astype(float))
        )
        for call in graph.calls
        if isinstance(call.layer, GraphLayer)
    }
