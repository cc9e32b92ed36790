"""A run directory is recognized, locked, and replaced only by a finished successor."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from garnet_edge.errors import ConfigError, RunError
from garnet_edge.runs import report as report_step
from garnet_edge.runs.convert import convert, ensure_firmware
from garnet_edge.runs.folder import RunFolder
from garnet_edge.runs.predict import predict
from garnet_edge.runs.search import search
from garnet_edge.runs.train import init, train
from garnet_edge.search import launch
from garnet_edge.training.trainer import Trainer
from tests.compatibility.archive import extract_released_directories
from tests.examples import pooling_config, write_config, write_events

TRAINED_RUN = {"run.json", "config.yaml", "float.keras", "quantized.keras", "test_events.npz"}
HOLD_LOCK = """
import sys, pathlib
from garnet_edge.runs.lock import lock_directory
with lock_directory(pathlib.Path(sys.argv[1])):
    print(flush=True)
    input()
"""


def read_files(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def append_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(text)


@pytest.mark.parametrize(
    "content",
    [
        {"run": 316995, "beam": "pions"},
        {},
        [],
        {"format_version": 1},
        {"format_version": 1, "origin": "beam test", "features": 4, "trials": []},
        {"format_version": 1, "origin": "beam test", "features": 4},
        {"format_version": 1, "origin": "0" * 64, "features": 4, "beam": "pions"},
        {"origin": "0" * 64},
    ],
    ids=lambda content: str(content)[:50],
)
def test_a_directory_with_foreign_metadata_is_refused_untouched(tmp_path, content):
    config, events, directory = write_config(tmp_path), write_events(tmp_path), tmp_path / "mine"
    for name in ("run.json", "search.json", "rtl/top.v", "config.yaml"):
        append_text(directory / name, json.dumps(content))
    before = read_files(directory), directory.stat().st_mtime_ns
    for overwrite in (False, True):
        with pytest.raises(RunError, match="not a run folder"):
            train(config, directory, events, overwrite)
        with pytest.raises(RunError, match="holds no search"):
            search(config, directory, events, overwrite=overwrite)
    with pytest.raises(RunError, match="not a run folder"):
        RunFolder.open(directory)
    assert (read_files(directory), directory.stat().st_mtime_ns) == before


def test_a_refused_command_changes_nothing(run_directory, tmp_path):
    config, events = write_config(tmp_path, pooling_config() | {"budget": {"max_lut": 1}}), write_events(tmp_path)
    before = read_files(tmp_path), sorted(tmp_path.rglob("*"))
    for directory in (run_directory, tmp_path / "new/nested"):
        with pytest.raises(ConfigError, match="budget"):
            train(config, directory, events, overwrite=True)
    assert (read_files(tmp_path), sorted(tmp_path.rglob("*"))) == before


def test_the_old_run_stays_whole_until_its_resumed_successor_is_finished(run_directory, tmp_path, monkeypatch):
    settings = pooling_config() | {"training": {"float": {"epochs": 3}, "quantized": {"epochs": 0}}}
    config, events = write_config(tmp_path, settings), write_events(tmp_path)
    before, epochs, run_epoch = read_files(run_directory), [], Trainer.run_epoch

    def interrupt_once(trainer, epoch):
        epochs.append(epoch)
        if epochs == [1, 2]:
            raise KeyboardInterrupt
        run_epoch(trainer, epoch)

    def fail_report(run):
        assert run.name == "run"
        raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "run_epoch", interrupt_once)
    monkeypatch.setattr(report_step, "report", fail_report)
    for _ in ("in training", "in the report"):
        with pytest.raises(KeyboardInterrupt):
            report_step.run(config, run_directory, events, overwrite=True)
        assert before.items() <= read_files(run_directory).items()
    run = train(config, run_directory, events, overwrite=True)
    assert (epochs, run.config.training.float.epochs) == ([1, 2, 2, 3], 3)
    assert {path.name for path in run_directory.iterdir()} == TRAINED_RUN


def test_an_interruption_at_any_rename_of_the_swap_is_recovered(run_directory, tmp_path, monkeypatch):
    append_text(run_directory / "config.yaml", "# edited\n")
    append_text(run_directory / "checkpoints/mine.txt", "added")
    expected = read_files(init("garnet-tiny", shutil.copytree(run_directory, tmp_path / "whole"), True).path)
    assert expected.keys() == TRAINED_RUN | {"backup-1/config.yaml", "checkpoints/mine.txt"}
    rename = Path.rename
    for failing_index in range(2 * len(TRAINED_RUN)):
        directory, indices = shutil.copytree(run_directory, tmp_path / str(failing_index)), count()

        def fail_once(source, destination, indices=indices, failing_index=failing_index):
            if next(indices) == failing_index:
                raise KeyboardInterrupt
            return rename(source, destination)

        monkeypatch.setattr(Path, "rename", fail_once)
        with pytest.raises(KeyboardInterrupt):
            init("garnet-tiny", directory, overwrite=True)
        assert read_files(RunFolder.open(directory).path) == expected


def test_overwrite_keeps_added_and_edited_files(run_directory):
    convert(RunFolder.open(run_directory))
    staying = ("notes.txt", "hls/firmware/mine.h", "rtl/src/board.v", "rtl/user_constraints.xdc")
    edited = ("hls/project.tcl", "rtl/constraints.xdc", "report.md")
    for name in (*staying, *edited):
        append_text(run_directory / name, "# mine\n")
    before = read_files(run_directory)
    after = read_files(init("garnet-tiny", run_directory, overwrite=True).path)
    expected = {name: before[name] for name in staying} | {f"backup-1/{name}": before[name] for name in edited}
    assert {name: after[name] for name in after.keys() - TRAINED_RUN} == expected


def test_retraining_from_a_runs_own_files_keeps_the_events(run_directory):
    config, events = run_directory / "config.yaml", run_directory / "test_events.npz"
    write_config(run_directory, pooling_config() | {"precision": pooling_config()["precision"] | {"weights": 9}})
    before = read_files(run_directory)
    assert train(config, run_directory, events, overwrite=True).config.precision.weights == 9
    after = read_files(run_directory)
    assert after.keys() == TRAINED_RUN | {"backup-1/test_events.npz"}
    assert after["backup-1/test_events.npz"] == before["test_events.npz"]


def test_overwrite_backs_up_a_released_run_since_it_has_no_digests(tmp_path):
    directory = extract_released_directories(tmp_path) / "run"
    append_text(directory / "rtl/src/board.v", "// mine\n")
    before = read_files(directory)
    after = read_files(init("garnet-tiny", directory, overwrite=True).path)
    assert {name for name in after if not name.startswith("backup-1/")} == TRAINED_RUN | {"rtl/src/board.v"}
    for name in ("config.yaml", "rtl/constraints.xdc", "rtl/src/myproject_core.v", "hls/firmware/kernels.h"):
        assert after[f"backup-1/{name}"] == before[name]


def test_an_edited_report_is_backed_up_before_it_is_written_again(run_directory):
    run = RunFolder.open(run_directory)
    for text in ("first", "second", "third"):
        with run.lock("report.md"):
            append_text(run_directory / "report.md", text)
        if text == "second":
            append_text(run_directory / "report.md", " edited")
    files = read_files(run_directory)
    assert (files["report.md"], files["backup-1/report.md"]) == (b"third", b"firstsecond edited")


def test_writers_are_refused_and_readers_served_while_another_process_holds_the_lock(cli, run_directory, tmp_path):
    config, events = write_config(tmp_path, pooling_config()), write_events(tmp_path)
    command = [sys.executable, "-c", HOLD_LOCK, run_directory]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        before = read_files(run_directory)
        for arguments in (
            *([name, run_directory] for name in ("convert", "verify", "report", "synth", "build", "compare")),
            ["patterns", run_directory, "--out", tmp_path / "patterns"],
            ["predict", run_directory, events, "--engine", "csim", "--out", tmp_path / "out.npz"],
            ["train", config, "--data", events, "--out", run_directory, "--overwrite"],
        ):
            status, text = cli(*arguments)
            assert (status, "is locked" in text) == (2, True), arguments[0]
        assert len(predict(RunFolder.open(run_directory), events, "emulation")["energy"]) == 600
        assert read_files(run_directory) == before
        holder.kill()
    ensure_firmware(RunFolder.open(run_directory))
    assert {path.name for path in run_directory.iterdir()} == TRAINED_RUN | {"hls", "rtl"}


def test_the_lock_is_reentrant_and_excludes_other_threads(run_directory):
    run = RunFolder.open(run_directory)
    with run.lock():
        with RunFolder.open(run_directory / "../run").lock():
            pass
        with ThreadPoolExecutor() as pool, pytest.raises(RunError, match="is locked"):
            pool.submit(convert, run).result()


def test_reading_creates_no_file(run_directory):
    modification_time = run_directory.stat().st_mtime_ns
    predict(RunFolder.open(run_directory), run_directory / "test_events.npz", "quantized")
    assert run_directory.stat().st_mtime_ns == modification_time


def test_a_reader_never_gets_the_files_of_the_next_run(run_directory):
    run = RunFolder.open(run_directory)
    assert run.config.model.capacity == 12
    init("garnet-tiny", run_directory, overwrite=True)
    for read in (lambda: run.load_model("quantized"), run.events, lambda: convert(run)):
        with pytest.raises(RunError, match="was replaced"):
            read()


def test_an_overwritten_search_stays_whole_until_its_successor_is_finished(tmp_path, monkeypatch):
    released = extract_released_directories(tmp_path)
    directory, config = released / "search", released / "small.yaml"
    config.write_text(config.read_text().replace("epochs: 12", "epochs: 11"))
    append_text(directory / "trial-000/notes.txt", "mine")
    before = read_files(directory)
    monkeypatch.setattr(launch, "COMMAND", ("sh", "-c", f"exit {launch.BAD_SURROUNDINGS}"))
    with pytest.raises(RunError, match="could not run"):
        search(config, directory, released / "events.npz", trials=1, overwrite=True)
    assert before.items() <= read_files(directory).items()

    monkeypatch.setattr(launch, "COMMAND", ("false",))
    with RunFolder.open(directory / "trial-000").lock(), ThreadPoolExecutor() as pool:
        refusal = pool.submit(search, config, directory, released / "events.npz", trials=1, overwrite=True).exception()
    assert "is locked" in str(refusal)
    monkeypatch.setattr(launch, "COMMAND", ("sh", "-c", f"exit {launch.BAD_SURROUNDINGS}"))
    record = search(config, directory, released / "events.npz", trials=1, overwrite=True)
    assert [trial.outcome.state for trial in record.trials] == ["failed"]
    assert {name for name in read_files(directory) if not name.startswith("backup-1/")} == {
        *("search.json", "search.md", "front.svg", "trial-000/notes.txt", "trial-000/run.json")
    }
