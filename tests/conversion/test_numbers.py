"""Inputs on which converters are known to go wrong, with the right values."""

import keras
import numpy as np
import pytest
import qkeras

from garnet_edge.emulation import emulate
from garnet_edge.errors import ConversionError
from garnet_edge.layers import Dense, GlobalExchange, GlobalPool, Precision, QGarNet, QGravNet, calibrate
from tests.examples import PRECISION, assert_engines_agree, convert, model_of, qdense, random_events

BARE = {"activation": "linear", "concatenate_input": False}


def assign(part, kernel, bias=0):
    part.kernel.assign(np.broadcast_to(kernel, part.kernel.shape))
    part.bias.assign(np.broadcast_to(bias, part.bias.shape))


def gravnet_that_reports_features(k, aggregation, capacity):
    """Inputs are (position, feature), and distances are too small to lower a weight."""
    layer = QGravNet(k, 1, 1, 1, aggregations=aggregation, potential="gaussian2", **BARE)
    model = model_of(layer, capacity, features=2)
    assign(layer.coordinate_map, [[1], [0]])
    assign(layer.feature_map, [[0], [1]])
    assign(layer.output_map, 1)
    return model


def test_few_hits_and_missing_neighbours(tmp_path):
    hits = np.broadcast_to([0.0, 4.0], (5, 8, 2))
    outputs = assert_engines_agree(gravnet_that_reports_features(4, "mean", 8), tmp_path, hits, [0, 1, 4, 5, 8])
    assert outputs[:, 0, 0].tolist() == [0, 0, 3, 4, 4]


def test_ties_go_to_the_lower_index(tmp_path):
    features = np.arange(6.0)
    hits = [np.stack([position, features], axis=1) for position in (np.zeros(6), features / 4)]
    outputs = assert_engines_agree(gravnet_that_reports_features(1, "max", 6), tmp_path, hits, [6, 6])
    assert outputs[..., 0].tolist() == [[1, 0, 0, 0, 0, 0], [1, 0, 1, 2, 3, 4]]


def test_a_max_over_negative_features_is_negative(tmp_path):
    hits, counts = np.broadcast_to([0.0, -2.0], (2, 8, 2)), [2, 0]
    assert assert_engines_agree(gravnet_that_reports_features(4, "max", 8), tmp_path, hits, counts)[0, 0, 0] == -2

    garnet = QGarNet(1, 1, 1, aggregations="max", **BARE)
    model = model_of(lambda x: [garnet(x), GlobalPool("max")(x), GlobalExchange("max")(x)], 8, 2)
    for part, kernel in ((garnet.coordinate_map, 0), (garnet.feature_map, 1), (garnet.output_map, 1)):
        assign(part, kernel)
    gathered, pooled, exchanged = assert_engines_agree(model, tmp_path, hits, counts)
    assert (gathered[0, 0, 0], exchanged[0, 0, 3]) == (-2, -2)
    assert pooled.tolist() == [[0, -2], [0, 0]]


@pytest.mark.parametrize("capacity", [4, 128, 129])
def test_accumulators_hold_the_extremes(capacity, tmp_path):
    model = model_of(
        lambda x: [GlobalPool("sum")(x), GlobalPool(precision=PRECISION)(QGarNet(2, 2, 2)(x))], capacity, 1
    )
    hits = np.broadcast_to(np.array([1e9, -1e9])[:, None, None], (2, capacity, 1))
    sums, _ = assert_engines_agree(model, tmp_path, hits, [capacity] * 2)
    assert sums[:, 0].tolist() == [capacity * (32 - 1 / 64), capacity * -32]


def test_inputs_saturate(tmp_path):
    hits = np.array([[31.99, 32, 64.5, 3e38, -32, -32.1, -96, -3e38]])[..., None]
    outputs = assert_engines_agree(model_of(keras.layers.Identity(), 8, 1), tmp_path, hits, [8])
    assert outputs.ravel().tolist() == [32 - 1 / 64] * 4 + [-32] * 4


def two_graph_layers(precision):
    def body(x):
        x = QGarNet(2, 2, 3, precision=precision)(x)
        return QGravNet(3, 2, 2, 2, precision=precision)(x)

    keras.utils.set_random_seed(0)
    model = model_of(body, precision=precision)
    calibrate(model, list(random_events()))
    return model


def test_firmware_follows_each_precision_setting(tmp_path):
    baseline = assert_engines_agree(two_graph_layers(PRECISION), tmp_path)
    for setting in ("inputs", "activations", "weights", "tables"):
        changed = assert_engines_agree(two_graph_layers(Precision(**{setting: 4})), tmp_path)
        assert not np.array_equal(changed, baseline), setting


def test_firmware_follows_each_weight(tmp_path):
    model = two_graph_layers(PRECISION)
    before, events = assert_engines_agree(model, tmp_path), random_events()
    for variable in model.trainable_variables:
        if variable is model.layers[-1].coordinate_map.bias:
            continue  # Moving all hits together changes no distance.
        values = variable.numpy()
        values.flat[0] += 0.5
        variable.assign(values)
        (after,) = emulate(model).predict(*events).values()
        assert not np.array_equal(after, before), variable.path
        before = after
    assert np.array_equal(assert_engines_agree(model, tmp_path), after)


ACTIVATIONS = [
    "quantized_bits(4,1)",
    "quantized_bits(4,1,symmetric=1)",
    "quantized_bits(4,2,keep_negative=False)",
    "quantized_bits(3,5)",
    "quantized_bits(12,1)",
    "quantized_bits(4,0,alpha=0.5)",
    "quantized_bits(1)",
    "quantized_bits(1,keep_negative=False)",
    "quantized_linear(4,1)",
    "quantized_linear(4,1,symmetric=0,alpha=2)",
    "quantized_relu(3,1)",
    "quantized_relu(1,0)",
    "quantized_tanh(4)",
    "quantized_sigmoid(3)",
    "binary(alpha=1)",
    "binary(use_01=True,alpha=1)",
    "ternary(alpha=1)",
    "ternary(alpha=0.25,threshold=0.5)",
]


