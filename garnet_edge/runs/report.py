"""Writing a run's report."""

import json
from collections.abc import Sequence
from pathlib import Path

from garnet_edge.atomic import write_text, write_texts
from garnet_edge.data.files import Files
from garnet_edge.data.splits import load_splits, tasks_of
from garnet_edge.errors import RunError
from garnet_edge.hls.compiler import find_compiler
from garnet_edge.hls.simulator import Simulator
from garnet_edge.physics.robustness import robustness
from garnet_edge.physics.study import study
from garnet_edge.progress import progress
from garnet_edge.reports.content import Report
from garnet_edge.reports.exports import Table, comparison, figures_csv, markdown, tables_of
from garnet_edge.runs.build import vendor_findings
from garnet_edge.runs.folder import REPORT_CSV, REPORT_HTML, REPORT_JSON, REPORT_MARKDOWN, REPORTS, RunFolder, locks_run
from garnet_edge.runs.outputs import require_replaceable
from garnet_edge.runs.synth import current_measurements, synthesize
from garnet_edge.runs.train import create_trained_run, require_trainable
from garnet_edge.runs.verify import SHOWN, SPACES, TRUTH, current_verification, stored_predictions
from garnet_edge.vendor.findings import Findings, read_findings, vendor_files


@locks_run()
def report(run: RunFolder) -> Report:
    """Converts and verifies first, if that is still to do."""
    verification = current_verification(run)
    tasks, trigger = tasks_of(run.config), run.config.trigger
    simulator = Simulator(run.hls)
    degraded = robustness(tasks, trigger, simulator.predict, run.events(), run.config.model.energy_column)
    with progress("Reporting"):
        from garnet_edge.reports.display import event_display
        from garnet_edge.reports.page import render_page

        predictions = stored_predictions(run)
        truth, shown, spaces = (predictions.pop(part, {}) for part in (TRUTH, SHOWN, SPACES))
        energy_column = run.config.model.energy_column if "fractions" in tasks.values() else trigger.noise_column
        display = event_display(tasks, energy_column, shown, spaces, predictions["firmware"], truth)
        findings = study(tasks, trigger, {engine: predictions[engine] for engine in ("float", "firmware")}, truth)
        measured, vendor = current_measurements(run), vendor_findings(run)
        content = Report.of(simulator.manifest, verification, measured, vendor, run.config, findings, degraded)
        title = run.name
        texts = {
            REPORT_JSON: content.model_dump_json(indent=2) + "\n",
            REPORT_MARKDOWN: markdown(tables_of(content)),
            REPORT_CSV: figures_csv({title: content}),
            REPORT_HTML: render_page(title, content, tasks, predictions, truth, display),
        }
        with run.lock(*REPORTS):
            write_texts({run.path / name: text for name, text in texts.items()})
    return content


def _is_comparison(path: Path) -> bool:
    """Whether `path` holds only a table that `compare` wrote."""
    lines = path.read_text(encoding="utf-8", errors="replace").splitlines()
    if path.suffix.lower() == ".csv":
        return lines[:1] == figures_csv({}).splitlines()
    is_table = len(lines) > 2 and all(line.startswith("|") for line in lines)
    return is_table and lines[0].startswith("|  | ") and lines[2].startswith("| result | ")


def compare(folders: Sequence[Path], out: Path | None = None, overwrite: bool = False) -> Table:
    """Brings each run's report up to date. `out` is a Markdown or a CSV file."""
    if out and out.suffix.lower() not in (".md", ".csv"):
        raise RunError(f"{out} must end in .md or .csv.")
    runs = [RunFolder.open(folder) for folder in folders]
    if out:
        require_replaceable(out, overwrite, is_own_output=_is_comparison)
    reports = {str(each.path): report(each) for each in runs}
    table = comparison(reports)
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_text(out, markdown([table]) if out.suffix.lower() == ".md" else figures_csv(reports))
    return table


def _is_findings_file(path: Path) -> bool:
    """Whether `path` is a `report.json` that `report_from` wrote."""
    try:
        content = json.loads(path.read_bytes())
        findings = Findings.model_validate(content)
    except ValueError:
        return False
    return {"hardware", "problems", "messages"} <= content.keys() <= findings.model_dump().keys()


def report_from(project: Path, out: Path | None = None, overwrite: bool = False) -> Findings:
    """The vendor reports in any project, such as hls4ml's. Only `out` is written to."""
    findings = read_findings(vendor_files(project))
    if not findings.hardware:
        raise RunError(f"{project} is no folder with a report of Vitis HLS, Vivado HLS or Vivado in it.")
    if out is not None:
        require_replaceable(out / REPORT_JSON, overwrite, is_own_output=_is_findings_file)
        out.mkdir(parents=True, exist_ok=True)
        write_text(out / REPORT_JSON, findings.model_dump_json(indent=2) + "\n")
    return findings


@locks_run()
def synth(run: RunFolder, flat: bool = False) -> Report:
    """Measures the Verilog with open tools, and writes the report with their figures."""
    find_compiler()
    synthesize(run, flat)
    return report(run)


def run(source: str | Path, out: Path, data: Files | None = None, overwrite: bool = False) -> tuple[RunFolder, Report]:
    """The whole job, from training to the report."""
    find_compiler()  # Now, not after the training.
    splits = load_splits(require_trainable(source), data)
    with create_trained_run(source, splits, out, overwrite, REPORT_HTML) as trained_run:
        content = report(trained_run)
    return RunFolder.open(out), content
