"""The two-shower presets. `garnet-edge report` proves their firmware at full size, which takes minutes."""

import numpy as np
import pytest
from ruamel.yaml import YAML

from garnet_edge.budget import estimate_model
from garnet_edge.config import find_config
from garnet_edge.hardware.estimate import shares
from garnet_edge.physics.separation import Separation
from garnet_edge.runs.train import init, train
from garnet_edge.runs.verify import verify
from tests.examples import single_showers, write_config, write_events


@pytest.fixture(params=["garnet-paper", "gravnet-paper"])
def shipped(request, tmp_path):
    return init(request.param, tmp_path)


def test_the_papers_size_beats_the_baseline(shipped):
    assert 90_000 < shipped.load_model("float").count_params() < 110_000
    graph, events = shipped.load_graph("quantized"), shipped.events().take(slice(64))
    predicted = graph.predict(events.hits, events.counts)["fractions"]
    loss, accuracy, *_ = Separation(predicted, events.columns["fractions"], events.hits[..., 0]).figures(np.ones(64))
    # Soft two-means in x and y has 0.258 and 0.684 on the whole file.
    assert loss < 0.22
    assert accuracy > 0.74


@pytest.mark.parametrize("shipped", ["gravnet-paper"], indirect=True)
def test_the_full_gravnet_fits_the_part(shipped):
    entry = estimate_model(shipped.load_graph("quantized"), shipped.config.hardware)
    assert entry["interval_cycles"] <= 70_000
    assert max(shares(entry, shipped.config.hardware).values()) < 100


def test_four_garnet_blocks_train_and_are_exact_at_a_small_size(tmp_path):
    config = YAML().load(find_config("garnet-paper").read_text().replace("repeat: 1 ", "repeat: 4 "))
    _, dense, inner, joining, _ = config["model"]["layers"][1]["layers"]
    config["model"]["capacity"], inner["repeat"], dense["units"], joining["units"] = 16, 1, 6, 6
    inner["layers"][0].update(aggregators=2, features=2, units=6)
    config["training"].update(float={"epochs": 1}, quantized={"epochs": 0})
    run = train(write_config(tmp_path, config), tmp_path / "run", write_events(tmp_path, single_showers()))
    assert sum(node.type == "garnet" for _, node, _ in run.config.model.wiring()) == 4
    assert verify(run, rtl=False).passed
