"""Placing every binary point from data."""

from typing import Any

import keras
import numpy as np

from garnet_edge.data.events import Events
from garnet_edge.data.outliers import find_extreme_events, find_outliers, is_rare
from garnet_edge.layers.hits import Hits
from garnet_edge.layers.parts import Linear
from garnet_edge.layers.quantizers import Quantizer

# What memory allows in one batch.
MOST_EVENTS, MOST_HITS = 1024, 2**16


def _select_batch(inputs: Any, seed: int, is_limited: np.ndarray | bool) -> Any:
    """Select typical events, and those with each feature's extremes, so that a rare input does not saturate by chance.

    A few events with outliers are left out, except for features where `is_limited`: those saturate at a fixed limit.
    """
    arrays = sorted(map(np.asarray, keras.tree.flatten(inputs)), key=np.ndim)
    hits = np.atleast_3d(arrays[-1])
    counts = arrays[0].reshape(-1) if arrays[0].size == len(hits) and arrays[1:] else np.full(len(hits), hits.shape[1])
    events = Events(hits, counts, {"row": np.arange(len(hits))}).sample()
    has_outlier = np.zeros(len(events), bool)
    for feature in np.flatnonzero(~np.broadcast_to(is_limited, hits.shape[2])):
        has_outlier |= find_outliers(events.hits[..., feature], events.real).any(axis=1)
    events = events.take(~has_outlier) if is_rare(has_outlier) else events
    size = min(MOST_EVENTS, MOST_HITS // hits.shape[1] + 1)
    typical = np.random.default_rng(seed).permutation(len(events))[:size]
    rows = events.columns["row"][np.union1d(typical, find_extreme_events(events))]
    return keras.tree.map_structure(lambda array: np.asarray(array)[rows], inputs)


def calibrate(model: keras.Model, inputs: Any, headroom: int = 0, only_new: bool = False, seed: int = 0) -> None:
    """Fixes the range of every activation in our layers, from one batch that `seed` draws from the events.

    Layers are calibrated in order, so each sees the rounded values of those before it. Learned widths of weights
    begin anew. Each bit of `headroom` doubles every range, for events unlike these, and halves the resolution.
    `only_new` leaves all that training or calibration has already set.
    """
    layers = list(model._flatten_layers())
    quantizers = [it for it in layers if isinstance(it, Quantizer) and not it.fixed and (it.is_new or not only_new)]
    for layer in layers:
        if isinstance(layer, Linear) and layer.learned and not only_new:
            layer.learned.start_from(layer.kernel.value)
    try:
        for quantizer in quantizers:
            quantizer.start_calibration(headroom)
        is_limited = next((np.isfinite(layer.bounds) for layer in layers if isinstance(layer, Hits)), False)
        model(_select_batch(inputs, seed, is_limited), training=False)
    finally:
        for quantizer in quantizers:
            quantizer.calibrating = False
