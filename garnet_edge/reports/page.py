"""The report as one HTML file that needs nothing else."""

import base64
from collections.abc import Iterator, Mapping

import jinja2
import numpy as np

from garnet_edge.data.events import PER_HIT
from garnet_edge.physics.figures import Outputs, judged, response, separation
from garnet_edge.reports import checks, exports, hardware, plots
from garnet_edge.reports.content import Report, physics_rows
from garnet_edge.reports.display import Display


def _overview(
    tasks: Mapping[str, str], signal: int, predictions: Mapping[str, Outputs], truth: Outputs
) -> Iterator[tuple[str, str]]:
    for name in (name for name in tasks if name in truth):
        if tasks[name] == "fractions":
            responses = {engine: separation(name, outputs, truth).responses for engine, outputs in predictions.items()}
            yield f"Response of {name}", plots.response_histogram(responses, "showers")
            continue
        predicted = {engine: judged(name, outputs, truth)[0] for engine, outputs in predictions.items()}
        task, true = tasks[name].removesuffix(PER_HIT), judged(name, truth, truth)[1]
        if task == "regression":
            responses = {engine: response(values, true) for engine, values in predicted.items()}
            yield (
                f"Response of {name}",
                plots.response_histogram(responses, "events" if task == tasks[name] else "hits"),
            )
        elif task == "classification" and len(np.unique(true)) == 2:
            yield f"ROC curve of {name}", plots.roc(name, predicted, true, signal)


def render_page(
    title: str,
    report: Report,
    tasks: Mapping[str, str],
    predictions: Mapping[str, Outputs],
    truth: Outputs,
    display: Display,
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("garnet_edge.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"thousands": "{:,}".format, "base64": lambda svg: base64.b64encode(svg.encode()).decode()}
    return environment.get_template("report.html.jinja").render(
        title=title,
        report=report,
        display=display,
        checks=checks,
        exports=exports,
        hardware=hardware,
        physics_rows=physics_rows,
        overview=list(_overview(tasks, report.signal, predictions, truth)),
        turn_on=[(panel.title, plots.curves(panel)) for panel in report.trigger.turn_on],
        resolution=[(panel.title, plots.curves(panel)) for panel in report.trigger.resolution],
    )
