"""The compiled loops against tensor operations for small events."""

import os
import subprocess
import sys

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from garnet_edge.layers import GravNet, Precision, QGravNet, calibrate, keras_arrays
from garnet_edge.layers.arrays import distance
from garnet_edge.layers.backend import backend
from garnet_edge.layers.neighbour_loops import nearest
from tests.examples import model_of, random_events


@settings(max_examples=40)
@given(st.integers(1, 150), st.integers(1, 50), st.integers(1, 4), st.sampled_from(["l1", "euclidean"]), st.data())
def test_the_nearest_are_those_of_a_stable_sort(hits, k, dimensions, metric, data):
    random = np.random.default_rng(data.draw(st.integers(0, 1000)))
    points = random.integers(0, data.draw(st.sampled_from([1, 3, 1000])), (2, hits, dimensions)) / 8
    real = random.random((2, hits)) < 0.8
    distances = distance(points[:, :, None], points[:, None], metric)
    distances[~real[:, None] | np.eye(hits, dtype=bool)] = np.inf
    expected = np.argsort(distances, axis=-1, kind="stable")[..., :k]
    exists = np.isfinite(np.take_along_axis(distances, expected, axis=-1)) & real[..., None]
    found = np.zeros((2, hits, k), np.int32)
    nearest(points, real, metric == "l1", found)
    assert np.array_equal(found[..., :hits][exists], expected[exists])


every_potential = pytest.mark.parametrize("potential", ["exp", "gaussian", "exp2", "gaussian2"])
every_metric = pytest.mark.parametrize("metric", ["l1", "euclidean"])


@every_metric
@every_potential
def test_the_quantized_bits_are_the_same_either_way(monkeypatch, metric, potential):
    model = model_of(QGravNet(5, 2, 3, 4, metric=metric, potential=potential), 30)
    inputs = list(random_events(30, events=31))
    calibrate(model, inputs)
    expected = model(inputs)
    monkeypatch.setattr(keras_arrays, "MOST_PAIRED_ON_CPU", 0)
    assert np.array_equal(model(inputs), expected)


@every_metric
@every_potential
@pytest.mark.parametrize("precision", [None, Precision()], ids=["float", "quantized"])
def test_the_gradients_are_the_same_either_way(monkeypatch, metric, potential, precision):
    # Rounded values tie for a maximum, which the two ways share out differently.
    options = {"aggregations": "mean", "precision": precision} if precision else {}
    model = model_of(GravNet(5, 2, 3, 4, metric=metric, potential=potential, **options), 12, precision=precision)
    inputs = list(random_events(12))
    calibrate(model, inputs)

    def gradients():
        return backend.compute_gradients(
            lambda: keras.ops.sum(keras.ops.sin(model(inputs, training=True))), model.trainable_variables
        )[1]

    expected = gradients()
    monkeypatch.setattr(keras_arrays, "MOST_PAIRED_ON_CPU", 0)
    for got, wanted in zip(gradients(), expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-3)


@pytest.mark.skipif(keras.config.backend() != "tensorflow", reason="It inspects a TensorFlow graph.")
def test_training_on_2102_hits_holds_nothing_near_the_size_of_their_pairs():
    import tensorflow as tf

    model = model_of(GravNet(40, 4, 22, 48), 2102, 7, precision=None)

    @tf.function
    def gradients(hits, counts):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model([hits, counts], training=True))
        return tape.gradient(loss, model.trainable_variables)

    inputs = tf.random.normal((8, 2102, 7)), tf.fill((8,), 2102)
    shapes = [x.shape for it in gradients.get_concrete_function(*inputs).graph.get_operations() for x in it.outputs]
    assert max(shape.num_elements() or 0 for shape in shapes) < 8 * 2102 * 64
    assert all(np.isfinite(gradient).all() and np.any(gradient) for gradient in gradients(*inputs)[2:])


def test_the_first_use_compiles_although_several_threads_want_the_loops(tmp_path):
    program = (
        "import numpy as np; from garnet_edge.layers import GravNet;"
        "assert np.isfinite(GravNet(40, 2, 2, 2)(np.random.rand(8, 600, 3))).all()"
    )
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, check=True)
