"""A file named with `--out` never replaces a run's file or an input, and replaces another file only if asked."""

import pytest

from garnet_edge.errors import RunError
from garnet_edge.runs import report as report_step
from garnet_edge.runs import simulate as simulate_step
from garnet_edge.runs.outputs import require_replaceable
from garnet_edge.vendor.findings import Findings
from tests.compatibility.archive import extract_released_directories
from tests.examples import write_events


def test_files_of_runs_and_searches_are_never_replaceable(tmp_path):
    extract_released_directories(tmp_path)
    (tmp_path / "link").symlink_to("run")
    (tmp_path / "model.npz").symlink_to("run/float.keras")
    for name in (
        *("run/report.md", "run/synthesis.json", "run/rtl/INTERFACE.md", "run/hls/../config.yaml", "link/run.json"),
        *("model.npz", "search/search.md", "search/trial-000/test_events.npz", "search/trial-001"),
    ):
        with pytest.raises(RunError, match="belongs to"):
            require_replaceable(tmp_path / name, overwrite=True)
    for name in ("run/comparison.md", "run/hls/report.json", "search/best.csv", "report.md"):
        require_replaceable(tmp_path / name, overwrite=False)


def test_inspect_and_simulate_keep_a_runs_files_and_their_inputs(cli, run_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(simulate_step, "simulate", lambda *_: pytest.fail("The simulation must not start."))
    settings = tmp_path / "settings.yaml"
    settings.write_text("width: 36")
    for arguments, message in (
        (["inspect", write_events(tmp_path), "--out", run_directory / "config.yaml"], "belongs to"),
        (["simulate", "clusters", "--out", run_directory / "test_events.npz"], "belongs to"),
        (["simulate", "clusters", "--settings", settings, "--out", settings], "is an input"),
    ):
        before = arguments[-1].read_bytes()
        status, text = cli(*arguments, "--overwrite")
        assert (status, message in text, arguments[-1].read_bytes()) == (2, True, before)


@pytest.mark.parametrize("name", ["table.md", "table.csv", "report.json"])
def test_only_the_commands_own_output_is_replaced_unasked(tmp_path, monkeypatch, name):
    directory, path = extract_released_directories(tmp_path) / "run", tmp_path / name
    content = report_step.Report.model_validate_json((directory / "report.json").read_bytes())
    monkeypatch.setattr(report_step, "report", lambda _: content)
    monkeypatch.setattr(report_step, "read_findings", lambda _: Findings(hardware=[{"lut": 1}]))

    def write_output(overwrite):
        if name == "report.json":
            return report_step.report_from(directory, tmp_path, overwrite)
        return report_step.compare([directory], path, overwrite)

    path.write_text('{"mine": 1}')
    with pytest.raises(RunError, match="--overwrite"):
        write_output(overwrite=False)
    assert path.read_text() == '{"mine": 1}'
    write_output(overwrite=True)
    inode = path.stat().st_ino
    write_output(overwrite=False)
    assert path.stat().st_ino != inode
