"""The estimate of a model, and the lanes that a budget asks for."""

from collections.abc import Iterator

import keras

from garnet_edge.errors import ConfigError, ConversionError
from garnet_edge.hardware.estimate import Entry, estimate
from garnet_edge.hardware.limits import Limits
from garnet_edge.hardware.schedule import schedule
from garnet_edge.hardware.target import MOST_LANES, Target
from garnet_edge.lowering.folding import with_fold
from garnet_edge.lowering.model import design_of
from garnet_edge.models.graph import ModelGraph


def estimate_model(model: keras.Model | ModelGraph, target: Target) -> Entry:
    """The `estimate` entry of a report, without writing any firmware."""
    graph = model if isinstance(model, ModelGraph) else ModelGraph(model)
    return estimate(schedule(design_of(graph, target), target.clocking), target)


def _candidates(capacity: int, target: Target, limits: Limits) -> Iterator[int]:
    """The fewest lanes for each number of beats that keeps the interval, or else the most that there can be."""
    most = min(capacity, MOST_LANES)
    for lanes in sorted({-(-capacity // -(-capacity // lanes)) for lanes in range(1, most + 1)}):
        beats = -(-capacity // lanes)
        quickest = {"interval_cycles": beats, "latency_cycles": beats, "clock_ns": target.clock_ns}
        if beats == -(-capacity // most) or not limits.exceeded(quickest):
            yield lanes


def fewest_lanes(graph: ModelGraph, target: Target, limits: Limits) -> Entry:
    """The estimate at the fewest lanes that keep the latency and the interval, or else at those that come nearest.

    Lanes that the target states are kept, as is its default if there is no limit on time.
    """
    target = with_fold(graph, target)
    if "lanes" in target.model_fields_set or not limits.limits.keys() - {"max_lut"}:
        return estimate_model(graph, target)

    def at(lanes: int) -> Entry | None:
        try:
            return estimate_model(graph, target.model_copy(update={"lanes": lanes}))
        except ConversionError:
            if lanes == candidates[0]:
                raise
            return None  # Too wide for one stage or port.

    # Latency falls as lanes are added, so the search can bisect.
    candidates = list(_candidates(graph.capacity, target, limits))
    low, high = 0, len(candidates) - 1
    tried: list[Entry] = []
    while low <= high:
        middle = (low + high) // 2 if tried else 0
        if entry := at(candidates[middle]):
            tried.append(entry)
        if entry and "max_latency_ns" in limits.exceeded(entry):
            low = middle + 1
        else:
            high = middle - 1
    in_time = [entry for entry in tried if "max_latency_ns" not in limits.exceeded(entry)]
    return min(in_time, key=lambda it: it["lanes"]) if in_time else min(tried, key=lambda it: it["latency_cycles"])


def target_of(
    entry: Entry, target: Target, limits: Limits, refusal: str = "As it is trained, this model cannot meet the budget."
) -> Target:
    """The target with the lanes that `fewest_lanes` found, if they keep the budget."""
    if limits.exceeded(entry):
        raise ConfigError(f"{refusal} {limits.nearest(entry)}")
    return target.model_copy(update={"lanes": entry["lanes"], "fold": entry["fold"]})