@pytest.mark.filterwarnings("ignore:.*does not support masking")
def test_qkeras_activations_on_every_input_value(tmp_path):
    model = model_of(lambda x: [qkeras.QActivation(text)(x) for text in ACTIVATIONS], 64, 1, Precision(inputs=10))
    every_value = np.arange(-512, 512).reshape(16, 64, 1) / 32
    outputs = assert_engines_agree(model, tmp_path, every_value, [64] * 16, eager=True)  # As quantized_linear needs.
    rounded = dict(zip(every_value.ravel(), outputs[0].ravel(), strict=True))
    assert [rounded[x] for x in (0.125, 0.375, -0.125, -0.375, -16, 15)] == [0, 0.5, 0, -0.5, -2, 1.75]


WEIGHTS = [
    "quantized_bits(6,0)",
    "quantized_bits(4,2,alpha='auto_po2')",
    "quantized_bits(3,0,alpha=1,keep_negative=False)",
    "quantized_bits(1,alpha=1)",
    "quantized_linear(5)",
    "quantized_po2(3)",
    "binary(alpha=1)",
    "binary()",
    "ternary(alpha=1)",
    "ternary()",
]


def test_qkeras_weight_quantizers(tmp_path):
    def body(x):
        ours = [Dense(3, precision=Precision(weights=text))(x) for text in WEIGHTS]
        return [*ours, *(qdense(3, kernel=text)(x) for text in WEIGHTS)]

    assert all(np.ptp(output) > 0 for output in assert_engines_agree(model_of(body), tmp_path))


def test_the_most_negative_weight_times_the_most_negative_input(tmp_path):
    layer = qdense(1, kernel="quantized_bits(4,0,alpha=1)")
    model = model_of(layer, 1, 2)
    assign(layer, -1)
    assert assert_engines_agree(model, tmp_path, np.full((1, 1, 2), -32.0), [1]).item() == 64


@pytest.mark.parametrize("potential", ["exp", "gaussian", "exp2", "gaussian2"])
def test_every_entry_of_every_table(potential, tmp_path):
    garnet = QGarNet(1, 1, 1, potential=potential, aggregations="max", **BARE)
    tanh, sigmoid = Dense(1, "tanh", PRECISION), Dense(1, "sigmoid", PRECISION)
    model = model_of(lambda x: [tanh(x), sigmoid(x), garnet(x)], 64, 1)
    for part in (tanh.output_map, sigmoid.output_map, garnet.coordinate_map, garnet.output_map):
        assign(part, 1)
    assign(garnet.feature_map, 0, 7)
    every_value = np.arange(-2048, 2048).reshape(64, 64, 1) / 64
    tanh_values, sigmoid_values, _ = assert_engines_agree(model, tmp_path, every_value, [64] * 64)
    assert (tanh_values.min(), tanh_values.max()) == (-127 / 128, 127 / 128)
    assert (sigmoid_values.min(), sigmoid_values.max()) == (1 / 256, 255 / 256)


def test_sums_wider_than_float32_are_exact(tmp_path):
    wide = Precision(inputs=20, activations=16, weights=14, tables=10)
    model = model_of(lambda x: GlobalPool(precision=wide)(QGarNet(2, 2, 2, precision=wide)(x)), 32, precision=wide)
    calibrate(model, list(random_events(32)))
    assert_engines_agree(model, tmp_path)

    layer = qdense(1, kernel="quantized_bits(16,0,alpha=1)", dtype="float64", kernel_initializer="ones", use_bias=False)
    model = model_of(layer, 1, 1, Precision(inputs=20))
    layer.kernel.assign([[1 - 2**-15]])
    output = assert_engines_agree(model, tmp_path, np.full((1, 1, 1), 512 - 2**-10), [1])
    assert output.item() == (512 - 2**-10) * (1 - 2**-15)


def test_sums_that_keras_cannot_hold_are_refused(tmp_path):
    model = model_of(qdense(2, kernel="quantized_bits(16,0,alpha=1)", name="wide"), precision=Precision(inputs=20))
    with pytest.raises(ConversionError, match=r"'wide'.*needs 3\d bits.*in 24.*float64"):
        convert(model, tmp_path)
    huge = Precision(activations=22, tables=12)
    with pytest.raises(ConversionError, match=r"'huge'.*needs 5\d bits.*in 53"):
        convert(model_of(QGarNet(1, 1, 1, precision=huge, name="huge"), 128), tmp_path)


@pytest.mark.parametrize("bias", [0, 0.5])
@pytest.mark.parametrize("columns", [slice(1), slice(None)], ids=["one column", "all"])
@pytest.mark.parametrize("zeroed", ["dense", "coordinate_map", "feature_map"])
def test_zero_weights(zeroed, columns, bias, tmp_path):
    dense, garnet, gravnet = qdense(2, "quantized_bits(8,3)"), QGarNet(2, 2, 2, **BARE), QGravNet(2, 2, 2, 2, **BARE)

    def body(x):
        x = dense(x)
        return [GlobalPool(("mean", "max"), precision=PRECISION)(garnet(x)), gravnet(x), GlobalPool("sum")(x)]

    model = model_of(body)
    for part in [dense] if zeroed == "dense" else [getattr(layer, zeroed) for layer in (garnet, gravnet)]:
        kernel = part.kernel.numpy()
        kernel[:, columns] = 0
        assign(part, kernel, bias)
    assert_engines_agree(model, tmp_path)
