"""Users' own models: from Python, from a `.keras` file, and from Keras 2."""

import zipfile

import keras
import numpy as np
import pytest

from garnet_edge.budget.pressure import learned_widths
from garnet_edge.errors import ConfigError, ConversionError, DataError, ModelError
from garnet_edge.layers import GarNet, GlobalPool, Hits, Precision, calibrate
from garnet_edge.models.graph import ModelGraph
from garnet_edge.models.keras2 import read_keras2
from garnet_edge.models.loading import load_model
from garnet_edge.models.twin import quantize
from garnet_edge.runs.importing import import_model
from garnet_edge.runs.predict import predict
from garnet_edge.runs.report import report
from garnet_edge.runs.verify import verify
from tests.examples import SHARED, assert_engines_agree, model_of, needs_shared, qdense, random_events, write_events
from tests.models.keras2_files import keras2_files

REFERENCE = SHARED / "reference"
WIDE = Precision(inputs=14, activations=12, weights=10, tables=10)


def mixed_model():
    """With its inputs the other way round, and a count of shape (1,)."""
    stock, hits, count = keras.layers, keras.Input((10, 3)), keras.Input((1,), dtype="int32")
    x = stock.BatchNormalization(name="normalized")(stock.Dense(4, use_bias=False)(Hits(0.5)([hits, count])))
    x = stock.Activation("tanh")(x)
    x = stock.Concatenate()([stock.Add()([x, GarNet(2, 3, 4, name="garnet")(x)]), qdense(2, "quantized_relu(8,1)")(x)])
    classes = stock.Softmax()(stock.Dense(3)(stock.Dropout(0.1)(GlobalPool()(x))))
    model = keras.Model([count, hits], {"classes": classes, "signal": stock.Dense(1, "sigmoid")(x)})
    model.get_layer("normalized").set_weights(np.random.uniform(0.5, 1.5, (4, 4)))
    return model


def test_a_model_of_stock_layers_and_ours_stays_close_and_converts(tmp_path):
    model, (hits, counts) = mixed_model(), random_events(events=200)
    twin = quantize(model, [counts, hits], WIDE, {"garnet": Precision(weights=9)})
    assert (twin.get_layer("garnet").precision.weights, twin.get_layer("garnet").precision.tables) == (9, 10)
    classes, signal = assert_engines_agree(twin, tmp_path, hits, counts)
    expected, real = ModelGraph(model).predict(hits, counts), np.arange(10) < counts[:, None]
    assert np.abs(classes - expected["classes"]).max() < 0.02
    assert np.abs(signal - expected["signal"])[real].max() < 0.03


def test_what_is_already_quantized_stays_as_it_is():
    learned, (hits, counts) = Precision(learned=True), random_events()
    model = model_of(GarNet(2, 3, 4, precision=learned), precision=learned)
    calibrate(model, [hits, counts])
    for width in learned_widths(model):
        width.narrow(2)
    assert np.array_equal(quantize(model, [8 * hits, counts], WIDE)([hits, counts]), model([hits, counts]))


