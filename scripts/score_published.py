"""Scores the published float GarNet (Iiyama et al., arXiv:2008.03601) on cluster files, in our own layers.

uv run python scripts/score_published.py garnet_continuous_weights.h5 [EVENTS.npz ...]

The weights are the authors', and are not part of this project. Without event files it takes the embedded test sample.
"""

import sys
from pathlib import Path

import keras

from garnet_edge.cli.tables import print_physics
from garnet_edge.data.files import SAMPLES, read_events
from garnet_edge.models.graph import ModelGraph
from garnet_edge.models.keras2 import read_keras2
from garnet_edge.physics.figures import Figures, figures, truth_of
from garnet_edge.physics.settings import Trigger

TASKS = {"energy": "regression", "is_pion": "classification"}
# That model was trained on a shorter calorimeter; 333 maps our layers onto its layers.
UNITS = (18, 18, 333, 2)
ENERGY_UNIT_GEV = 100


def published_model(weights_file: Path) -> keras.Model:
    """Its description lies beside its weights."""
    model = read_keras2(weights_file.with_name(weights_file.name.replace("_weights.h5", ".json")), weights_file, UNITS)
    energy = keras.layers.Rescaling(ENERGY_UNIT_GEV)(model.output["regression"])
    return keras.Model(model.inputs, {"energy": energy, "is_pion": model.output["classification"]})


def score(model: keras.Model, events_file: Path) -> Figures:
    events = read_events(events_file, 128, 4, TASKS)
    return figures(TASKS, Trigger(signal=0), ModelGraph(model).predict(events.hits, events.counts), truth_of(events))


if __name__ == "__main__":
    published = published_model(Path(sys.argv[1]))
    files = sys.argv[2:] or [str(SAMPLES / "clusters_test.npz")]
    print_physics({name: score(published, Path(name)) for name in files})
