"""Automatic widths through `quantize`, which judges by the deviation from the float outputs."""

import keras
import numpy as np
import pytest

from garnet_edge.emulation import emulate
from garnet_edge.errors import ConversionError
from garnet_edge.layers import Dense, GarNet, GlobalPool, GravNet, Hits, Precision, calibrate
from garnet_edge.models.graph import ModelGraph
from garnet_edge.models.twin import quantize
from tests.examples import assert_engines_agree, model_of, qdense, random_events

stock = keras.layers


def build_float_model(body, **options):
    return model_of(body, capacity=6, precision=None, **options)


def draw_events(seed=0, event_count=200):
    return list(random_events(6, events=event_count, seed=seed))


def measure_deviation(model, quantized, events):
    expected, actual = (np.asarray(graph(events)) for graph in (model, quantized))
    return np.sqrt(np.mean(np.square(actual - expected))) / expected.std()


def count_bits(model):
    return sum(sum(getattr(layer, "widths", {}).values()) for layer in model.layers)


def test_widths_follow_the_tolerance_and_survive_saving(tmp_path):
    model = build_float_model(lambda x: stock.Dense(1)(GlobalPool()(Dense(4, "relu")(x))))
    loose, tight = (quantize(model, draw_events(), output_deviation=limit) for limit in (0.1, 0.002))
    unseen = draw_events(seed=1)
    assert 0.1 / 30 < measure_deviation(model, loose, unseen) < 0.1
    assert 0.002 / 30 < measure_deviation(model, tight, unseen) < 0.002
    assert count_bits(loose) < 0.7 * count_bits(tight)
    tight.save(tmp_path / "model.keras")
    assert np.array_equal(keras.saving.load_model(tmp_path / "model.keras")(unseen), tight(unseen))


def test_unused_feature_gets_the_narrowest_width_and_stated_widths_stay():
    model = build_float_model(lambda x: Dense(1, name="head")(GlobalPool("max")(x)))
    model.get_layer("head").output_map.kernel.assign([[1.0], [0.0], [0.125]])
    quantized = quantize(model, draw_events(), Precision(weights=5))
    widths = quantized.get_layer("hits").widths
    assert widths["feature_0"] > widths["feature_2"] > widths["feature_1"] == 2
    assert quantized.get_layer("head").output_map.kernel_quantizer.bits == 5
    assert "output_map.kernel" not in quantized.get_layer("head").widths


@pytest.mark.parametrize("gains", [(16.0, 1.0), (1.0, 16.0)])
@pytest.mark.parametrize(
    ("precision", "limit"), [(Precision(), 0.02), (Precision(inputs=16, activations=16, weights=14), 5e-4)]
)
def test_layer_that_is_called_twice_is_calibrated_on_both_calls(gains, precision, limit):
    shared = stock.Dense(3)
    model = build_float_model(lambda x: stock.Add()([shared(stock.Rescaling(gain)(x)) for gain in gains]))
    events = [draw_events()[0], np.full(200, 6)]
    assert measure_deviation(model, quantize(model, events, precision), events) < limit


@pytest.mark.parametrize(("sentinel", "event_count"), [(65535, 1), (-999, 60)])
def test_outliers_and_sentinels_leave_the_other_events_accurate(sentinel, event_count):
    model = build_float_model(lambda x: stock.Dense(1)(GlobalPool()(Dense(4, "relu")(x))))
    hits, counts = draw_events()[0], np.full(200, 6)
    hits[:event_count, 0, 2] = sentinel
    clean = [hits[event_count:], counts[event_count:]]
    assert measure_deviation(model, quantize(model, [hits, counts]), clean) < 0.05


def test_calibration_with_stated_widths_ignores_an_outlier():
    model, (hits, counts) = model_of(GlobalPool("max"), capacity=6), draw_events()
    hits[6, 0, 2] = 65535
    calibrate(model, [hits, counts])
    assert ModelGraph(model).input_range()[1].max() <= 8


@pytest.mark.parametrize(
    "body",
    [
        lambda x: stock.Dense(1)(GlobalPool()(GravNet(3, 2, 2, 3)(x))),
        lambda x: qdense(2, kernel="quantized_bits(8,0,alpha=1)")(GlobalPool()(Dense(16, "tanh")(x))),
        lambda x: stock.Activation("softmax")(stock.Dense(3)(x)),
    ],
    ids=["Euclidean GravNet", "8-bit QDense on 16 pooled values", "softmax on hits"],
)
def test_default_precision_converts(body, tmp_path):
    assert_engines_agree(quantize(build_float_model(body), draw_events()), tmp_path, lanes=1)


def test_widths_that_cannot_convert_are_narrowed_until_they_do():
    model = build_float_model(
        lambda x: qdense(2, kernel="quantized_bits(8,0,alpha=1)")(GlobalPool()(GarNet(1, 1, 4, potential="exp2")(x)))
    )
    events = draw_events()
    quantized = quantize(model, events, output_deviation=0)
    assert np.array_equal(*emulate(quantized).predict(*events).values(), quantized(events))
    assert measure_deviation(model, quantized, events) < 0.01


def test_stock_softmax_on_masked_hits_is_refused_by_layer_name():
    with pytest.raises(ConversionError, match=r"'classes': Keras's Softmax cannot run .* Use Activation"):
        quantize(build_float_model(stock.Softmax(name="classes")), draw_events())


def test_third_input_is_refused_by_layer_name():
    hits, counts, extra = keras.Input((6, 3)), keras.Input((), dtype="int32"), keras.Input((2,))
    joined = stock.Concatenate(name="joined")([GlobalPool()(Hits()([hits, counts])), extra])
    with pytest.raises(ConversionError, match="'joined': it reads a model input directly"):
        quantize(keras.Model([hits, counts, extra], stock.Dense(1)(joined)), [*draw_events(), np.zeros((200, 2))])
