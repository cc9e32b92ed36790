import numpy as np
import pytest

from garnet_edge.config import Config
from garnet_edge.data.events import Events
from garnet_edge.errors import DataError
from garnet_edge.layers import calibrate
from garnet_edge.models.build import build_model
from garnet_edge.models.graph import ModelGraph
from garnet_edge.models.scaling import compute_output_scaling


def build_events(target):
    hits = np.random.default_rng(0).normal(size=(len(target), 4, 2)).astype(np.float32)
    return Events(hits, np.full(len(target), 4), {"y": target})


@pytest.mark.parametrize(
    ("task", "mean", "spread", "expected"),
    [
        ("value", 320, 2, (2, 320)),
        ("regression", 320, 2, (2, 320)),
        ("regression", 60, 25, (64, 0)),
        ("value", -8, 0, (8, 0)),
    ],
)
def test_output_gets_the_scale_and_offset_of_its_target(task, mean, spread, expected):
    target = mean + spread * np.linspace(-1.7, 1.8, 1000)
    assert compute_output_scaling("y", task, build_events(target)) == expected
    target[3] = 1e9
    assert not spread or compute_output_scaling("y", task, build_events(target)) == expected


def test_target_that_float32_cannot_resolve_is_refused():
    with pytest.raises(DataError, match=r"'y' has a mean of 1000000000.* Subtract the mean"):
        compute_output_scaling("y", "value", build_events(1e9 + np.linspace(-1, 1, 100)))


def test_float_and_quantized_model_saturate_a_sentinel_at_the_same_limit():
    config = Config.model_validate(
        {"model": {"capacity": 4, "layers": [{"type": "pool"}], "outputs": {"y": {"task": "value"}}}}
    )
    events = build_events(np.linspace(0, 1, 200))
    events.hits[::3, 1, 0] = -999
    graph = ModelGraph(build_model(config, events, quantized=False))
    assert (graph.hits_layer.scale, graph.hits_layer.limits) == ([1, 1], [8, None])
    assert graph.layer_values(events.hits, events.counts)["hits"].min() == -8
    quantized = build_model(config, events, quantized=True)
    calibrate(quantized, [events.hits, events.counts])
    assert ModelGraph(quantized).layer_values(events.hits, events.counts)["hits"].min() == -8
