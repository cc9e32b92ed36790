"""The compiled loop over batches of the active Keras back end, against NumPy."""

import keras
import numpy as np
import pytest
from keras import ops

from garnet_edge.config import Config
from garnet_edge.data.events import Events
from garnet_edge.data.showers import Mixer, Showers
from garnet_edge.data.splits import load_splits
from garnet_edge.layers import Dense
from garnet_edge.training.augmentation import mirror
from garnet_edge.training.batches import BatchSource
from garnet_edge.training.phases import train_float
from garnet_edge.training.seeds import train_seeds
from garnet_edge.training.trainer import BatchLoop
from tests.examples import model_of, random_events, single_showers, small_config, write_events


def compute_checksum(xp, hits, counts, truth, counted):
    """Return a sum that depends on the position of every value within its event."""
    values = xp.concatenate([xp.reshape(x, (counted.shape[0], -1)) for x in (hits, truth)], axis=1)
    return xp.sum((xp.sum(values * np.arange(values.shape[1], dtype=np.float32), axis=1) + counts) * counted)


def run_checksum_pass(source, order, random=None):
    def step(batch):
        return compute_checksum(ops, batch.hits, ops.cast(batch.counts, "float32"), batch.truth["y"], batch.counted)

    return BatchLoop(step, model_of(Dense(1), precision=None), [], source).run_pass(order, random)


@pytest.mark.parametrize("is_resident", [True, False])
def test_a_pass_visits_each_event_once_with_its_symmetry(is_resident, monkeypatch):
    if not is_resident:
        if keras.config.backend() != "jax":
            pytest.skip("Only JAX keeps events on the device.")
        monkeypatch.setattr("garnet_edge.training.jax_loop.get_max_resident_bytes", lambda: 3000)
    hits, counts = random_events(events=24)
    events, order = Events(hits, counts, {"y": hits[:, 0, 0]}), np.random.default_rng(0).permutation(24)
    expected = events.take(np.resize(order, 25))
    mirror(expected.hits, (0, 2), np.random.default_rng(1))

    actual = run_checksum_pass(BatchSource(events, ("y",), 5, 10, (0, 2)), order, np.random.default_rng(1))
    checksum = compute_checksum(np, expected.hits, expected.counts, expected.columns["y"], np.arange(25) < 24)
    assert actual == pytest.approx(checksum, rel=1e-4)


@pytest.mark.parametrize("energy_column", [0, 1])
def test_a_pass_overlays_showers_as_the_mixer_does(energy_column):
    mixer = Mixer(Showers(*single_showers().values()).take(slice(40)), "y", energy_column, 18)
    rows = mixer.draw(np.random.default_rng(0))[:13]
    expected = mixer.overlay(rows)
    checksum = compute_checksum(np, expected.hits, expected.counts, expected.columns["y"], np.ones(13))
    assert run_checksum_pass(BatchSource(mixer, ("y",), 4, 18), rows) == pytest.approx(checksum, rel=1e-5)


def test_seeds_that_train_together_end_as_they_do_alone(tmp_path):
    settings = small_config()
    settings["model"]["layers"] = [{"type": "dense", "units": 4, "activation": "tanh"}, {"type": "pool"}]
    config = Config.model_validate(settings | {"training": {"seed": 5, "float": {"epochs": 2, "learning_rate": 0.01}}})
    splits = load_splits(config, write_events(tmp_path))
    results = train_seeds(config, splits, [3, 5], tmp_path / "checkpoints")
    assert results[0].validation_loss < results[1].validation_loss

    together = next(result.model for result in results if result.seed == 5)
    alone = train_float(config, splits, tmp_path / "alone.npz")
    for actual, expected in zip(together.get_weights(), alone.get_weights(), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)
