import shutil
import subprocess
import sys

import numpy as np
import pytest

from garnet_edge.errors import RunError
from garnet_edge.runs.folder import RunFolder
from garnet_edge.runs.search import search
from garnet_edge.runs.verify import verify
from garnet_edge.search import launch
from garnet_edge.search.record import Record
from tests.cluster import cluster_in, wait_for
from tests.examples import small_config, write_config, write_events


def search_config():
    config = small_config() | {"budget": {"max_lut": 3000}, "precision": {"learned": False}}
    config["model"]["layers"] = [{"type": "dense", "units": 2, "activation": "relu"}, {"type": "pool"}]
    config["training"] = {"float": {"epochs": 3, "learning_rate": 0.05}, "quantized": {"epochs": 0}}
    return config | {"search": {"width": [1, 2, 32], "at_once": 2}}


def test_a_killed_search_goes_on_and_a_cluster_that_loses_a_worker_finds_the_same(tmp_path):
    config, events, out = write_config(tmp_path, search_config()), write_events(tmp_path), tmp_path / "local"
    command = [sys.executable, "-m", "garnet_edge", "search", config, "--data", events, "--out", out, "--jobs", "1"]
    with subprocess.Popen(command) as process:
        wait_for(lambda: (out / "front.svg").exists())
        process.kill()
    first_model = (out / "trial-000/quantized.keras").stat()
    assert [bool(it.outcome) for it in Record.model_validate_json((out / "search.json").read_bytes()).trials][:2] == [
        True,
        False,
    ]

    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "2 fits, 1 dropped" in result.stdout) == (0, True), result.stderr
    assert (out / "trial-000/quantized.keras").stat().st_mtime_ns == first_model.st_mtime_ns
    record = search(config, out, events)
    by_width = {trial.design["width"]: trial for trial in record.trials}
    assert "times max_lut" in by_width[32].outcome.reason
    assert not (out / by_width[32].folder).exists()
    assert by_width[1] in record.front()
    assert all(trial.folder in (out / "search.md").read_text() for trial in record.trials)

    with cluster_in(tmp_path / "cluster") as cluster:
        remote = cluster.losing_a_worker(lambda: search(config, tmp_path / "remote", events, scheduler=cluster.address))
    assert remote == record
    ours, theirs = (RunFolder.open(tmp_path / name / by_width[2].folder) for name in ("local", "remote"))
    weights = (run.load_model("quantized").get_weights() for run in (ours, theirs))
    assert all(np.array_equal(a, b) for a, b in zip(*weights, strict=True))
    assert verify(theirs, rtl=False).passed

    write_config(tmp_path, search_config() | {"search": {"width": 32}})
    shutil.copy(config, out / "trial-000/notes.txt")
    with pytest.raises(RunError, match="another config or data"):
        search(config, out, events)
    with pytest.raises(RunError, match="holds no search"):
        search(config, tmp_path, events, overwrite=True)
    assert search(config, out, events, overwrite=True).front() == []
    assert {path.name for path in out.glob("trial-*/*")} == {"notes.txt", "run.json"}


def test_a_design_that_crashes_is_passed_over_and_a_missing_file_stops_the_search(tmp_path, monkeypatch):
    with pytest.raises(RunError, match=r"could not run: .*gone\.npz"):
        launch.launch("", search_config(), [tmp_path / "gone.npz"], None)
    monkeypatch.setattr(launch, "COMMAND", ("sh", "-c", "echo Out of memory; kill -9 $$"))
    record = search(write_config(tmp_path, search_config()), tmp_path / "out", write_events(tmp_path))
    assert [trial.outcome.reason for trial in record.trials] == ["it crashed with status -9. Out of memory"] * 3