def test_a_keras_file_becomes_a_run_and_fine_tuning_brings_it_closer(tmp_path):
    hits, counts = random_events(events=600)
    mixed_model().save(tmp_path / "mine.keras")
    data = write_events(tmp_path, {"hits": hits, "n_hits": counts, "Is Signal": hits[..., 0] > 0})
    (tmp_path / "settings.yaml").write_text(
        "precision: {inputs: 12, activations: 12, weights: 3, tables: 10}\n"
        "outputs: {signal: {task: classification}}\ndata: {targets: {signal: is_signal}}\n"
        "training: {quantized: {learning_rate: 0.01}}\nhardware: {lanes: 1}"
    )
    errors = []
    for epochs in (0, 8):
        out, settings = tmp_path / str(epochs), tmp_path / "settings.yaml"
        run = import_model(tmp_path / "mine.keras", None, data, out, settings=settings, epochs=epochs)
        float_, quantized = (predict(run, data, engine)["classes"] for engine in ("float", "quantized"))
        errors.append(np.std(quantized - float_))
    assert errors[1] < 0.8 * errors[0]
    verify(run, rtl=False)
    content = report(run)
    results = {check.name: check.passed for check in content.checks}
    assert (results["bits differing"], results["output_deviation of classes"], content.passed) == (True, False, False)
    assert content.physics["firmware"]["signal"]["auc"].error > 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"class_name": "Dropout"', '"class_name": "Lambda"', "layer 'gap' is a Lambda"),
        ('"class_name": "Dropout"', '"class_name": "TFSMLayer"', "layer 'gap' is a TFSMLayer"),
        ('"module": "qkeras.qlayers"', '"module": "os"', "its module 'os'"),
        ('"activity_regularizer": null', '"x_quantizer": "get_quantizer(1)"', "its x_quantizer 'get_quantizer"),
        ('"class_name": "quantized_bits"', '"class_name": "safe_eval"', "quantizer 'safe_eval'"),
        ("{", "[", "not a whole Keras model"),
    ],
)
def test_a_file_that_names_other_code_is_not_loaded(tmp_path, old, new, message):
    model_of(lambda x: keras.layers.Dropout(0.1, name="gap")(qdense(2)(x))).save(tmp_path / "model.keras")
    assert load_model(tmp_path / "model.keras").get_layer("gap")
    with zipfile.ZipFile(tmp_path / "model.keras") as source, zipfile.ZipFile(tmp_path / "edited.keras", "w") as edited:
        for name in source.namelist():
            edited.writestr(name, source.read(name).replace(old.encode(), new.encode()))
    with pytest.raises(ModelError, match=message):
        load_model(tmp_path / "edited.keras")


def test_a_small_keras2_garnet_by_hand(tmp_path):
    x = np.array([1.0, 2.0])
    weights = np.exp(-((x / 2) ** 2))
    expected = 3 * np.sum(weights * np.mean(weights * x) + 0.25)
    model = read_keras2(*keras2_files(tmp_path), divisors=[10])
    assert np.asarray(model([np.array([[[10.0], [20.0], [99.0]]]), np.array([2])])["out"]) == pytest.approx(expected)
    with pytest.raises(ConversionError, match="'gar': only the simplified"):
        read_keras2(*keras2_files(tmp_path, simplified=False))
    with pytest.raises(ModelError, match="not a Keras 2 model and its weights"):
        read_keras2(*keras2_files(tmp_path, n_filters=2))


def test_settings_and_events_that_do_not_fit_the_model_are_named(tmp_path):
    files, settings = keras2_files(tmp_path), tmp_path / "settings.yaml"
    data = write_events(tmp_path, {"hits": np.ones((20, 3, 2)), "n_hits": np.full(20, 3)})
    for text, error, message in (
        ("outputs: {energy: {task: value}}", ConfigError, "no output 'energy'. It has: out"),
        ("data: {targets: {out: truth}}", ConfigError, "data.targets names 'out'"),
        ("training: {seed: 1}", DataError, r"must have shape \(events, hits, 1\)"),
    ):
        settings.write_text(text)
        with pytest.raises(error, match=message):
            import_model(*files, data, tmp_path / "run", settings=settings)
    assert not (tmp_path / "run").exists()


@needs_shared
@pytest.mark.parametrize("name", ["1layer", "continuous", "ternary"])
def test_the_published_models_become_exact_firmware(tmp_path, name):
    files, data = (
        (REFERENCE / f"garnet_{name}{end}" for end in (".json", "_weights.h5")),
        REFERENCE / "garnet_1layer_input.dat",
    )
    (tmp_path / "settings.yaml").write_text("hardware: {lanes: 1}")
    run = import_model(*files, data, tmp_path / "run", settings=tmp_path / "settings.yaml")
    if name == "1layer":
        expected = np.loadtxt(REFERENCE / "garnet_1layer_output.dat")
        assert np.abs(predict(run, data, "float")["dense_1"] - expected).max() < 1e-5
    verification = verify(run, data, rtl=False)
    assert verification.passed
    assert all(it.rms < 0.01 for it in verification.proof.output_deviations.values())
