import numpy as np
import pytest

from garnet_edge.config import Config, Phase, load_config
from garnet_edge.data.events import Events
from garnet_edge.data.splits import load_splits
from garnet_edge.errors import ConfigError, TrainingError
from garnet_edge.models.build import build_model
from garnet_edge.runs.train import physics_on_test_events, train
from garnet_edge.training.augmentation import allows_mirroring, mirror
from garnet_edge.training.phases import quantize, train_float
from garnet_edge.training.trainer import Trainer
from tests.examples import (
    event_arrays,
    pooling_config,
    separating_config,
    single_showers,
    small_config,
    write_config,
    write_events,
)


def same_weights(one, other):
    return all(np.array_equal(a, b) for a, b in zip(one.get_weights(), other.get_weights(), strict=True))


def test_training_learns_the_task(finished_run):
    for figures in physics_on_test_events(finished_run).values():
        assert figures["is_pion"]["auc"].value > 0.95
        assert figures["energy"]["response_rms"].value < 0.2


@pytest.mark.parametrize("budget", [{}, {"max_lut": 900}], ids=["fixed widths", "under a budget"])
def test_a_run_that_is_stopped_in_each_phase_ends_with_the_same_bits(finished_run, tmp_path, monkeypatch, budget):
    config = small_config() | {"budget": budget}
    if budget:
        config["model"]["layers"] = [{"type": "dense", "units": 4}, {"type": "pool", "aggregations": "max"}]
    arguments = (write_config(tmp_path, config), tmp_path / "run", write_events(tmp_path))
    unbroken = train(arguments[0], tmp_path / "unbroken", arguments[2]) if budget else finished_run
    epochs, stops = [], [("float", 4), ("quantized", 2)]
    run_epoch = Trainer.run_epoch

    def interrupted(trainer, epoch):
        if stops[:1] == [(trainer.model.name, epoch)]:
            stops.pop(0)
            raise KeyboardInterrupt
        epochs.append(epoch)
        run_epoch(trainer, epoch)

    monkeypatch.setattr(Trainer, "run_epoch", interrupted)
    while stops:
        with pytest.raises(KeyboardInterrupt):
            train(*arguments)
    resumed = train(*arguments)
    assert epochs == [*range(1, 16), 1, 2]
    for kind in ("float", "quantized"):
        assert same_weights(resumed.load_model(kind), unbroken.load_model(kind))


def setup(folder, **training):
    config = Config.model_validate(small_config() | {"training": training})
    return config, load_splits(config, write_events(folder))


def test_another_seed_gives_other_weights(tmp_path):
    models = [train_float(*setup(tmp_path, seed=seed, float={"epochs": 0}), tmp_path / "none") for seed in (1, 2)]
    assert not same_weights(*models)


def test_checkpoint_of_a_model_with_another_scaling_is_ignored(tmp_path):
    config = Config.model_validate(pooling_config())
    splits, checkpoint = load_splits(config, write_events(tmp_path)), tmp_path / "float.npz"
    expected = train_float(config, splits, checkpoint)
    rescaled = load_splits(config, write_events(tmp_path, event_arrays() | {"energy": event_arrays()["energy"] + 1000}))
    train_float(config, rescaled, checkpoint.with_stem("other"))
    assert same_weights(train_float(config, splits, checkpoint.with_stem("other")), expected)


def test_early_stopping_keeps_the_best_weights(tmp_path, monkeypatch):
    config, splits = setup(tmp_path)
    model = build_model(config, splits.training, quantized=False)
    bias = model.get_layer("energy_unscaled").output_map.bias
    bias.assign([20.0])
    monkeypatch.setattr(Trainer, "run_epoch", lambda _, epoch: bias.assign([1.0 if epoch == 1 else 9.0]))
    trainer = Trainer(model, config, Phase(epochs=50, patience=3), splits)
    trainer.fit("", tmp_path / "checkpoint.npz")
    assert (len(trainer.history), bias.numpy().item()) == (5, 1.0)

    monkeypatch.setattr(Trainer, "run_epoch", lambda *_: bias.assign([np.nan]))
    with pytest.raises(TrainingError, match="lower learning_rate"):
        Trainer(model, config, Phase(), splits).fit("", tmp_path / "other.npz")


def test_quantization_starts_from_the_float_weights(finished_run, tmp_path):
    config, splits = setup(tmp_path)
    reference = finished_run.load_model("float")
    inputs = [splits.test.hits, splits.test.counts]
    ratio = quantize(config, splits, reference)(inputs)["energy"] / reference(inputs)["energy"]
    assert np.median(np.abs(ratio - 1)) < 0.1


def test_the_first_units_can_start_at_many_scales_of_energy(tmp_path):
    settings = separating_config() | {"training": {"energy_gain": 30, "float": {"epochs": 0}}}
    config = Config.model_validate(settings)
    splits = load_splits(config, write_events(tmp_path, single_showers()))
    first = train_float(config, splits, tmp_path / "none").get_layer("dense_2").output_map
    gains, energy = first.kernel.numpy()[0], splits.training.hits[:, :16, 0]
    assert np.abs(gains[[0, -1]]) == pytest.approx([0.3, 30])
    assert first.bias.numpy() / gains == pytest.approx(energy.mean() / energy.std(), rel=0.1)
    del settings["model"]["layers"][1], settings["model"]["outputs"]["fractions"]["inputs"]
    with pytest.raises(ConfigError, match="needs a dense layer"):
        train_float(Config.model_validate(settings), splits, tmp_path / "none")


def test_mirroring_draws_all_eight_symmetries_and_moves_whole_events():
    hits = np.tile(np.float32([1, 7, 2]), (200, 5, 1))
    mirror(hits, (0, 2), np.random.default_rng(0))
    assert (hits == hits[:, :1]).all()
    assert set(map(tuple, hits[:, 0])) == {
        (s * x, 7, t * y) for s in (1, -1) for t in (1, -1) for x, y in ((1, 2), (2, 1))
    }


def test_only_symmetric_events_are_mirrored():
    events = load_splits(load_config("garnet-trigger"), None).validation
    assert allows_mirroring(events, (0, 1), ["energy", "is_pion"])
    assert not allows_mirroring(events, (0, 2), [])
    assert not allows_mirroring(Events(events.hits + 5, events.counts), (0, 1), [])
    side = {"side": events.hits[..., 0].sum(axis=1) > 0}
    assert not allows_mirroring(Events(events.hits, events.counts, side), (0, 1), ["side"])
