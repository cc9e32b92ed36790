"""Small random models, in every engine."""

import tempfile
from typing import get_args

import keras
import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from garnet_edge import layers, options
from garnet_edge.budget.pressure import learned_widths
from tests.examples import EVERY_MODEL_IN_RTL, assert_engines_agree, model_of, qdense, random_events

# Each example compiles twice, so shrinking would take many minutes.
WITHOUT_SHRINKING = (Phase.generate,)

size = st.integers(1, 4)
weights = st.integers(2, 8) | st.sampled_from(["ternary(alpha=1)", "binary(alpha=0.5)", "quantized_bits(4)"])
precisions = st.builds(
    layers.Precision,
    inputs=st.integers(2, 12),
    activations=st.integers(2, 10),
    weights=weights,
    tables=st.integers(3, 8),
    shifts=st.integers(0, 7),
    truncate=st.booleans(),
    learned=st.booleans(),
)


def one_of(literal):
    return st.sampled_from(get_args(literal))


def some_of(literal):
    return st.lists(one_of(literal), min_size=1, unique=True)


graph_options = {
    "potential": one_of(options.Potential),
    "aggregations": some_of(options.Aggregation),
    "activation": one_of(options.Activation),
    "concatenate_input": st.booleans(),
    "precision": precisions,
}
pool_options = (some_of(options.Pooling), one_of(options.MeanOver), precisions)
dense = st.builds(layers.Dense, size, one_of(options.Activation), precisions)
graph_layers = st.one_of(
    st.builds(layers.QGarNet, size, size, size, mean_over=one_of(options.MeanOver), **graph_options),
    st.builds(layers.QGravNet, st.integers(1, 6), size, size, size, metric=one_of(options.Metric), **graph_options),
)
pools = st.builds(layers.GlobalPool, *pool_options) | st.builds(
    layers.QGarNet, size, size, size, mean_over=one_of(options.MeanOver), collapse=st.just(True), **graph_options
)
hit_layers = st.one_of(
    graph_layers, dense, st.builds(layers.GlobalExchange, *pool_options), st.builds(layers.Affine, precisions)
)


def check_a_random_model(draw, pace):
    keras.utils.set_random_seed(draw(st.integers(0, 1000)))
    capacity, features = draw(st.integers(1, 17)), draw(size)

    def body(x):
        if draw(st.booleans()):
            x = qdense(draw(size), draw(st.sampled_from(["quantized_relu(6,2)", "quantized_bits(5,1)"])))(x)
        seen = [x]
        for layer in draw(st.permutations([draw(graph_layers), *draw(st.lists(hit_layers, max_size=2))])):
            skip = draw(st.none() | st.sampled_from(range(len(seen))))
            seen.append(layer(seen[-1] if skip is None else keras.layers.Concatenate()([seen[skip], seen[-1]])))
        pooled = draw(dense)(draw(pools)(seen[-1]))
        return draw(st.sampled_from([[pooled], [seen[-1]], [seen[1], pooled]]))

    scale = draw(st.sampled_from([1.0, 0.1, -3.0]))
    model = model_of(body, capacity, features, draw(precisions), scale=scale, offset=draw(st.sampled_from([0.0, 0.3])))
    if draw(st.booleans()):
        layers.calibrate(model, list(random_events(capacity, features, seed=1)))
    for width in learned_widths(model):  # As if training had moved them.
        width.narrow(np.random.uniform(0, 3, width.variable.shape))
    with tempfile.TemporaryDirectory() as folder:
        part, clock = draw(st.sampled_from([("xcvu13p", 5), ("xcvu13p", 2.778), ("xc7z020", 20), ("lfe5u-85f", 10)]))
        assert_engines_agree(model, folder, rtl=True, part=part, clock_period=clock, **draw(pace))


@settings(max_examples=60 if EVERY_MODEL_IN_RTL else 12, phases=WITHOUT_SHRINKING)
@given(st.data())
def test_every_engine_equals_keras(data):
    check_a_random_model(data.draw, st.fixed_dictionaries({"lanes": st.integers(1, 5)}))


@settings(max_examples=30 if EVERY_MODEL_IN_RTL else 6, phases=WITHOUT_SHRINKING)
@given(st.data())
def test_every_engine_equals_keras_when_folded(data):
    check_a_random_model(data.draw, st.fixed_dictionaries({"fold": st.sampled_from([2, 3, 4, 5, 8, 33])}))
