"""The report's plots, as SVG text."""

import io
from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from garnet_edge.physics.classification import Ranking
from garnet_edge.physics.study import Panel

# The firmware's curve lies on the quantized model's, so one is wide and the other dashed.
STYLES: dict[str, dict[str, Any]] = {
    "float": {"color": "#4b5563", "linewidth": 1.5},
    "quantized": {"color": "#f2b35e", "linewidth": 4},
    "firmware": {"color": "#9b1c31", "linewidth": 1.5, "linestyle": "--"},
}
# In a panel the colour tells the cut or the particle.
PANEL_STYLES: dict[str, dict[str, Any]] = {
    "float": {"linewidth": 1, "alpha": 0.7},
    "firmware": {"linestyle": "none", "marker": "o", "markersize": 3.5},
}
COLOURS = ("#9b1c31", "#1d6fa5", "#2e7d32", "#c77700", "#6a3d9a", "#00838f", "#5d4037", "#c2185b")


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(5, 3.6), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.25)
    return axes


def _svg(axes: Axes, handles: list[Line2D] | None = None) -> str:
    axes.legend(handles=handles, frameon=False, fontsize="small")
    return svg_of(axes.figure.figure)


def svg_of(figure: Figure) -> str:
    text = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": "garnet-edge"}):
        figure.savefig(text, format="svg", dpi=150, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return text.getvalue()


def roc(name: str, predicted: Mapping[str, np.ndarray], truth: np.ndarray, signal: int) -> str:
    axes = _axes(f"efficiency for {name} = {signal}", f"rejection of {name} = {1 - signal}")
    for engine, values in predicted.items():
        background, kept = Ranking(values, truth, signal).roc(np.ones(len(truth)))
        axes.plot(kept[background > 0], 1 / background[background > 0], label=engine, **STYLES[engine])
    axes.set(yscale="log", xlim=(0, 1.01))
    return _svg(axes)


def response_histogram(responses: Mapping[str, np.ndarray], counted: str) -> str:
    axes = _axes("predicted / true (outliers in the end bins)", counted)
    edges = np.linspace(0, 2, 41)
    for engine, values in responses.items():
        counts, _ = np.histogram(np.clip(values[np.isfinite(values)], 0, 2), edges)
        axes.stairs(counts, edges, label=engine, **STYLES[engine])
    return _svg(axes)


def curves(panel: Panel) -> str:
    axes = _axes(f"true {panel.against}", panel.quantity)
    handles = [Line2D([], [], color="#4b5563", label=engine, **style) for engine, style in PANEL_STYLES.items()]
    for colour, (label, engines) in zip(COLOURS, panel.curves.items(), strict=False):
        handles.append(Line2D([], [], color=colour, linewidth=5, label=label))
        for engine, style in PANEL_STYLES.items():
            curve = engines[engine]
            values, errors = np.array([(point.value, point.error) for point in curve.y], float).T
            # An efficiency's error bar ends at 0 and at 1.
            bounds = (0, 1) if panel.quantity == "efficiency" else (-np.inf, np.inf)
            low, high = np.clip([values - errors, values + errors], *bounds)
            if engine == "float":
                axes.fill_between(curve.x, low, high, color=colour, alpha=0.13, linewidth=0)
            error_bars = None if engine == "float" else np.abs([values - low, high - values])
            axes.errorbar(curve.x, values, error_bars, color=colour, **style)
    return _svg(axes, handles)
