"""What is particular to the emulator. `assert_engines_agree` holds it to Keras on every other test's model."""

import numpy as np
import pytest

from garnet_edge.emulation import emulate, emulator, interpreter
from garnet_edge.hardware.target import Target
from garnet_edge.layers import Precision, QGarNet, QGravNet, calibrate
from garnet_edge.models.graph import ModelGraph
from garnet_edge.verify.corners import corner_events
from tests.examples import model_of, random_events


def assert_equals_keras(model, hits, counts, target=None):
    emulated = emulate(model, target)
    (expected,), (got,) = (engine.predict(hits, counts).values() for engine in (ModelGraph(model), emulated))
    assert np.array_equal(got, expected)
    return emulated.program.tables.dtype.name


@pytest.mark.parametrize(("layer", "sizes"), [(QGarNet, (2, 2, 2)), (QGravNet, (3, 2, 2, 2))])
def test_values_on_either_side_of_32_bits(layer, sizes):
    words = set()
    for bits in range(4, 14):
        precision = Precision(inputs=bits, activations=bits, weights=bits)
        model = model_of(layer(*sizes, activation="linear", precision=precision), precision=precision)
        hits, counts = random_events()
        calibrate(model, [hits, counts])
        corners = corner_events(ModelGraph(model))
        events = np.concatenate([hits, corners.hits]), np.concatenate([counts, corners.counts])
        words.add(assert_equals_keras(model, *events, Target(fold=2) if bits % 2 else None))
    assert words == {"int32", "int64"}


def test_events_across_groups_and_threads(monkeypatch):
    monkeypatch.setattr(emulator, "HITS_PER_THREAD", 700)
    monkeypatch.setattr(interpreter, "COLUMNS", 50)
    assert_equals_keras(model_of(lambda x: QGarNet(2, 2, 3)(QGravNet(3, 2, 2, 4)(x))), *random_events(events=300))
