"""Padding, masks, saving and fitting: the layers as ordinary Keras layers."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import qkeras

from garnet_edge import layers
from garnet_edge.layers import Precision, calibrate
from garnet_edge.layers.backend import backend
from tests.examples import model_of, qdense, random_events


def mixed_model(precision):
    def body(x):
        x = layers.GarNet(2, 3, 4, precision=precision)(keras.layers.BatchNormalization()(x))
        x = layers.GlobalExchange(("mean", "min", "max"), precision=precision)(qdense(4, "quantized_relu(8,2)")(x))
        x = layers.GravNet(3, 2, 3, 4, potential="exp", precision=precision)(keras.layers.BatchNormalization()(x))
        return layers.Dense(2, precision=precision)(layers.GlobalPool(("mean", "max"), precision=precision)(x))

    return model_of(body, precision=precision)


def with_padding(hits, counts, junk):
    return np.where((np.arange(hits.shape[1]) < counts[:, None])[..., None], hits, junk).astype(np.float32)


@pytest.mark.parametrize("precision", [None, Precision()], ids=["float", "quantized"])
@pytest.mark.parametrize("training", [False, True])
def test_padding_moves_no_output_and_no_gradient(precision, training):
    model = mixed_model(precision)
    hits, counts = random_events()
    initial = model.get_weights()

    def results(junk):
        model.set_weights(initial)
        inputs = [with_padding(hits, counts, junk), counts]
        _, gradients = backend.compute_gradients(
            lambda: keras.ops.sum(model(inputs, training=training)),
            model.trainable_variables,
            model.non_trainable_variables,
        )
        output = model(inputs, training=training)
        return np.concatenate([np.ravel(x) for x in (output, *gradients, *model.get_weights())])

    clean = results(0)
    assert np.isfinite(clean).all()
    for junk in (1e30, np.nan, -np.inf, hits[:, :1]):
        assert np.array_equal(results(junk), clean)


def test_batch_normalization_sees_real_hits_only():
    normalization = keras.layers.BatchNormalization(momentum=0.0)
    model = model_of(lambda x: normalization(layers.GlobalExchange()(x)), precision=None, offset=-5)
    hits, counts = random_events()
    model([hits, counts], training=True)
    real_hits = hits[np.arange(10) < counts[:, None]] + 5
    np.testing.assert_allclose(normalization.moving_mean[:3], real_hits.mean(axis=0), rtol=1e-5)


@pytest.mark.filterwarnings("ignore:.*does not support masking")
def test_padding_stays_out_behind_a_layer_that_drops_the_mask():
    model = model_of(lambda x: layers.GlobalPool("sum")(qkeras.QActivation("binary(alpha=1)")(x)))
    _, counts = random_events()
    assert np.array_equal(model([np.ones((24, 10, 3)), counts])[:, 0], counts)


def test_layers_follow_the_mask_when_called_eagerly():
    _, counts = random_events()
    x = layers.Hits()([np.ones((24, 10, 3)), counts])
    assert np.array_equal(layers.GlobalPool("mean")(x)[:, 0], counts > 0)


def test_affine_takes_over_a_batch_normalization():
    normalization, affine = keras.layers.BatchNormalization(), layers.Affine()
    x = np.random.normal(size=(5, 3)).astype(np.float32)
    normalization.build(x.shape), affine.build(x.shape)
    normalization.set_weights(list(np.random.uniform(0.5, 2, (4, 3))))
    affine.take_over(normalization)
    np.testing.assert_allclose(affine(x), normalization(x), atol=1e-6)


@pytest.mark.parametrize(
    "imports",
    ["import garnet_edge, keras", "import keras, garnet_edge", "import garnet_edge, tensorflow, qkeras, keras"],
)
def test_a_saved_model_loads_in_a_new_process(imports, tmp_path):
    model = mixed_model(Precision(inputs=7, activations=5, weights="ternary(alpha=1)", tables=4, learned=True))
    hits, counts = random_events()
    calibrate(model, [hits * 0.1, counts])
    model.save(tmp_path / "model.keras")
    np.savez(tmp_path / "events.npz", hits=hits, counts=counts)
    program = (
        f"{imports}, numpy; events = numpy.load('events.npz'); model = keras.saving.load_model('model.keras');"
        "numpy.save('out.npy', model([events['hits'], events['counts']]))"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert np.array_equal(np.load(tmp_path / "out.npy"), model([hits, counts]))


def test_a_quantized_model_learns_with_fit():
    model = mixed_model(Precision())
    hits, counts = random_events(events=128)
    target = with_padding(hits, counts, 0).sum(axis=1)[:, :2] / 10
    model.compile(keras.optimizers.Adam(0.01), "mse")
    losses = model.fit([hits, counts], target, epochs=25, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 3
