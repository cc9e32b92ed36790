"""Small models, events and configs for the tests, and the comparison of all engines."""

import os
from pathlib import Path

import hls4ml
import keras
import numpy as np
import pytest
import qkeras
from ruamel.yaml import YAML

from garnet_edge.data.showers import overlay
from garnet_edge.emulation import Emulator
from garnet_edge.layers import Hits, Precision
from garnet_edge.rtl.simulator import RtlSimulator
from garnet_edge.verify.corners import corner_events
from garnet_edge.verify.differences import first_difference
from garnet_edge.verify.saturation import SaturationReference
from tests.vitis_rules import check_vitis_rules

PRECISION = Precision()
# For tests that are not about automatic widths, and need not wait for their search.
STATED_WIDTHS = {"inputs": 12, "activations": 8, "weights": 6, "tables": 8}
ONE_EPOCH = {"float": {"epochs": 1}, "quantized": {"epochs": 0}}
# Published weights and independent samples, which are not part of the project.
SHARED = Path(__file__).parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the reference files are not here")
# Verilator takes seconds for each model, so by default only some tests use it.
EVERY_MODEL_IN_RTL = bool(os.environ.get("EVERY_MODEL_IN_RTL"))


def model_of(body, capacity=10, features=3, precision=PRECISION, **hits_options):
    hits, n_hits = keras.Input((capacity, features)), keras.Input((), dtype="int32")
    model = keras.Model([hits, n_hits], body(Hits(precision=precision, name="hits", **hits_options)([hits, n_hits])))
    for variable in model.weights:  # Biases start at zero, which would hide them.
        if variable.name == "bias":
            variable.assign(np.random.uniform(-0.5, 0.5, variable.shape))
    return model


def qdense(units, activation=None, kernel="quantized_bits(5,0,alpha=1)", **options):
    return qkeras.QDense(units, activation, kernel_quantizer=kernel, bias_quantizer="quantized_bits(6,0)", **options)


def random_events(capacity=10, features=3, events=24, seed=0):
    random = np.random.default_rng(seed)
    hits = random.normal(0, 1.5, (events, capacity, features)).astype(np.float32)
    return hits, np.arange(events) % (capacity + 1)


def convert(model, folder, **options):
    return hls4ml.converters.convert_from_keras_model(model, backend="GarnetEdge", output_dir=str(folder), **options)


def assert_engines_agree(model, folder, hits=None, counts=None, eager=False, rtl=EVERY_MODEL_IN_RTL, **options):
    """Holds the emulator, the C++ and with `rtl` the Verilog to Keras, on the corner cases too. Returns the outputs."""
    converted = convert(model, folder, **options)
    converted.compile()
    check_vitis_rules(Path(folder))
    graph, netlist = converted.firmware.graph, converted.firmware.design.netlist
    if hits is None:
        hits, counts = random_events(graph.capacity, graph.features)
    given, corners = len(hits), corner_events(graph)
    hits = np.concatenate([np.asarray(hits, graph.hits_dtype), corners.hits])
    counts = np.concatenate([counts, corners.counts])

    layers = graph.layer_values(hits, counts, once=eager)
    outputs, taps, flags = converted.simulator.trace(hits, counts)
    assert first_difference(layers, taps, counts) is None
    emulated, emulated_flags = Emulator(netlist).predict_with_saturation(hits, counts)
    expected_flags = SaturationReference(graph).compute_flags(hits, counts, layers)
    assert np.array_equal(flags, expected_flags)
    assert np.array_equal(emulated_flags, expected_flags)
    for name, expected in graph.outputs_among(layers).items():
        assert np.isfinite(expected).all()
        assert np.array_equal(outputs[name], expected)
        assert np.array_equal(emulated[name], expected)
    if rtl:
        assert_verilog_agrees(converted, Path(folder, "rtl"), hits, counts, outputs, expected_flags)
    results = [values[:given] for values in outputs.values()]
    return results[0] if len(results) == 1 else results


