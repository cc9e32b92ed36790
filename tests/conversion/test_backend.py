"""The hls4ml route as its users know it, odd graphs, and refusals."""

import subprocess
import sys

import hls4ml
import keras
import numpy as np
import pytest
import qkeras

from garnet_edge import layers
from garnet_edge.errors import ConfigError, ConversionError, DataError, RunError
from garnet_edge.layers import Dense, GlobalPool, Hits, QGarNet, QGravNet
from tests.examples import PRECISION, assert_engines_agree, convert, model_of, qdense, random_events

pytestmark = pytest.mark.filterwarnings("ignore:.*does not support masking")


def test_one_dense_layer_by_hls4mls_own_calls(tmp_path):
    model = model_of(qdense(4, "quantized_relu(6,2)"))
    config = hls4ml.utils.config_from_keras_model(model, granularity="name", backend="GarnetEdge")
    converted = convert(model, tmp_path, hls_config=config, project_name="trigger", part="xcku115", clock_period=2.5)
    converted.write()
    assert {"firmware", "tb_data", "build_prj.tcl", "trigger_test.cpp"} <= {path.name for path in tmp_path.iterdir()}
    assert "set part xcku115-flvb2104-2-i\nset clock_period 2.5" in (tmp_path / "project.tcl").read_text()
    events = list(random_events())
    with pytest.raises(RunError, match="compile"):
        converted.predict(events)
    converted.compile()
    assert np.array_equal(converted.predict(events), model.predict(events, verbose=0))


def test_the_graph_that_plot_model_draws_has_the_firmwares_formats(tmp_path):
    def body(x):
        return GlobalPool("max", name="pool")(qdense(2, "quantized_relu(5,2)", name="dense")(x))

    converted = convert(model_of(body, precision=layers.Precision(inputs=8)), tmp_path)
    formats = [node.get_output_variable().type.precision for node in converted.get_layers()]
    found = {
        node.name: (form.width, form.integer, form.signed)
        for node, form in zip(converted.get_layers(), formats, strict=True)
    }
    assert (found["hits"], found["dense"], found["pool"]) == ((8, 4, True), (5, 2, False), (5, 2, False))
    assert {form.width for form in formats} == {8, 4, 5}


def test_importing_hls4ml_registers_the_back_end_without_tensorflow():
    program = "import sys, hls4ml; hls4ml.backends.get_backend('GarnetEdge'); assert 'tensorflow' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout == b""


def test_other_back_ends_are_left_alone(tmp_path):
    convert(model_of(qdense(2)), tmp_path)
    x = keras.Input((4,))
    y = keras.layers.Dense(2, name="stock")(qdense(2, name="quantized")(x))
    stock = hls4ml.converters.convert_from_keras_model(keras.Model(x, y), backend="Vitis")
    assert stock.graph["stock"].class_name == stock.graph["quantized"].class_name == "Dense"
    inputs = [keras.Input((4, 2)), keras.Input((1,))]
    with pytest.raises(ConversionError, match=r"'hits'.*backend='GarnetEdge'"):
        hls4ml.converters.convert_from_keras_model(keras.Model(inputs, Hits(name="hits")(inputs)), backend="Vitis")


def test_fan_out_input_order_unused_input_and_reused_output(tmp_path):
    hits, n_hits, unused = keras.Input((10, 3)), keras.Input((1,)), keras.Input((2,))
    x = Hits(precision=PRECISION)([hits, n_hits])
    shared = Dense(3, "relu", PRECISION)
    garnet = QGarNet(2, 2, 3)(x)
    total = keras.layers.Add()([garnet, QGravNet(2, 2, 2, 3)(x), shared(shared(x))])
    joined = keras.layers.Concatenate()([keras.layers.Subtract()([total, x]), keras.layers.ReLU()(garnet), x])
    pooled = GlobalPool(precision=PRECISION)(keras.layers.Dropout(0.5)(joined))
    model = keras.Model([unused, n_hits, hits], [Dense(2, precision=PRECISION)(pooled), garnet, pooled])
    converted = convert(model, tmp_path)
    converted.compile()
    events, counts = random_events()
    inputs = [np.ones((24, 2)), counts[:, None], events]
    for got, expected in zip(converted.predict(inputs), model.predict(inputs, verbose=0), strict=True):
        assert np.array_equal(got, expected)


