"""A saved model on the other Keras back end, and the message for an unsupported one."""

import os
import subprocess
import sys

import keras
import numpy as np
import pytest

from garnet_edge import layers
from garnet_edge.layers import Precision, calibrate
from garnet_edge.models.graph import ModelGraph
from tests.examples import model_of, qdense, random_events

OTHER_BACKEND = "jax" if keras.config.backend() == "tensorflow" else "tensorflow"
PREDICT_PROGRAM = """
import garnet_edge, keras, numpy
from garnet_edge.models.graph import ModelGraph
model, events = keras.saving.load_model("model.keras"), numpy.load("events.npz")
inputs = events["hits"], events["counts"]
predicted = model.predict(list(inputs), batch_size=len(inputs[0]), verbose=0)
numpy.savez("values.npz", backend=keras.config.backend(), predict=predicted, **ModelGraph(model).layer_values(*inputs))
"""


def run_python(arguments, backend_name, **options):
    environment = os.environ | {"KERAS_BACKEND": backend_name}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, **options)


def test_a_saved_model_gives_the_same_bits_on_the_other_back_end(tmp_path):
    # Sums of these widths overflow float32, and neither the scale nor the offset is exact in it.
    wide = Precision(inputs=24, activations=16, weights=14, tables=11)

    def build_body(x):
        x = layers.GarNet(2, 3, 4, precision=wide)(x)
        x = layers.GlobalExchange(("mean", "max"), precision=Precision(weights="ternary(alpha=1)"))(x)
        x = layers.GravNet(5, 2, 3, 4, potential="exp", precision=wide)(qdense(4, "quantized_relu(8,2)")(x))
        return layers.Dense(3, "softmax", precision=Precision(learned=True))(x)

    model = model_of(build_body, 40, precision=wide, scale=0.7, offset=0.1)
    hits, counts = random_events(40, events=41)
    calibrate(model, [hits, counts])
    model.save(tmp_path / "model.keras")
    np.savez(tmp_path / "events.npz", hits=hits, counts=counts)
    result = run_python(["-c", PREDICT_PROGRAM], OTHER_BACKEND, cwd=tmp_path)
    assert result.returncode == 0, result.stderr

    actual, expected = np.load(tmp_path / "values.npz"), ModelGraph(model).layer_values(hits, counts)
    assert actual["backend"] == OTHER_BACKEND
    assert [name for name, values in expected.items() if not np.array_equal(actual[name], values)] == []
    assert np.array_equal(actual["predict"], expected[model.layers[-1].name])
    assert len(np.unique(actual["predict"])) > 10


@pytest.mark.parametrize("backend_name", ["torch", "numpy"])
def test_an_unsupported_back_end_gets_one_message(backend_name, tmp_path):
    expected = f"The Keras back end '{backend_name}' is not supported. Set KERAS_BACKEND to 'tensorflow' or 'jax'.\n"
    command = run_python(["-m", "garnet_edge", "init", "garnet-tiny", "--out", tmp_path / "run"], backend_name)
    assert (command.returncode, command.stderr) == (2, f"Error: {expected}")
    assert run_python(["-c", "import garnet_edge.layers"], backend_name).stderr.endswith(f"ConfigError: {expected}")
