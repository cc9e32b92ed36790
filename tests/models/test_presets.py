import shutil

import numpy as np
import pytest

from garnet_edge.config import preset_names
from garnet_edge.data.files import SAMPLES, write_events
from garnet_edge.data.splits import load_splits
from garnet_edge.hardware.estimate import shares
from garnet_edge.hls.manifest import Manifest
from garnet_edge.layers import GravNet
from garnet_edge.layers.graph import GraphLayer
from garnet_edge.layers.keras_arrays import KerasArrays
from garnet_edge.models.build import build_model
from garnet_edge.runs.train import init, physics_on_test_events
from garnet_edge.runs.verify import verify
from scripts.score_published import published_model, score
from tests.examples import SHARED, needs_shared
from tests.testbench import run_with_bounded_fifos
from tests.vitis_rules import check_vitis_rules

# Latency and interval in cycles, and the percentage of the part.
TARGETS = {"garnet-trigger": (50, 8, 13), "gravnet-trigger": (200, 21, 19), "garnet-tiny": (200, 64, 20)}


@pytest.fixture(scope="module", params=TARGETS)
def shipped(request, tmp_path_factory):
    return init(request.param, tmp_path_factory.mktemp("preset"))


@pytest.fixture(scope="module")
def physics(shipped):
    return physics_on_test_events(shipped)


@needs_shared
def test_beats_the_published_float_garnet(physics):
    model = published_model(SHARED / "reference/garnet_continuous_weights.h5")
    # Known figures for these weights on an independent sample, which also holds our GarNet to theirs.
    known = score(model, SHARED / "data/clusters_test.npz")
    assert (round(known["is_pion"]["auc"].value, 3), round(known["energy"]["response_rms"].value, 3)) == (0.978, 0.245)
    published, ours = score(model, SAMPLES / "clusters_test.npz"), physics["quantized"]
    assert ours["is_pion"]["auc"].value >= published["is_pion"]["auc"].value
    assert ours["energy"]["response_rms"].value <= published["energy"]["response_rms"].value


def test_quantization_costs_little(physics):
    reference, quantized = physics.values()
    assert quantized["is_pion"]["auc"].value > 0.98
    assert abs(quantized["is_pion"]["auc"].value - reference["is_pion"]["auc"].value) <= 0.005
    assert abs(quantized["energy"]["response_rms"].value / reference["energy"]["response_rms"].value - 1) <= 0.05


@pytest.mark.parametrize("preset", preset_names())
def test_the_weights_are_those_of_the_config(preset, tmp_path):
    shipped = init(preset, tmp_path)

    def settings(model):
        return {layer.name: layer.get_config() for layer in model.layers}

    training = load_splits(shipped.config, None).training
    for kind in ("float", "quantized"):
        assert settings(shipped.load_model(kind)) == settings(
            build_model(shipped.config, training, kind == "quantized")
        )


def test_the_firmware_is_exact_and_within_its_targets(shipped, tmp_path):
    write_events(tmp_path / "some.npz", shipped.events().take(slice(256)))
    # The trigger presets take Verilator minutes: scripts/measure_hardware.py does those.
    verification = verify(shipped, tmp_path / "some.npz", rtl=shipped.config.hardware.family == "ecp5")
    assert (verification.proof.events, verification.differences) == (256, [])
    check_vitis_rules(shipped.hls)
    assert run_with_bounded_fifos(shutil.copytree(shipped.hls, tmp_path / "hls")).startswith("PASS")
    manifest = Manifest.read(shipped.hls)
    latency, interval, share = TARGETS[shipped.record.origin.removeprefix("shipped ")]
    percent = shares(manifest.estimate, manifest.target)
    assert manifest.estimate["latency_cycles"] <= latency
    assert manifest.estimate["interval_cycles"] <= interval
    assert max(percent["lut"] + percent["dsp"], percent["ff"]) <= share


@pytest.mark.parametrize("shipped", ["garnet-trigger", "gravnet-trigger"], indirect=True)
def test_pruning_has_left_what_is_compared_with_the_peers_a_real_graph_network(shipped):
    graph, events = shipped.load_graph("quantized"), shipped.events().take(slice(256))
    values = graph.layer_values(events.hits, events.counts)
    names = {id(call.output): call.name for call in graph.calls}
    calls = [call for call in graph.calls if isinstance(call.layer, GraphLayer)]
    assert len(calls) >= 2
    for call in calls:
        layer, xp = call.layer, KerasArrays(None, "float64", False)
        x = values[names[id(call.inputs[0])]][events.real].astype(float)
        space = layer.coordinate_map.forward(xp, x)
        space = (
            layer.position.forward(xp, space) if isinstance(layer, GravNet) else xp.lookup(space, layer.weight_table)
        )
        features = layer.propagated.forward(xp, layer.feature_map.forward(xp, x))
        gathered = np.asarray(layer.output_map.rounded()[0])[x.shape[1] :].reshape(-1, layer.features, layer.units)
        assert (np.ptp(space, axis=0) > 0).sum() >= 4
        assert ((np.ptp(features, axis=0) > 0) & gathered.any(axis=(0, 2))).sum() >= 8
        assert gathered.any(axis=(1, 2)).all()
        assert getattr(layer, "neighbours", 8) == 8