def test_inputs_and_outputs_by_name(tmp_path):
    inputs = {"x": keras.Input((10, 3), name="x"), "count": keras.Input((), name="count")}
    x = Hits(precision=PRECISION)([inputs["x"], inputs["count"]])
    model = keras.Model(inputs, {"most": GlobalPool("max")(x), "least": GlobalPool("min")(x)})
    converted = convert(model, tmp_path)
    converted.compile()
    events = dict(zip(("x", "count"), random_events(), strict=True))
    expected = model(events)
    assert np.array_equal(converted.predict(events), [expected["least"], expected["most"]])


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    model = model_of(lambda x: GlobalPool(precision=PRECISION)(QGravNet(3, 2, 2, 2)(QGarNet(2, 2, 2)(x))))
    converted = convert(model, tmp_path_factory.mktemp("project"))
    converted.compile()
    return model, converted


def test_no_state_leaks_between_events(compiled):
    _, converted = compiled
    hits, _ = random_events()
    first, second, again = converted.predict([hits[[0, 1, 0]], np.array([4, 10, 4])])
    assert np.array_equal(first, again)
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("events", [0, 1, 2, 3])
@pytest.mark.parametrize("dtype", [np.int16, np.int64, np.float32])
@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_any_number_of_events_and_any_form_of_count(compiled, events, dtype, shape):
    model, converted = compiled
    hits, counts = random_events(events=3)[0], np.array([7, 10, 1])
    got = converted.predict([np.asfortranarray(hits[:events], float), counts[:events].astype(dtype).reshape(shape)])
    assert np.array_equal(got, model([hits, counts])[:events])


@pytest.mark.parametrize(
    ("hits", "counts", "message"),
    [
        (np.zeros((1, 10, 3)), [11], "from 0 to 10"),
        (np.zeros((1, 10, 4)), [1], r"shape \(events, hits, 3\)"),
        (np.full((1, 10, 3), np.nan), [1], "Hit 0 of event 0 is not finite"),
    ],
)
def test_bad_events_are_refused(compiled, hits, counts, message):
    with pytest.raises(DataError, match=message):
        compiled[1].predict([hits, counts])


@pytest.mark.parametrize("first", ["input", "raw"])
def test_awkward_names(first, tmp_path):
    hits, n_hits = keras.Input((10, 3), name=first), keras.Input((), name="count")
    x = Hits(precision=PRECISION, name="int")([hits, n_hits])
    for name in {"input", "a.b", "out_x", "Dense", "dense", "a_b", "größe", '"; exit(1); *\\'} - {first}:
        x = Dense(2, precision=PRECISION, name=name)(x)
    assert_engines_agree(keras.Model([hits, n_hits], x), tmp_path / 'it\'s a "folder" $HOME', eager=True)


def test_wide_layers_are_split_over_stages_and_fifos(tmp_path):
    def body(x):
        wide = Dense(48, precision=PRECISION)(x)
        return Dense(1, precision=PRECISION)(layers.GlobalExchange("max")(wide))

    model = model_of(body, capacity=64, features=8)
    design = convert(model, tmp_path, lanes=16).firmware.design
    assert sum(stage.per_hit for stage in design.stages) == 3  # Without the limit on products there would be two.
    assert max(channel.bits for channel in design.channels) <= 4096 < sum(channel.bits for channel in design.channels)
    assert_engines_agree(model, tmp_path, lanes=16)


class Custom(keras.Layer):
    def call(self, x):
        return x * x


class Unfaithful(Dense):
    def call(self, inputs, mask=None, training=None):
        return super().call(inputs, mask, training) + 1


