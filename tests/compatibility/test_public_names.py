"""A program that follows the docs of release 0.1.0 keeps working. Entries may be added here, and never removed."""

import importlib
import inspect
import tomllib
from functools import reduce
from typing import get_type_hints

import keras
import pytest
import typer

from garnet_edge import layers
from garnet_edge.cli.commands import app
from garnet_edge.config import Config, ImportSettings, preset_names
from garnet_edge.conversion.backend import GarnetEdgeBackend
from garnet_edge.simulation.settings import Clusters
from tests.pages import ROOT

GRAPH_OPTIONS = "precision potential aggregations activation concatenate_input"
# For each name: its leading positional parameters in order, then after `*` those that are given by keyword.
SIGNATURES = {
    "layers:Hits": "scale offset * raw precision",
    "layers:GarNet": f"aggregators features units * {GRAPH_OPTIONS} mean_over collapse",
    "layers:QGarNet": "* precision",
    "layers:GravNet": f"neighbours dimensions features units * {GRAPH_OPTIONS} metric",
    "layers:QGravNet": "* precision",
    "layers:GlobalPool": "aggregations mean_over * precision",
    "layers:GlobalExchange": "aggregations mean_over * precision",
    "layers:Dense": "units activation * precision",
    "layers:Activate": "activation * precision",
    "layers:Affine": "* precision",
    "layers:Affine.take_over": "self normalization",
    "layers:Precision": "* inputs activations weights tables shifts truncate learned",
    "layers:calibrate": "model inputs headroom",
    "budget:FitToBudget": "limits target",
    "budget:Limits": "* max_lut",
    "budget:Target": "* part clock_ns lanes",
    "budget:estimate_model": "model target",
    "emulation:emulate": "model",
    "emulation:Emulator.predict": "self",
    "models.twin:quantize": "model * precision",
    "conversion.convert:convert": "model * name",
    "conversion.plugin:register": "",
    "cli:main": "",
    "runs.folder:RunFolder.open": "path",
    "runs.inspect:inspect": "file out layout overwrite",
    "runs.train:train": "source out data overwrite",
    "runs.train:init": "preset out overwrite",
    "runs.importing:import_model": "model weights data out * settings epochs divisors overwrite",
    "runs.search:search": "source out data * trials jobs scheduler overwrite",
    "runs.estimate:estimate": "source data",
    "runs.convert:convert": "run",
    "runs.verify:verify": "run data rtl scheduler",
    "runs.build:build": "run backend * cosim export vivado hours force",
    "runs.predict:predict": "run data engine out",
    "runs.patterns:write_patterns": "run data out link_bits most",
    "runs.report:run": "source out data overwrite",
    "runs.report:synth": "run flat",
    "runs.report:report": "run",
    "runs.report:report_from": "project out",
    "runs.report:compare": "folders out",
    "simulation.simulate:simulate": "settings showers events seed cache jobs scheduler",
    "physics.figures:figures": "tasks trigger predicted truth",
    "physics.settings:Trigger": "* signal rejections",
    "data.events:Events": "hits counts columns",
    "data.files:write_events": "path events",
}
STORED_CLASSES = {
    "dense": "Dense Activate Affine",
    "garnet": "GarNet QGarNet",
    "gravnet": "GravNet QGravNet",
    "hits": "Hits",
    "pooling": "GlobalPool GlobalExchange",
}
CLI_FLAGS = {
    "inspect": "--out --tree --event --features --overwrite",
    "run": "--data --out --overwrite",
    "train": "--data --out --overwrite",
    "init": "--out --overwrite",
    "import": "--data --out --settings --epochs --divide-by --overwrite",
    "search": "--data --out --trials --jobs --scheduler --overwrite",
    "estimate": "--data",
    "convert": "",
    "verify": "--data --rtl --no-rtl --scheduler",
    "synth": "--flat",
    "build": "--backend --vivado --no-cosim --no-export --hours --force",
    "report": "--from --out",
    "compare": "--out",
    "patterns": "--out --data --events --link-bits",
    "predict": "--engine --out",
    "simulate": "--out --showers --events --seed --settings --cache --jobs --scheduler --overwrite",
}
CLI_CHOICES = {
    ("build", "backend"): "hls rtl",
    ("predict", "engine"): "float quantized emulation csim rtl",
    ("simulate", "data_set"): "clusters two-showers pions",
}

