"""Builds a benchmark's shape with garnet-edge."""

import keras

from garnet_edge.config import Config
from garnet_edge.data.events import Events
from garnet_edge.data.splits import Splits
from garnet_edge.models.build import build_model
from garnet_edge.training.phases import quantize
from scripts.speed.cases import BITS, Shape, events_of


def prepare_model(shape: Shape, kind: str) -> tuple[Config, Splits, keras.Model]:
    hits, counts, target = events_of(shape)
    config = Config.model_validate(
        {
            "model": {"capacity": hits.shape[1], "layers": shape.layers, "outputs": {"size": {"task": "regression"}}},
            "precision": {"inputs": 12, "activations": BITS, "weights": BITS, "tables": 8},
            "training": {"batch_size": shape.batch_size},
        }
    )
    events = Events(hits, counts, {"size": target})
    splits, model = Splits(events, events, events), build_model(config, events, quantized=False)
    return config, splits, quantize(config, splits, model) if kind == "quantized" else model
