"""GravNet's GPU path under JAX. Without a GPU, Pallas interprets the kernel on the CPU."""

import keras
import numpy as np
import pytest

if keras.config.backend() != "jax":
    pytest.skip("These tests need KERAS_BACKEND=jax.", allow_module_level=True)

import jax

from garnet_edge.layers import GravNet, keras_arrays
from garnet_edge.layers.arrays import distance
from garnet_edge.layers.backend import backend
from garnet_edge.layers.backend.jax_knn import find_nearest
from tests.examples import model_of, random_events


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("hit_count", "k", "metric"), [(3, 3, "l1"), (70, 1, "euclidean"), (130, 5, "l1"), (70, 20, "euclidean")]
)
def test_the_nearest_hits_are_those_of_a_stable_sort(hit_count, k, metric, dtype):
    random = np.random.default_rng(0)
    points = random.integers(0, 8, (4, hit_count, 3)) / 4
    mask = random.random((4, hit_count)) < np.array([[1], [0.8], [0.1], [0]])
    distances = distance(points[:, :, None], points[:, None], metric)
    distances[~mask[:, None] | np.eye(hit_count, dtype=bool)] = np.inf
    expected = np.argsort(distances, axis=-1, kind="stable")[..., :k]
    exists = np.isfinite(np.take_along_axis(distances, expected, axis=-1)) & mask[..., None]

    actual = np.asarray(find_nearest(jax.numpy.asarray(points, dtype), mask, k, metric))
    assert np.array_equal(actual[exists], expected[exists])
    assert ((actual >= 0) & (actual < hit_count)).all()


def build_loss(model, inputs):
    def compute_loss(weights):
        return jax.numpy.sin(model.stateless_call(weights, [], inputs, training=True)[0]).sum()

    return compute_loss, [variable.value for variable in model.trainable_variables]


def test_the_gradients_equal_those_of_the_host_loops(monkeypatch):
    model, inputs = model_of(GravNet(5, 2, 3, 4), 40, precision=None), list(random_events(40, events=41))

    def compute_gradients(uses_gpu):
        monkeypatch.setattr(backend, "is_gpu_active", lambda: uses_gpu)
        assert keras_arrays.searches_by_loops(40) != uses_gpu
        compute_loss, weights = build_loss(model, inputs)
        return jax.jit(jax.grad(compute_loss))(weights)

    for actual, expected in zip(compute_gradients(True), compute_gradients(False), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)


def test_the_gradient_stores_no_tensor_of_all_pairs(monkeypatch):
    monkeypatch.setattr(backend, "is_gpu_active", lambda: True)
    model = model_of(GravNet(8, 4, 8, 16), 2102, precision=None)
    compute_loss, weights = build_loss(model, list(random_events(2102, events=1)))
    residuals = jax.tree.leaves(jax.eval_shape(lambda values: jax.vjp(compute_loss, values)[1], weights))
    assert max(residual.size for residual in residuals) == 2102 * 8 * 8