REFUSALS = {
    "float graph layer": (lambda: layers.GarNet(2, 2, 2, name="culprit"), "floating point"),
    "float mean": (lambda: GlobalPool(name="culprit"), "floating point"),
    "float dense": (lambda: keras.layers.Dense(2, name="culprit"), "Use QDense"),
    "batch normalization": (lambda: keras.layers.BatchNormalization(name="culprit"), "Affine"),
    "no kernel quantizer": (lambda: qdense(2, kernel=None, name="culprit"), "no kernel_quantizer"),
    "no bias quantizer": (lambda: qkeras.QDense(2, kernel_quantizer="ternary", name="culprit"), "no bias_quantizer"),
    "arbitrary scale": (lambda: qdense(8, kernel="quantized_bits(4,alpha='auto')", name="culprit"), "fixed-point"),
    "float activation": (lambda: qdense(2, "tanh", name="culprit"), "activation 'tanh'"),
    "softmax": (lambda: keras.layers.Softmax(name="culprit"), "Softmax has no exact"),
    "scale from the batch": (lambda: qdense(2, "quantized_bits(4,alpha='auto_po2')", name="culprit"), "its batch"),
    "random rounding": (lambda: qdense(2, "quantized_relu(use_stochastic_rounding=True)", name="culprit"), "random"),
    "bounded relu": (lambda: keras.layers.ReLU(6, name="culprit"), "plain ReLU"),
    "lambda": (lambda: keras.layers.Lambda(lambda x: x * x, name="culprit"), "Lambda has no exact"),
    "custom layer": (lambda: Custom(name="culprit"), "Custom has no exact"),
    "convolution": (lambda: qkeras.QConv1D(2, 1, name="culprit"), "QConv1D has no exact"),
    "nested model": (lambda: keras.Sequential([qdense(2)], name="culprit"), "Sequential has no exact"),
    "rescaling": (lambda: keras.layers.Rescaling(0.1, name="culprit"), "not fixed-point"),
    "along hits": (lambda: lambda x: keras.layers.Concatenate(1, name="culprit")([x, x]), "only features"),
    "dropout left on": (lambda: lambda x: keras.layers.Dropout(0.5, name="culprit")(x, training=True), "training=True"),
    "unforeseen arithmetic": (lambda: Unfaithful(2, precision=PRECISION, name="culprit"), "would differ"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_refusals_name_the_layer(case, tmp_path):
    make, reason = REFUSALS[case]
    with pytest.raises(ConversionError, match=f"layer 'culprit'.*{reason}"):
        convert(model_of(make()), tmp_path / "project")
    assert not (tmp_path / "project").exists()


def test_a_model_must_begin_with_quantized_hits(tmp_path):
    with pytest.raises(ConversionError, match=r"'hits'.*precision"):
        convert(model_of(qdense(2), precision=None), tmp_path)
    x = keras.Input((4,))
    with pytest.raises(ConversionError, match=r"'first'.*must begin with"):
        convert(keras.Model(x, qdense(2, "quantized_relu(4)", name="first")(x)), tmp_path)


def test_designs_past_the_tools_limits_are_refused(tmp_path):
    with pytest.raises(ConversionError, match=r"'search'.*8192 products.*fewer lanes"):
        convert(model_of(QGravNet(2, 4, 1, 1, name="search"), 128), tmp_path, lanes=16)
    with pytest.raises(ConversionError, match=r"'hits'.*past 4096"):
        convert(model_of(GlobalPool("max"), 128, 8), tmp_path, lanes=64)
    with pytest.raises(ConversionError, match=r"'huge'.*can be unrolled"):
        convert(model_of(Dense(1024, precision=PRECISION, name="huge"), 4, 64), tmp_path, lanes=1)


@pytest.mark.parametrize(
    "options",
    [
        {"project_name": "a b"},
        {"project_name": "int"},
        {"namespace": "a {"},
        {"part": "x; exec rm"},
        {"clock_uncertainty": "[exit]"},
        {"version": "1 [exit]"},
        {"lanes": 0},
        {"io_type": "io_parallel"},
    ],
    ids=str,
)
def test_bad_settings_are_refused(options, tmp_path):
    with pytest.raises(ConfigError):
        convert(model_of(GlobalPool("max")), tmp_path, **options)


def test_settings_that_have_no_effect_are_pointed_out(tmp_path):
    with pytest.warns(UserWarning, match="does not use Precision or ReuseFactor"):
        convert(model_of(GlobalPool("max")), tmp_path, hls_config={"Model": {"ReuseFactor": 4}})
