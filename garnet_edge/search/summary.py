"""A search's results as a table and a plot."""

from matplotlib.figure import Figure

from garnet_edge.reports.content import physics_rows
from garnet_edge.reports.exports import Table
from garnet_edge.reports.plots import COLOURS, svg_of
from garnet_edge.search.record import Record, Trial

ESTIMATED = {"latency_cycles": "latency, cycles", "interval_cycles": "interval, cycles", "lut": "LUT", "dsp": "DSP"}


def _cells(trial: Trial) -> dict[str, str]:
    cells = {name: "auto" if value is None else f"{value}" for name, value in trial.design.items()}
    if outcome := trial.outcome:
        cells["result"] = outcome.state + f": {outcome.reason}" * bool(outcome.reason)
        cells["validation loss"] = "" if outcome.validation_loss is None else f"{outcome.validation_loss:.5f}"
        cells |= {
            f"estimate: {label}": f"{outcome.estimate[name]:,}" for name, label in ESTIMATED.items() if outcome.estimate
        }
        cells |= {f"test: {label}": text for label, text in physics_rows([outcome.physics])}
    return cells


def table_of(trials: list[Trial]) -> Table:
    """A row for each trial."""
    rows = [_cells(trial) for trial in trials]
    labels = list(dict.fromkeys(label for row in sorted(rows, key=len, reverse=True) for label in row))
    return Table(
        ["", *labels],
        [[trial.folder, *(row.get(label, "") for label in labels)] for trial, row in zip(trials, rows, strict=True)],
    )


def front_plot(record: Record, area_unit: str) -> str:
    figure, front = Figure(figsize=(10, 4), layout="constrained"), record.front()
    kinds = {
        "on the front": {"color": COLOURS[0], "marker": "o"},
        "fits": {"color": "#9ca3af", "marker": "o"},
        "over budget": {"color": "#9ca3af", "marker": "x"},
    }
    for axes, column, label in zip(figure.subplots(1, 2, sharey=True), (1, 2), ("latency, ns", area_unit), strict=True):
        for trial in record.trials:
            if trial.outcome and (point := trial.outcome.objectives):
                axes.scatter(
                    point[column], point[0], **kinds["on the front" if trial in front else trial.outcome.state]
                )
                axes.annotate(trial.number, (point[column], point[0]), (4, 4), textcoords="offset points", size="small")
        axes.set(xlabel=f"{label} (estimate)", ylabel="validation loss" if column == 1 else "")
        axes.grid(alpha=0.25)
    for name, style in kinds.items():
        axes.scatter([], [], label=name, **style)
    axes.legend(frameon=False, fontsize="small")
    return svg_of(figure)
