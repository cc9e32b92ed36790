"""A start for models whose hits span decades of energy.

Scaled by their spread, most such energies are nearly zero. Usual initial weights then see only the geometry, which is
the same in every event, and training is slow to find anything else.
"""

import keras
import numpy as np

from garnet_edge.config import Config
from garnet_edge.data.events import Events
from garnet_edge.errors import ConfigError
from garnet_edge.models.description import HITS

LOWEST_GAIN = 0.3
SAMPLE_EVENTS = 64


def _first_dense(config: Config) -> str:
    """The layer, if the features reach it in their places."""
    before = HITS
    for name, node, inputs in config.model.wiring():
        if inputs[0] != before or node.type not in ("dense", "batch_norm", "exchange"):
            break
        if node.type == "dense":
            return name
        before = name
    raise ConfigError("training.energy_gain needs a dense layer with only batch_norm and exchange before it.")


def spread_energy_scales(model: keras.Model, config: Config, events: Events, highest_gain: float) -> None:
    """Gives the first dense layer's units gains on the energy that rise geometrically, about the lowest energy."""
    layer, column = model.get_layer(_first_dense(config)), config.model.energy_column
    sample = events.take(slice(SAMPLE_EVENTS))
    inputs = keras.Model(model.inputs, layer.input[0])([sample.hits, sample.counts.astype(np.int32)], training=True)
    lowest = keras.ops.convert_to_numpy(inputs)[sample.real, column].min(initial=0)
    kernel = layer.output_map.kernel.numpy()
    kernel[column] = np.copysign(np.geomspace(LOWEST_GAIN, highest_gain, layer.units), kernel[column])
    layer.output_map.kernel.assign(kernel)
    layer.output_map.bias.assign(-lowest * kernel[column])
