"""Reports as plain tables, alone or side by side, and those as Markdown and CSV."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from garnet_edge.reports import checks
from garnet_edge.reports.content import Report, physics_rows
from garnet_edge.reports.hardware import ROW_LABELS, hardware_rows, label_of, text_of

RANGE_HEADING = ["Rounding", "Widest type", "Its range", "Values seen", "Saturated"]


class Table(NamedTuple):
    heading: list[str]
    rows: list[list[str]]


def range_rows(report: Report) -> list[list[str]]:
    return [
        [
            name,
            it.widest_type,
            f"{it.low:.4g} to {it.high:.4g}",
            f"{it.lowest:.4g} to {it.highest:.4g}",
            f"{it.saturated:,}",
        ]
        for name, it in report.verification.ranges.items()
    ]


def tables_of(report: Report) -> list[Table]:
    return [
        Table(checks.HEADING, [check.cells for check in report.checks]),
        Table(["Physics", *report.physics], physics_rows(report.physics.values())),
        Table([report.part.name, *map(label_of, report.hardware)], hardware_rows(report.hardware)),
        Table(RANGE_HEADING, range_rows(report)),
    ]


def _cells(report: Report) -> Iterator[tuple[str, str]]:
    yield from (("result", "pass" if report.passed else "FAIL"), ("part", report.part.name), ("events", report.data))
    for name, limit, value, source, result in (check.cells for check in report.checks):
        yield f"check: {name}, by {source}", f"{result}: {value}, at most {limit}"
    yield from ((f"firmware: {label}", text) for label, text in physics_rows([report.physics["firmware"]]))
    for entry in report.hardware:
        yield from ((f"{label_of(entry)}: {label}", text_of(entry, figure)) for figure, label in ROW_LABELS.items())


def comparison(reports: Mapping[str, Report]) -> Table:
    """A column for each run. Each row is one source's figure, so that no two sources are compared."""
    columns = [{label: text for label, text in _cells(report) if text} for report in reports.values()]
    labels = dict.fromkeys(label for column in columns for label in column)
    return Table(["", *reports], [[label, *(column.get(label, "") for column in columns)] for label in labels])


def markdown(tables: Sequence[Table]) -> str:
    def line(cells: Sequence[str]) -> str:
        plain = (re.sub(r"([\\`*_\[\]<>|&~$!@])", r"\\\1", " ".join(cell.split())) for cell in cells)
        return f"| {' | '.join(plain)} |\n"

    return "\n".join(
        "".join([line(heading), "|---" * len(heading) + "|\n", *map(line, rows)]) for heading, rows in tables if rows
    )


def _csv(rows: Sequence[Sequence[object]]) -> str:
    """A spreadsheet would run text that begins like a formula."""
    text = io.StringIO()
    plain = ([f"'{it}" if isinstance(it, str) and re.match(r"\s*[-=+@]", it) else it for it in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(plain)
    return text.getvalue()


def _figures(report: Report) -> Iterator[tuple[object, ...]]:
    for check in report.checks:
        yield "check", check.source, check.name, check.value, check.error, check.limit, check.passed
    for engine, outputs in report.physics.items():
        for output, figures in outputs.items():
            yield from (("physics", engine, f"{output} {name}", it.value, it.error) for name, it in figures.items())
    for entry in report.hardware:
        yield from (("hardware", label_of(entry), name, entry[name]) for name in ROW_LABELS if name in entry)
    for name, found in report.verification.ranges.items():
        yield from (("range", name, figure, value) for figure, value in found)


def figures_csv(reports: Mapping[str, Report]) -> str:
    """A row for each figure, with numbers as numbers."""
    heading = ("run", "section", "source", "figure", "value", "error", "limit", "passed")
    rows = [(name, *row) for name, report in reports.items() for row in _figures(report)]
    return _csv([heading, *((*row, *[None] * (len(heading) - len(row))) for row in rows)])
