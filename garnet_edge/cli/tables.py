"""What the commands print."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from garnet_edge.config import Config
from garnet_edge.data.survey import Survey
from garnet_edge.hls.manifest import Manifest
from garnet_edge.physics.figures import Figures
from garnet_edge.reports import checks, exports
from garnet_edge.reports.content import Report, physics_rows
from garnet_edge.reports.hardware import (
    RESOURCE_LABELS,
    SOURCE_LABELS,
    Entry,
    best,
    hardware_rows,
    label_of,
    list_warnings,
    shortfalls,
    text_of,
    with_shares,
)
from garnet_edge.rtl.tools import advice, look_for
from garnet_edge.runs.folder import REPORT_HTML, RunFolder
from garnet_edge.search.record import Record
from garnet_edge.vendor.findings import Findings
from garnet_edge.verify.results import Proof, RtlProof, Verification

# Names and paths are users' text, never markup.
console = Console(markup=False, highlight=False, emoji=False)

TRIALS_SIDE_BY_SIDE = 3

Rows = Iterable[Sequence[str]]


def _print_sections(*sections: tuple[Sequence[str], Rows]) -> None:
    table = Table(box=box.ROUNDED, show_header=False)
    for number in range(max(len(heading) for heading, _ in sections)):
        table.add_column(justify="right" if number else "left", overflow="fold")
    for heading, rows in sections:
        if filled := list(rows):
            table.add_row(*heading, style="bold")
            for row in filled:
                table.add_row(*row)
            table.add_section()
    console.print(table)


def _print_lines(*lines: str | None, style: str = "") -> None:
    for line in filter(None, lines):
        console.print(line, style=style, soft_wrap=True)


def _physics(physics: dict[str, Figures]) -> tuple[Sequence[str], Rows]:
    return ["Physics", *physics], physics_rows(physics.values())


def _proof(proof: Proof, rtl: RtlProof | None) -> tuple[Sequence[str], Rows]:
    engines: list[Proof | RtlProof] = [proof, rtl] if rtl else [proof]
    output_count = proof.saturated_output_events
    return ["Against Keras", "C++", "Verilog"][: 1 + len(engines)], [
        ["events checked", *(f"{engine.events:,}" for engine in engines)],
        ["corner cases checked", *[f"{len(proof.corner_cases)}"] * len(engines)],
        ["bits differing", *(f"{engine.bits_differing:,}" for engine in engines)],
        ["inputs saturated", f"{sum(proof.saturated_inputs):,}"],
        ["events with a saturated output", "" if output_count is None else f"{output_count:,}"],
    ]


def _print_hardware(entries: list[Entry], part: str, problems: Iterable[str], messages: Iterable[str] = ()) -> None:
    _print_sections(([part, *map(label_of, entries)], hardware_rows(entries)))
    _print_lines(*messages, style="yellow")
    _print_lines(*problems, style="red")


def _print_checks(results: Iterable[checks.Check]) -> None:
    _print_sections((checks.HEADING, [check.cells for check in results]))


def print_findings(findings: Findings) -> None:
    part = next((entry["part"] for entry in findings.hardware if "part" in entry), "")
    _print_hardware(findings.hardware, part, findings.problems, findings.messages)
    _print_lines(f"Tools: {', '.join(dict.fromkeys(entry['tool'] for entry in findings.hardware))}")


def _print_if_unsimulated(rtl: RtlProof | None) -> None:
    if rtl is None:
        remedy = "`garnet-edge verify --rtl` does that." if look_for("verilator") else advice("verilator")
        _print_lines(f"The Verilog was not simulated. {remedy}")


def print_table(table: exports.Table) -> None:
    _print_sections(table)


def print_physics(physics: dict[str, Figures]) -> None:
    _print_sections(_physics(physics))


def print_survey(survey: Survey, written: bool, config: Path) -> None:
    rows = [
        [
            name,
            f"{it.width} a hit" if it.per_hit else "1 an event",
            *(f"{value:.6g}" for value in (it.lowest, it.highest)),
            f"{it.not_finite:,}",
        ]
        for name, it in survey.columns.items()
    ]
    _print_sections((["Column", "values", "lowest", "highest", "not finite"], rows))
    counts = survey.counts
    _print_lines(
        f"{len(counts):,} events, of {counts.min():,} to {counts.max():,} hits and {counts.mean():.1f} on average.",
        f"Wrote {config}. Check it, then give it to `garnet-edge run`."
        if written
        else f"{config} exists, so no config was written. Choose another --out, or give --overwrite.",
    )


def print_training(run: RunFolder, physics: dict[str, Figures]) -> None:
    print_physics(physics)
    _print_lines(f"Models: {run.model_file('float')}, {run.model_file('quantized')}")


def print_estimate(entry: Entry, config: Config, trained: bool = True) -> bool:
    """Returns whether it fits."""
    entries = with_shares([entry], config.hardware)
    problems = list(shortfalls(entries, config.budget))
    _print_hardware(entries, config.hardware.full_part, problems, list_warnings(entries))
    if not trained:
        _print_lines("This is for random weights, at the widths that training usually reaches.")
    return not problems


def print_search(record: Record, out: Path) -> None:
    from garnet_edge.runs.search import PLOT, TABLES
    from garnet_edge.search.summary import table_of

    front = record.front()
    for start in range(0, len(front), TRIALS_SIDE_BY_SIDE):
        heading, rows = table_of(front[start : start + TRIALS_SIDE_BY_SIDE])
        heading, *rows = map(list, zip(heading, *rows, strict=True))
        _print_sections((heading, rows))
    states = Counter(trial.outcome.state for trial in record.trials if trial.outcome)
    _print_lines(
        f"Trials: {', '.join(f'{count} {state}' for state, count in states.items())}. On the front: {len(front)}.",
        f"All trials: {out / TABLES}",
        f"The front:  {out / PLOT}",
    )


def print_conversion(run: RunFolder, manifest: Manifest) -> None:
    print_estimate(manifest.estimate, run.config)
    _print_lines(f"Firmware: {run.hls}", f"Verilog:  {run.rtl}")


def print_verification(verification: Verification, outdated: bool) -> None:
    proof = verification.proof
    deviations = [
        (
            [f"{kind}, against float", "float RMS", "RMS deviation", "largest"],
            [[name, f"{it.float_rms:.3g}", f"{it.rms:.3g}", f"{it.largest:.3g}"] for name, it in measured.items()],
        )
        for kind, measured in (("Layers", proof.layer_deviations), ("Outputs", proof.output_deviations))
    ]
    _print_sections(*deviations, _physics(verification.physics), _proof(proof, verification.rtl))
    _print_checks(checks.list_verification_checks(verification))
    _print_lines(*verification.differences, *verification.over_budget, style="red")
    _print_if_unsimulated(verification.rtl)
    if (rtl := verification.rtl) and rtl.latency_cycles:
        _print_lines(
            f"In RTL simulation the latency is {rtl.latency_cycles} cycles, and the interval {rtl.interval_cycles}."
        )
    if outdated:
        _print_lines("The model or the hardware settings have changed since the last `garnet-edge convert`.")
    if not verification.differences:
        _print_lines("Bit-exact.", style="green")


def print_report(run: RunFolder, report: Report) -> None:
    _print_sections(_physics(report.physics), _proof(report.verification, report.rtl_verification))
    _print_hardware(report.hardware, report.part.name, report.shortfalls, [*report.warnings, *report.vendor_messages])
    _print_checks(report.checks)
    _print_lines(*report.differences, *report.over_budget, style="red")
    _print_if_unsimulated(report.rtl_verification)
    failed = [check.name for check in report.checks if not check.passed]
    _print_lines(f"Failed: {', '.join(failed)}." if failed else "Passed.", style="red" if failed else "green")
    _print_lines(f"Report:   {run.path / REPORT_HTML}", f"Firmware: {run.hls}", f"Verilog:  {run.rtl}")
    _print_lines(*(f"Bitstream: {run.rtl / it['bitstream']}" for it in report.hardware if it.get("bitstream")))


def print_stages(report: Report) -> None:
    entry = best(report.hardware, "stages")
    figures = (*RESOURCE_LABELS, "logic_ns")
    rows = [[stage["name"], *(text_of(stage, figure) for figure in figures)] for stage in entry["stages"]]
    if "flat" in entry:
        rows.append(["all in one flat run", *(text_of(entry["flat"], figure) for figure in figures)])
    _print_sections(([SOURCE_LABELS[entry["source"]], *RESOURCE_LABELS.values(), "logic"], rows))
