"""The float layers against plain loops written from their definitions."""

import keras
import numpy as np
import pytest

from garnet_edge.layers import GarNet, GlobalExchange, GlobalPool, GravNet
from tests.examples import model_of, random_events

POTENTIALS = {
    "exp": lambda d: np.exp(-abs(d)),
    "gaussian": lambda d: np.exp(-(d**2)),
    "exp2": lambda d: 2.0 ** -abs(d),
    "gaussian2": lambda d: 2.0 ** -(d**2),
}
ACTIVATIONS = {
    "tanh": np.tanh,
    "linear": lambda x: x,
    "relu": lambda x: x * (x > 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}


def through(part, x):
    return x @ part.kernel.numpy().astype(float) + part.bias.numpy()


def aggregate(rows, how, divisor, width):
    if not len(rows):
        return np.zeros(width)
    return np.sum(rows, axis=0) / divisor if how == "mean" else getattr(np, how)(rows, axis=0)


def finish(layer, x, gathered):
    joined = np.concatenate([x, *gathered] if layer.concatenate_input else gathered)
    return ACTIVATIONS[layer.activation](through(layer.output_map, joined))


def garnet_loop(layer, hits, capacity):
    weights = POTENTIALS[layer.potential](through(layer.coordinate_map, hits))
    features = through(layer.feature_map, hits)
    divisor = len(hits) if layer.mean_over == "count" else capacity
    for x, own in zip(hits, weights, strict=True):
        gathered = [
            own[a] * aggregate([w[a] * f for w, f in zip(weights, features, strict=True)], how, divisor, layer.features)
            for a in range(layer.aggregators)
            for how in layer.aggregations
        ]
        yield finish(layer, x, gathered)


def gravnet_loop(layer, hits, _capacity):
    points, features = through(layer.coordinate_map, hits), through(layer.feature_map, hits)
    for i, x in enumerate(hits):
        distances = np.linalg.norm(points - points[i], 1 if layer.metric == "l1" else 2, axis=1)
        nearest = sorted((j for j in range(len(hits)) if j != i), key=lambda j: (distances[j], j))[: layer.neighbours]
        rows = [POTENTIALS[layer.potential](distances[j]) * features[j] for j in nearest]
        yield finish(layer, x, [aggregate(rows, how, layer.neighbours, layer.features) for how in layer.aggregations])


def assert_follows_loop(layer, loop):
    hits, counts = random_events()
    outputs = np.asarray(model_of(layer, precision=None)([hits, counts]))
    for event, count, output in zip(hits, counts, outputs, strict=True):
        expected = np.zeros_like(output)
        for row, values in enumerate(loop(layer, event[:count].astype(float), len(event))):
            expected[row] = values
        np.testing.assert_allclose(output, expected, atol=2e-5)


SHARED_OPTIONS = [
    {},
    *({"potential": potential, "aggregations": "mean"} for potential in POTENTIALS),
    {"aggregations": "max", "activation": "linear"},
    {"aggregations": ("max", "mean"), "activation": "sigmoid"},
    {"concatenate_input": False, "activation": "relu"},
]


@pytest.mark.parametrize("options", [*SHARED_OPTIONS, {"mean_over": "capacity"}], ids=str)
def test_garnet(options):
    assert_follows_loop(GarNet(3, 4, 5, **options), garnet_loop)


@pytest.mark.parametrize("metric", ["euclidean", "l1"])
@pytest.mark.parametrize("options", SHARED_OPTIONS, ids=str)
def test_gravnet(options, metric):
    assert_follows_loop(GravNet(4, 3, 4, 5, metric=metric, **options), gravnet_loop)


def test_gravnet_with_more_neighbours_than_capacity():
    assert_follows_loop(GravNet(12, 2, 3, 3), gravnet_loop)


@pytest.mark.parametrize("mean_over", ["count", "capacity"])
def test_exchange_and_pool(mean_over):
    kinds = ("max", "mean", "min", "sum")

    def pooled(hits):
        return np.concatenate([aggregate(hits, how, len(hits) if mean_over == "count" else 10, 3) for how in kinds])

    assert_follows_loop(GlobalExchange(kinds, mean_over), lambda _, hits, __: ([*x, *pooled(hits)] for x in hits))
    hits, counts = random_events()
    expected = [pooled(event[:count]) for event, count in zip(hits, counts, strict=True)]
    np.testing.assert_allclose(
        model_of(GlobalPool(kinds, mean_over), precision=None)([hits, counts]), expected, atol=1e-5
    )


def unit_weights(layer):
    """The first input is the coordinate, the feature is 1, and the output is what was gathered."""
    model = model_of(layer, capacity=2, features=1, precision=None)
    for part, kernel, bias in ((layer.coordinate_map, 1, 0), (layer.feature_map, 0, 1), (layer.output_map, 1, 0)):
        part.set_weights([np.full((1, 1), kernel), np.full(1, bias)])
    return model


BARE = {"aggregations": "mean", "activation": "linear", "concatenate_input": False}
AT_DISTANCES = np.float32([[[0], [0]], [[0.5], [0]], [[2], [0]]])


def test_gravnet_weighs_by_a_gaussian():
    weights = unit_weights(GravNet(1, 1, 1, 1, **BARE))([AT_DISTANCES, np.full(3, 2)])[:, 0, 0]
    np.testing.assert_allclose(weights, [1, 0.778801, 0.018316], atol=1e-6)


def test_garnet_weighs_by_an_exponential():
    there_and_back = unit_weights(GarNet(1, 1, 1, **BARE))([AT_DISTANCES, np.full(3, 1)])[:, 0, 0]
    np.testing.assert_allclose(np.sqrt(there_and_back), [1, 0.606531, 0.135335], atol=1e-6)


def test_hits_scales_and_sets_the_mask():
    hits, counts = random_events()
    output = model_of(keras.layers.Identity(), precision=None, scale=[1, 2, 0.1], offset=3)([hits, counts])
    real = np.arange(10) < counts[:, None]
    np.testing.assert_allclose(output, (hits - 3) * [1, 2, 0.1] * real[..., None], rtol=1e-6)
    assert np.array_equal(output._keras_mask, real)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: GarNet(0, 1, 1), "aggregators must be a positive"),
        (lambda: GarNet(1, 1, 1, potential="coulomb"), "potential must be one of exp"),
        (lambda: GravNet(1, 1, 1, 1, aggregations=()), "one or more"),
        (lambda: GravNet(1, 1, 1, 1, metrik="l1"), "metrik"),
        (lambda: GlobalPool()(keras.Input((4,))), "events, hits, features"),
        (lambda: model_of(GlobalPool(), scale=[1, 2]), "one finite scale, or 3"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("concatenate_input", [True, False])
def test_a_collapsed_garnet_is_a_linear_one_and_its_mean(concatenate_input):
    whole = GarNet(3, 4, 5, activation="linear", concatenate_input=concatenate_input)
    collapsed = GarNet(3, 4, 5, activation="relu", concatenate_input=concatenate_input, collapse=True)
    reference, model = model_of(lambda x: GlobalPool()(whole(x)), precision=None), model_of(collapsed, precision=None)
    collapsed.set_weights(whole.get_weights())
    hits, counts = random_events()
    events = [hits, np.maximum(counts, 1)]
    np.testing.assert_allclose(model(events), np.maximum(reference(events), 0), atol=1e-5)


@pytest.mark.parametrize(("capacity", "k"), [(1, 2), (10, 3), (16, 16), (17, 5)])
def test_training_picks_the_neighbours_that_inference_does(capacity, k):
    model = model_of(GravNet(k, 2, 3, 4, metric="l1"), capacity, precision=None)
    model.layers[-1].coordinate_map.set_weights([np.eye(3, 2), np.zeros(2)])
    hits, counts = random_events(capacity)
    hits[..., :2] = np.round(hits[..., :2])  # Many ties.
    assert np.array_equal(model([hits, counts], training=True), model([hits, counts], training=False))
