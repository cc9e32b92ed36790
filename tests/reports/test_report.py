import csv
import json
import os
import re
import shutil
import subprocess

import pytest

from garnet_edge.reports.content import Report
from garnet_edge.reports.display import Display
from garnet_edge.reports.exports import figures_csv, markdown, tables_of
from garnet_edge.reports.page import render_page
from garnet_edge.runs.folder import RunFolder
from garnet_edge.runs.report import compare, report
from garnet_edge.runs.verify import verify
from tests.examples import event_arrays, small_config, write_config, write_events


def test_json_has_the_estimate_for_each_stage(finished_run):
    content = json.loads((finished_run.path / "report.json").read_text())
    estimate, simulated = content["hardware"]
    assert (estimate["source"], estimate["clock_ns"], estimate["interval_cycles"]) == ("estimate", 4, 6)
    assert (simulated["source"], simulated["interval_cycles"]) == ("rtl-simulation", 6)
    assert estimate["latency_cycles"] == simulated["latency_cycles"]
    assert (
        estimate["latency_cycles"] == estimate["stages"][-2]["start_cycle"] + estimate["stages"][-2]["latency_cycles"]
    )
    for resource in ("lut", "ff", "dsp", "bram36"):
        assert estimate[resource] == sum(stage[resource] for stage in estimate["stages"])
    assert estimate["percent_of_part"]["lut"] == pytest.approx(estimate["lut"] / 532)
    assert content["physics"]["firmware"] == content["physics"]["quantized"] != content["physics"]["float"]


def test_the_page_is_self_contained_and_names_stay_text(run_copy):
    folder = run_copy.rename(run_copy.with_name("<script>alert(1)"))
    report(RunFolder.open(folder))
    page = (folder / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert re.findall(r'(?:src|href)="([^,"]*)', page) == ["data:image/svg+xml;base64"] * 9
    assert str(folder.parent) not in page + (folder / "report.json").read_text()


def measurements(node):
    if isinstance(node, dict) and "value" in node:
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from measurements(child)


def test_every_physics_figure_has_an_error(finished_run):
    content = json.loads((finished_run.path / "report.json").read_text())
    assert content["showers"] == 30
    for section in (content["physics"], content["robustness"], *content["trigger"].values()):
        found = list(measurements(section))
        assert len(found) >= 5
        assert all(figure["error"] is not None for figure in found)
    kinds = [condition["kind"] for condition in content["robustness"]["conditions"]]
    assert kinds == ["as given", *["noise"] * 3, *["dead cells"] * 3]
    assert content["robustness"]["conditions"][0]["figures"] == content["physics"]["firmware"]


@pytest.mark.parametrize("rows", [slice(1), slice(0, 600, 100)], ids=["one event", "a few"])
@pytest.mark.parametrize("dropped", ["energy", "is_pion", "shower"])
def test_reports_on_what_little_was_verified(run_copy, tmp_path, rows, dropped):
    run = RunFolder.open(run_copy)
    verify(run, write_events(tmp_path, {name: x[rows] for name, x in event_arrays().items() if name != dropped}))
    content = report(run)
    assert content.data == "events.npz"
    assert set(content.physics["firmware"]) == {"energy", "is_pion"} - {dropped}


HOSTILE = "=1+1|</td></table><script>document.title='taken'</script><img src=x onerror=document.title='taken'>"


@pytest.fixture
def hostile_report(finished_run):
    text = (finished_run.path / "report.json").read_text()
    for name in ("first", "energy", "events.npz"):
        text = re.sub(f'"({name}[":])', rf'"{HOSTILE}\1', text)
    return Report.model_validate_json(text)


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_in_a_browser_the_plots_load_and_hostile_names_stay_text(hostile_report, tmp_path):
    probe = """<script>addEventListener("load", () => { document.body.dataset.found = [
        document.title, document.scripts.length, [...document.images].every(it => it.naturalWidth > 0),
        document.images.length, document.body.innerText.includes("<script>document.title")] })</script>"""
    page = render_page("run", hostile_report, {}, {}, {}, Display(0, [], []))
    (tmp_path / "page.html").write_text(page.replace("</body>", f"{probe}</body>"))
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = ["--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet), f"--user-data-dir={tmp_path}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    command = ["chromium", *flags, "--dump-dom", (tmp_path / "page.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert re.search('data-found="(.*?)"', shown)[1] == "run: garnet-edge report,1,true,4,true"


def test_in_markdown_and_csv_hostile_names_stay_text(hostile_report):
    for table in markdown(tables_of(hostile_report)).split("\n\n"):
        assert not re.search(r"(?<!\\)<", table)
        assert len({len(re.findall(r"(?<!\\)\|", line)) for line in table.splitlines()}) == 1
    rows = list(csv.DictReader(figures_csv({"@run": hostile_report}).splitlines()))
    assert not any(cell.startswith(("=", "@")) for row in rows for cell in row.values())
    lut = next(row for row in rows if (row["source"], row["figure"]) == ("Estimate", "lut"))
    assert int(lut["value"]) == hostile_report.hardware[0]["lut"]


def test_a_passed_limit_fails_the_report_and_runs_compare(finished_run, run_copy, tmp_path):
    write_config(run_copy, small_config() | {"budget": {"max_lut": 100, "max_interval_ns": 24, "auc_loss": 0.5}})
    content = report(RunFolder.open(run_copy))
    results = {check.name: check.passed for check in content.checks}
    assert (content.passed, [name for name, passed in results.items() if not passed]) == (False, ["max_lut"])
    assert {"max_interval_ns", "auc_loss of is_pion", "bits differing"} <= results.keys()
    other = shutil.copytree(finished_run.path, tmp_path / "other")
    rows = {label: cells for label, *cells in compare([other, run_copy], tmp_path / "both.md").rows}
    assert (rows["result"], rows["RTL simulation: interval"]) == (["pass", "FAIL"], ["6 cycles, 24 ns"] * 2)
    assert "| result | pass | FAIL |" in (tmp_path / "both.md").read_text()
