import keras
import numpy as np
import pytest
from keras import ops

from garnet_edge.fixed_point import FixedPoint
from garnet_edge.layers import GarNet, GlobalPool, GravNet, Precision, calibrate
from garnet_edge.layers.keras_arrays import KerasArrays
from garnet_edge.layers.quantizers import Quantizer, WeightQuantizer
from garnet_edge.layers.tables import potential_table
from tests.examples import model_of, random_events

FULL = np.full(24, 10)


def input_formats(model):
    return list(model.get_layer("hits").quantizer.formats((3,)))


def test_rounds_ties_upward_and_saturates():
    model = model_of(keras.layers.Identity(), capacity=7, features=1, precision=Precision(inputs=4))
    hits = np.float32([[-100, -0.375, -0.125, 0.125, 0.375, 1.9, np.inf]])[..., None]
    assert np.asarray(model([hits, np.array([7])])).ravel().tolist() == [-2, -0.25, 0, 0.25, 0.5, 1.75, 1.75]


def test_integer_bits_come_from_the_real_hits_of_each_channel():
    model = model_of(keras.layers.Identity())
    hits = np.random.uniform(-1, 1, (24, 10, 3)) * [0.2, 3, 200]
    hits[:, 5:] = 1e6
    calibrate(model, [hits, FULL // 2])
    assert input_formats(model) == [FixedPoint(True, -2, 13), FixedPoint(True, 2, 9), FixedPoint(True, 8, 3)]


def test_training_widens_ranges_until_they_are_calibrated():
    model = model_of(keras.layers.Identity())
    ones = np.ones((24, 10, 3))
    for peak, integer in ((0.3, -1), (100, 7), (1, 7)):
        model([ones * peak, FULL], training=True)
        assert input_formats(model)[0].integer == integer
    calibrate(model, [ones * 3, FULL])
    model([ones * 1000, FULL], training=True)
    assert input_formats(model)[0].integer == 2


def test_each_column_of_weights_has_its_own_range():
    rounded = WeightQuantizer(3, -8).round(ops.convert_to_tensor([[0.7, 12.0], [-0.3, -5.0]]))
    assert np.asarray(rounded).tolist() == [[0.75, 12], [-0.25, -4]]


@pytest.mark.parametrize(("truncates", "expected"), [(False, [1, 0, 2, -1]), (True, [0, -1, 1, -2])])
def test_truncation_rounds_down(truncates, expected):
    quantizer = Quantizer(4, (), learned=False, truncates=truncates)
    assert (np.asarray(quantizer.round(ops.convert_to_tensor([0.5, -0.5, 1.9, -1.1]) / 4)) * 4).tolist() == expected


@pytest.mark.parametrize(
    ("shifts", "expected"), [(0, [1, 0, 0, 0, 0]), (2, [1, 0.5, 0.25, 0, 0]), (6, [1, 0.5, 0.25, 0.125, 0])]
)
def test_a_base_two_potential_halves_so_often_and_is_then_zero(shifts, expected):
    table = potential_table("exp2", Precision(shifts=shifts), signed=True)
    for sign in (1, -1):
        distances = sign * ops.convert_to_tensor([0.4, 1.4, 1.6, 3.0, 50.0])
        assert np.asarray(KerasArrays(None, "float32", False).lookup(distances, table)).tolist() == expected
    assert potential_table("exp2", Precision(shifts=shifts)).reach == shifts + 0.5


@pytest.mark.parametrize("potential", ["exp", "gaussian"])
@pytest.mark.parametrize("make", [lambda **o: GarNet(3, 4, 5, **o), lambda **o: GravNet(9, 2, 4, 5, **o)])
def test_many_bits_approach_the_float_layer(make, potential):
    precision = Precision(inputs=16, activations=16, weights=16, tables=12)
    layer, twin = make(potential=potential), make(potential=potential, precision=precision)
    reference, quantized = model_of(layer, precision=None), model_of(twin, precision=precision)
    for part in ("coordinate_map", "feature_map", "output_map"):
        getattr(twin, part).set_weights(getattr(layer, part).get_weights())
    events = list(random_events())
    calibrate(quantized, events)
    assert np.abs(quantized(events) - reference(events)).mean() < 1e-3


def test_calibration_takes_one_batch_of_many_events_and_finds_the_rare_large_input():
    model, (hits, counts) = model_of(GlobalPool("max")), random_events(events=50_000)
    hits[:], hits[31_415, 0, 1], hits[counts < 10, 9] = hits.clip(-3, 3), 40, np.nan
    calibrate(model, [hits, counts])
    assert [form.integer for form in input_formats(model)] == [2, 6, 2]
