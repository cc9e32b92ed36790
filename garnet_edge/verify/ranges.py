"""The values that reach each rounding, against the type that it gives them."""

from functools import partial

import keras
import numpy as np

from garnet_edge.data.events import Events
from garnet_edge.layers.arrays import Array
from garnet_edge.layers.quantizers import Quantizer
from garnet_edge.models.graph import ModelGraph
from garnet_edge.verify.results import ValueRange

MOST_ROWS = 2**17


def _watch(found: ValueRange, quantizer: Quantizer, x: Array) -> None:
    # An unsigned type is also the ReLU, which is meant to cut.
    values = np.asarray(x) if quantizer.signed else np.maximum(np.asarray(x), 0)
    formats = quantizer.formats(tuple(quantizer.integer.shape))
    low, high, step = (np.vectorize(getattr)(formats, name) for name in ("low", "high", "step"))
    below = 0 if quantizer.truncates else step / 2
    found.saturated += int(((values < low - below) | (values >= high + step - below)).sum())
    found.lowest, found.highest = float(values.min(initial=found.lowest)), float(values.max(initial=found.highest))


def value_ranges(graph: ModelGraph, events: Events) -> tuple[dict[str, ValueRange], int]:
    """By layer and part, and on how many of the first events they were taken."""
    events = events.take(slice(MOST_ROWS // graph.capacity))
    quantizers: dict[str, Quantizer] = {}
    for layer in dict.fromkeys(call.layer for call in graph.calls if isinstance(call.layer, keras.Layer)):
        for part in layer._flatten_layers():
            if isinstance(quantizer := getattr(part, "quantizer", None), Quantizer):
                quantizers[layer.name if part is layer else f"{layer.name}: {part.name}"] = quantizer
    ranges = {}
    try:
        for name, quantizer in quantizers.items():
            widest = max(
                np.ravel(quantizer.formats(tuple(quantizer.integer.shape))), key=lambda it: (it.integer, it.width)
            )
            ranges[name] = ValueRange(widest_type=str(widest), low=widest.low, high=widest.high)
            quantizer.watcher = partial(_watch, ranges[name], quantizer)
        for rows in graph.batches(len(events)):
            graph.layer_values(events.hits[rows], events.counts[rows], once=True)
    finally:
        for quantizer in quantizers.values():
            quantizer.watcher = None
    return ranges, len(events)
