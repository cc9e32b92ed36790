import os
import shutil
import sys
import tempfile

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras
import pytest
from hypothesis import HealthCheck, settings

from garnet_edge.cli import main
from garnet_edge.machine import collect_garbage_seldom
from garnet_edge.runs.report import run
from garnet_edge.runs.train import train
from tests.examples import pooling_config, write_config, write_events

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
collect_garbage_seldom()

# All of the tests' processes share one cache, which is not the user's.
CACHE = tempfile.TemporaryDirectory()
os.environ.setdefault("GARNET_EDGE_CACHE", CACHE.name)


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    """A small run, from training to report. Tests that change it work on `run_copy`."""
    folder = tmp_path_factory.mktemp("finished")
    return run(write_config(folder), folder / "run", write_events(folder))[0]


@pytest.fixture(scope="session")
def smallest_run(tmp_path_factory):
    """Trained and no more, for tests of tools whose time grows with the design."""
    folder = tmp_path_factory.mktemp("smallest")
    return train(write_config(folder, pooling_config()), folder / "run", write_events(folder))


@pytest.fixture
def run_copy(finished_run, tmp_path):
    return shutil.copytree(finished_run.path, tmp_path / "moved 'run' \"here\"")


@pytest.fixture
def cli(monkeypatch, capsys):
    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["garnet-edge", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            main()
        return exit_.value.code, "".join(capsys.readouterr())

    return call
