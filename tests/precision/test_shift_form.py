"""Fine-tuning with base-2 potentials as shifts, after the search has made them tables."""

import math

from garnet_edge.runs.train import train
from garnet_edge.training import phases
from garnet_edge.training.trainer import Trainer
from tests.examples import small_config, write_config, write_events


def test_finished_run_keeps_no_checkpoint_of_the_shift_phase(tmp_path, monkeypatch):
    config, titles, fit = small_config(), [], Trainer.fit
    config.pop("precision", None)
    config["model"]["layers"][0]["potential"] = "exp2"
    config["training"] |= {"float": {"epochs": 1}, "quantized": {"epochs": 1}}

    def record_fit(trainer, title, checkpoint):
        titles.append(title)
        fit(trainer, title, checkpoint)

    monkeypatch.setattr(Trainer, "fit", record_fit)
    monkeypatch.setattr(phases, "MAX_RECOVERABLE_COST", math.inf)
    run = train(write_config(tmp_path, config), tmp_path / "run", write_events(tmp_path))
    assert "Training with shifts" in titles
    assert not (run.path / "checkpoints").exists()
