import re

import keras
import numpy as np
import pytest
from ruamel.yaml import YAML

from garnet_edge.budget import FitToBudget, Limits, Target, estimate_model
from garnet_edge.budget.cost import rough_luts
from garnet_edge.budget.lanes import fewest_lanes
from garnet_edge.budget.pressure import learned_widths
from garnet_edge.errors import ConfigError
from garnet_edge.layers import Dense, GlobalPool, Precision, QGarNet, QGravNet, calibrate
from garnet_edge.layers.backend import backend
from garnet_edge.models.graph import ModelGraph
from garnet_edge.runs.convert import convert
from garnet_edge.runs.folder import RunFolder
from garnet_edge.runs.train import physics_on_test_events, train
from tests.examples import assert_engines_agree, model_of, random_events, small_config, write_config, write_events

LEARNED = Precision(learned=True)


def budgeted(folder, epochs=8, **budget):
    config = small_config()
    config["model"]["layers"] = [
        {"type": "garnet", "aggregators": 2, "features": 3, "units": 6, "collapse": True, "activation": "relu"}
    ]
    config["training"]["quantized"] = {"epochs": epochs, "learning_rate": 0.005}
    return write_config(folder, config | {"hardware": {}, "budget": budget})


def test_fit_drops_the_bits_that_buy_nothing_and_the_result_converts(tmp_path):
    model = model_of(Dense(4, precision=LEARNED), precision=LEARNED)
    inputs, target = [random_events(events=64)[0], np.full(64, 10)], Target(lanes=2)
    calibrate(model, inputs)
    callback = FitToBudget(Limits(max_lut=estimate_model(model, target)["lut"] // 3), target)
    model.compile(keras.optimizers.Adam(0.02), "mse")
    truth = 0.75 * np.repeat(inputs[0][..., :1], 4, axis=-1)
    model.fit(inputs, truth, batch_size=4, epochs=12, callbacks=[callback], verbose=0)

    assert callback.estimate == estimate_model(model, target)
    assert callback.estimate["lut"] <= callback.limits.max_lut
    assert not model.losses
    assert np.mean(np.square(model(inputs) - truth)) < 0.01
    kernel = np.asarray(model.layers[-1].output_map.rounded()[0])
    assert (kernel[0].all(), kernel[1:].any()) == (True, False)
    assert_engines_agree(model, tmp_path, rtl=True)


def test_a_model_with_fixed_widths_is_refused():
    model = model_of(Dense(1, precision=Precision()))
    model.compile("adam", "mse")
    with pytest.raises(ConfigError, match="learned=True"):
        model.fit(list(random_events()), np.zeros((24, 10, 1)), callbacks=[FitToBudget(Limits(max_lut=9), Target())])


def test_every_learned_width_has_a_price_and_the_sum_is_near_the_estimate():
    def body(x):
        x = QGravNet(3, 2, 4, 4, metric="l1", activation="relu", precision=LEARNED)(x)
        x = QGarNet(2, 4, 4, activation="relu", precision=LEARNED)(x)
        return Dense(2, precision=LEARNED)(GlobalPool(precision=LEARNED)(x))

    model = model_of(body, capacity=16, precision=LEARNED)
    calibrate(model, list(random_events(16)))
    widths = [width.variable for width in learned_widths(model)]
    luts, gradients = backend.compute_gradients(lambda: rough_luts(ModelGraph(model), 4), widths)
    assert all(gradient.min() >= 0 < gradient.max() for gradient in map(np.asarray, gradients))
    assert 0.5 < float(luts) / estimate_model(model, Target(lanes=4))["lut"] < 2


def test_lanes_are_the_fewest_that_keep_the_time():
    graph = ModelGraph(model_of(GlobalPool("max"), capacity=30))

    def chosen(target=None, **limits):
        return fewest_lanes(graph, target or Target(), Limits(**limits))

    assert [chosen(max_interval_ns=ns)["lanes"] for ns in (150, 149, 35, 5, 1)] == [1, 2, 5, 30, 30]
    assert chosen(Target(clock_ns=2.778), max_interval_ns=83.33)["lanes"] == 1
    assert (chosen(max_lut=1)["lanes"], chosen(Target(lanes=2), max_interval_ns=5)["lanes"]) == (4, 2)
    three = estimate_model(graph, Target(lanes=3))["latency_cycles"]
    assert [chosen(max_latency_ns=5 * cycles)["lanes"] for cycles in (three, three - 1)] == [3, 4]


@pytest.mark.parametrize("budget", [{"max_lut": 50}, {"max_latency_ns": 20}, {"max_lut": 9000, "max_interval_ns": 2}])
def test_an_impossible_budget_is_refused_before_training_with_one_that_is_not(tmp_path, budget, monkeypatch):
    monkeypatch.setattr("garnet_edge.training.phases.Trainer", None)
    with pytest.raises(ConfigError, match="cannot meet the budget") as refusal:
        train(budgeted(tmp_path, **budget), tmp_path / "run", write_events(tmp_path))
    nearest = YAML().load(re.search(r"\{.*\}", str(refusal.value))[0])
    assert nearest.keys() == budget.keys()
    with pytest.raises(TypeError, match="not callable"):  # Training would begin.
        train(budgeted(tmp_path, **nearest), tmp_path / "run", tmp_path / "events.npz")


@pytest.mark.parametrize("epochs", [0, 8])
def test_a_run_ends_inside_its_budget_and_convert_holds_it_to_a_new_one(tmp_path, epochs):
    config = budgeted(tmp_path, epochs, max_lut=5000, max_interval_ns=20)
    run = train(config, tmp_path / "run", write_events(tmp_path))
    estimate = convert(run).estimate
    assert (estimate["lanes"], estimate["interval_cycles"]) == (3, 4)
    assert 2500 < estimate["lut"] <= 5000
    assert not epochs or physics_on_test_events(run)["quantized"]["is_pion"]["auc"].value > 0.95

    budgeted(run.path, epochs, max_lut=5000, max_interval_ns=5)
    with pytest.raises(ConfigError, match=r"at 12 lanes, is \{max_lut: \d+, max_interval_ns: 5\}"):
        convert(RunFolder.open(run.path))
