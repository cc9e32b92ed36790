"""A write that fails part of the way leaves what was there, and a rerun goes on."""

import resource
from contextlib import contextmanager

import pytest

from garnet_edge.runs.convert import convert
from garnet_edge.runs.folder import RunFolder
from garnet_edge.runs.patterns import write_patterns
from garnet_edge.runs.predict import predict
from garnet_edge.runs.report import report
from garnet_edge.runs.train import train
from garnet_edge.runs.verify import verify
from tests.examples import small_config, write_config, write_events


@contextmanager
def room_for(size):
    """Files may not grow past it. The test's own captured output must stay below it."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


COMMANDS = {
    "convert": lambda run, _: convert(run),
    "verify": lambda run, events: verify(run, events, rtl=False),
    "report": lambda run, _: report(run),
    "predict": lambda run, events: predict(run, events, "csim", run.path / "mine.npz"),
    "patterns": lambda run, events: write_patterns(run, events, run.path / "patterns"),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_on_a_run(run_copy, tmp_path, command):
    run, events = RunFolder.open(run_copy), write_events(tmp_path)
    if command == "convert":
        write_config(run_copy, small_config() | {"hardware": {"lanes": 3}})
    before = snapshot(run_copy)
    with room_for(9000):
        COMMANDS[command](run, events)
    assert snapshot(run_copy) == before
    COMMANDS[command](run, events)
    assert snapshot(run_copy) != before


def test_training(tmp_path):
    config = small_config() | {"training": {"float": {"epochs": 1}, "quantized": {"epochs": 0}}}
    config["model"]["layers"] = [{"type": "pool"}]
    arguments = write_config(tmp_path, config), tmp_path / "run", write_events(tmp_path)
    for size in (5000, 20_000):
        with room_for(size):
            train(*arguments)
    assert train(*arguments).load_model("quantized")
