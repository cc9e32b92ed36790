"""Designs that take several cycles a hit, in every engine."""

import keras
import numpy as np
import pytest

from garnet_edge.budget import Target, estimate_model
from garnet_edge.errors import ConfigError, ConversionError
from garnet_edge.hardware.netlist import Gather, Matvec
from garnet_edge.layers import Dense, GlobalExchange, GlobalPool, QGarNet, QGravNet, calibrate
from tests.examples import PRECISION, assert_engines_agree, convert, model_of, random_events


def small_paper_model(capacity, neighbours):
    def body(x):
        first = QGravNet(neighbours, 2, 3, 5)(Dense(9, "tanh", PRECISION)(GlobalExchange(precision=PRECISION)(x)))
        joined = keras.layers.Concatenate()([first, QGarNet(2, 4, 4)(first)])
        return [Dense(3, "softmax", PRECISION)(joined), Dense(2, "linear", PRECISION)(GlobalPool("max")(joined))]

    model = model_of(body, capacity)
    calibrate(model, list(random_events(capacity)))
    return model


@pytest.mark.parametrize(("capacity", "neighbours", "fold"), [(37, 6, 4), (70, 11, 9)])
def test_every_engine_equals_keras(tmp_path, capacity, neighbours, fold):
    hits, counts = random_events(capacity, events=12)
    assert_engines_agree(small_paper_model(capacity, neighbours), tmp_path, hits, counts * 3, rtl=True, fold=fold)


def test_a_larger_fold_trades_multipliers_for_cycles():
    model = model_of(lambda x: Dense(16, "relu", PRECISION)(Dense(32, "relu", PRECISION)(x)), capacity=20)
    entries = [estimate_model(model, Target(fold=fold)) for fold in (8, 16, 32)]
    assert [entry["interval_cycles"] for entry in entries] == [160, 320, 640]
    assert [entry["dsp"] for entry in entries] == pytest.approx([64, 32, 16], abs=2)


def test_what_is_too_large_to_unroll_folds_unless_lanes_are_given(tmp_path):
    model = model_of(QGravNet(3, 2, 2, 2), capacity=1100, features=8)
    with pytest.raises(ConversionError, match="Give `fold`"):
        convert(model, tmp_path, lanes=1)
    design = convert(model, tmp_path).firmware.design
    assert design.fold > 1
    assert {Gather, Matvec} <= {type(step) for step in design.netlist.steps}


def test_lanes_and_a_fold_are_refused_together(tmp_path):
    with pytest.raises(ConfigError, match="not both"):
        convert(model_of(GlobalPool("max")), tmp_path, lanes=2, fold=2)


def test_softmax_is_close_to_the_float_one(tmp_path):
    model = model_of(Dense(4, "softmax", PRECISION, name="classes"))
    hits, counts = random_events()
    calibrate(model, [hits, counts])
    kernel, bias = model.get_layer("classes").output_map.rounded()
    real = np.arange(10) < counts[:, None]
    expected = np.asarray(keras.ops.softmax(hits @ kernel + bias)) * real[..., None]
    assert np.abs(assert_engines_agree(model, tmp_path, hits, counts, rtl=True) - expected).max() < 0.025