def assert_verilog_agrees(converted, project, hits, counts, expected, expected_flags):
    simulator, plan = RtlSimulator(project), converted.firmware.plan
    steady = simulator.run(hits, counts)
    assert (steady.latency, steady.interval) == (plan.latency_cycles, plan.design.interval_cycles)
    reset_cycle = plan.latency_cycles + 3 * plan.design.interval_cycles
    for run in (steady, simulator.run(hits, counts, stalls=30, reset_cycle=reset_cycle)):
        assert all(np.array_equal(run.outputs[name], values) for name, values in expected.items())
        assert np.array_equal(run.saturated, expected_flags.inputs | expected_flags.outputs)


def small_config():
    return {
        "model": {
            "capacity": 12,
            "layers": [
                {"type": "garnet", "name": "first", "aggregators": 2, "features": 3, "units": 4},
                {"type": "batch_norm"},
                {"type": "gravnet", "name": "second", "neighbours": 3, "dimensions": 2, "features": 3, "units": 4},
                {"type": "pool", "inputs": ["first", "second"], "aggregations": ["mean", "max"]},
                {"type": "dense", "units": 6, "activation": "relu"},
            ],
            "outputs": {"energy": {"task": "regression"}, "is_pion": {"task": "classification"}},
        },
        "precision": STATED_WIDTHS,
        "training": {
            "batch_size": 32,
            "float": {"epochs": 15, "learning_rate": 0.02},
            "quantized": {"epochs": 2},
        },
        "hardware": {"part": "xc7z020", "clock_ns": 4, "lanes": 2},
    }


def pooling_config():
    return small_config() | {"model": small_config()["model"] | {"layers": [{"type": "pool"}]}, "training": ONE_EPOCH}


def write_config(folder, config=None):
    YAML().dump(config or small_config(), folder / "config.yaml")
    return folder / "config.yaml"


def event_arrays(events=600):
    """Pions lie deeper, and the energy is near the hits' sum."""
    random = np.random.default_rng(1)
    counts, is_pion = random.integers(3, 13, events), random.integers(0, 2, events)
    hits = random.normal(0, 1, (events, 12, 3)).astype(np.float32)
    hits[..., 1] += 100 + 2 * is_pion[:, None]
    hits[..., 2] = random.uniform(1, 10, (events, 1)) + 0.2 * hits[..., 2]
    hits[np.arange(12) >= counts[:, None]] = 0
    energy = 5 * hits[..., 2].sum(axis=1) / counts
    return {"hits": hits, "n_hits": counts, "energy": energy, "is_pion": is_pion, "shower": np.arange(events) // 3}


def write_events(folder, arrays=None):
    np.savez(folder / "events.npz", **(arrays or event_arrays()))
    return folder / "events.npz"


def separating_config():
    return {
        "model": {
            "capacity": 18,
            "layers": [
                {"type": "batch_norm"},
                {"type": "dense", "units": 8, "activation": "tanh"},
                {"type": "gravnet", "neighbours": 5, "dimensions": 2, "features": 3, "units": 6},
                {"type": "garnet", "aggregators": 2, "features": 4, "units": 6},
            ],
            "outputs": {"fractions": {"task": "fractions", "inputs": ["gravnet_3", "garnet_4"]}},
        },
        "precision": STATED_WIDTHS,
        "training": {"batch_size": 16, "float": {"epochs": 30, "learning_rate": 0.02}, "quantized": {"epochs": 1}},
        "hardware": {"fold": 4},
    }


def single_showers():
    """Bumps on a row of 16 cells. Each shower has two rows."""
    random, cells = np.random.default_rng(2), np.arange(16, dtype=np.float32)[:, None]
    deposits = random.uniform(1, 3, (800, 1)) * np.exp(-((cells.T - random.uniform(0, 15, (800, 1))) ** 2) / 8)
    return {"cells": cells, "deposits": deposits.astype(np.float32), "shower": np.arange(800) // 2}


def two_shower_arrays(events=400):
    showers, rows = single_showers(), np.random.default_rng(3).permutation(800)[: 2 * events].reshape(-1, 2)
    hits, fractions = overlay(showers["cells"], showers["deposits"][rows].swapaxes(1, 2), 0)
    return {"hits": hits, "n_hits": np.full(events, 16), "fractions": fractions, "shower": showers["shower"][rows]}