PRECISION = {"inputs": 9, "activations": 7, "weights": 5, "tables": 6, "shifts": 2, "truncate": True, "learned": True}
PHASE = {"epochs": 1, "learning_rate": 0.1, "patience": 2}
GRAPH_LAYER = {"features": 2, "units": 2, "aggregations": ["mean", "max"], "concatenate_input": False}
GARNET, GRAVNET = (
    {"type": "garnet", "aggregators": 2, **GRAPH_LAYER},
    {"type": "gravnet", "neighbours": 2, "dimensions": 2, **GRAPH_LAYER},
)
LAYERS = [
    {"type": "batch_norm", "name": "first", "inputs": ["hits"], "precision": PRECISION},
    GARNET | {"potential": "exp", "activation": "linear", "mean_over": "count", "collapse": False},
    GARNET | {"potential": "exp2", "activation": "relu", "mean_over": "capacity"},
    GRAVNET | {"potential": "gaussian", "activation": "tanh", "metric": "euclidean"},
    GRAVNET | {"potential": "gaussian2", "activation": "sigmoid", "metric": "l1"},
    {"type": "exchange", "aggregations": ["min", "sum"], "mean_over": "capacity"},
    {"type": "dense", "units": 2, "activation": "softmax"},
    {"type": "block", "repeat": 2, "concatenate": True, "layers": [{"type": "dense", "units": 2}]},
    {"type": "pool", "aggregations": ["mean", "min", "max", "sum"]},
]
OUTPUTS = {
    "energy": {"task": "regression", "weight": 2, "precision": PRECISION},
    "label": {"task": "classification"},
    "offset": {"task": "value", "per_hit": True, "inputs": ["dense_7"]},
    "shares": {"task": "fractions", "inputs": ["first"]},
}
RUN_SECTIONS = {
    "precision": PRECISION,
    "training": {"seed": 1, "batch_size": 8, "validation_share": 0.2, "test_share": 0.1, "mirror": [0, 1]}
    | {"remix": True, "energy_gain": 3, "float": PHASE, "quantized": PHASE},
    "hardware": {"part": "xc7z020", "clock_ns": 4, "lanes": 1, "fold": 2},
    "budget": {"max_lut": 9, "max_latency_ns": 8, "max_interval_ns": 7}
    | {"auc_loss": 0.1, "accuracy_loss": 0.2, "response_rms_growth": 0.3},
    "trigger": {"signal": 0, "rejections": [5], "thresholds": [2], "noise_column": 0}
    | {"noise": [1], "dead_cells": [1]},
    "data": {"features": ["x", "e"], "count": "n", "event": "id", "shower": "seed", "targets": {"energy": "truth"}}
    | {"tree": "Events", "keep_top": "e", "after_hits": ["n"]},
}
SEARCH = {"width": [2], "depth": [2], "aggregators": [2], "dimensions": [2], "neighbours": [2], "potential": ["exp"]}
SEARCH |= {"activation_bits": [4], "weight_bits": [4], "lanes": [2], "max_lut": [9], "trials": 2, "at_once": 1}
SEARCH |= {"seed": 3}
MODEL = {"capacity": 8, "raw_inputs": True, "energy_column": 1, "layers": LAYERS, "outputs": OUTPUTS}
SIMULATION_KEYS = {
    "": "block energies width layers spread threshold radius capacity pile_up",
    "block": "material physics_list range_cut width depth voxel_width voxel_depth least_deposit",
    "layers": "count depth fine coarse",
    "pile_up": "mean photon_share shift scale highest showers",
}


@pytest.mark.parametrize("name", SIGNATURES)
def test_python_names_and_parameters(name):
    module, attributes = name.split(":")
    function = reduce(getattr, attributes.split("."), importlib.import_module(f"garnet_edge.{module}"))
    is_layer = isinstance(function, type) and issubclass(function, keras.Layer)
    parameters = list(inspect.signature(function.__init__ if is_layer else function).parameters)[is_layer:]
    positional, _, keywords = (part.split() for part in SIGNATURES[name].partition("*"))
    assert parameters[: len(positional)] == positional
    assert set(keywords) <= set(parameters)


def test_names_in_keras_files_resolve():
    for module, names in STORED_CLASSES.items():
        for name in names.split():
            stored_class = getattr(importlib.import_module(f"garnet_edge.layers.{module}"), name)
            assert keras.saving.get_registered_object(f"garnet_edge>{name}") is stored_class


def test_attributes_and_constants():
    for layer in (layers.GarNet(2, 3, 4), layers.GravNet(1, 2, 3, 4)):
        layer.build((None, 5, 6))
        maps = (layer.coordinate_map, layer.feature_map, layer.output_map)
        assert [(part.kernel.shape[-1], *part.bias.shape) for part in maps] == [(2, 2), (3, 3), (4, 4)]
    assert importlib.import_module("garnet_edge.data.events").SHOWER == "shower"


def test_hls4ml_backend_parameters():
    parameters = inspect.signature(GarnetEdgeBackend.create_initial_config).parameters
    assert {"lanes", "fold", "part", "clock_period", "clock_uncertainty", "rtl_dir"} <= parameters.keys()


@pytest.mark.parametrize(
    ("schema", "content"),
    [
        (Config, RUN_SECTIONS | {"model": MODEL, "search": SEARCH}),
        (ImportSettings, RUN_SECTIONS | {"outputs": OUTPUTS, "layers": {"first": PRECISION}}),
    ],
    ids=["config", "import settings"],
)
def test_config_keys_and_values(schema, content):
    assert schema.model_validate(content).model_dump(mode="json", exclude_unset=True) == content


def test_simulation_keys():
    defaults = Clusters().model_dump()
    sections = defaults | {"": defaults, "layers": defaults["layers"][0]}
    for section, keys in SIMULATION_KEYS.items():
        assert set(keys.split()) <= sections[section].keys()


def test_cli_flags_and_choices():
    group = typer.main.get_command(app)
    assert "--version" in {flag for parameter in group.params for flag in parameter.opts}
    for name, flags in CLI_FLAGS.items():
        parameters = group.commands[name].params
        assert set(flags.split()) <= {
            flag for parameter in parameters for flag in (*parameter.opts, *parameter.secondary_opts)
        }
    for (name, parameter_name), choices in CLI_CHOICES.items():
        enumeration = get_type_hints(group.commands[name].callback)[parameter_name]
        assert set(choices.split()) <= {member.value for member in enumeration}


def test_presets_extras_and_entry_points():
    assert {"garnet-trigger", "gravnet-trigger", "garnet-tiny", "garnet-paper", "gravnet-paper"} <= {*preset_names()}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert {"rtl", "cluster", "jets"} <= project["optional-dependencies"].keys()
    assert "garnet-edge" in project["scripts"]
    assert "GarnetEdge" in project["entry-points"]["hls4ml.backends"]
