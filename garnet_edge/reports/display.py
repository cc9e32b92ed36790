"""The event display: truth beside prediction, and the spaces that the graph layers have learned."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from garnet_edge.data.events import PER_HIT, is_per_hit
from garnet_edge.physics.figures import Outputs, separation
from garnet_edge.reports.plots import COLOURS, svg_of

AXES = 3
MOST_SPACES = 4
SMALLEST_MARKER, LARGEST_MARKER = 1.5, 260
PALETTE = np.array([to_rgb(colour) for colour in COLOURS])


@dataclass(frozen=True)
class Display:
    event: int
    # Captions, and SVG text.
    detector: list[tuple[str, str]]
    spaces: list[tuple[str, str]]


def _scatter(points: np.ndarray, labels: Sequence[str], energy: np.ndarray, colours: np.ndarray) -> str:
    """Of up to three axes. A marker's area follows the root of the energy."""
    if len(labels) < 2:
        points, labels = np.column_stack([np.arange(len(points)), points, energy])[:, :2], ["hit", *labels, "energy"]
    figure = Figure(figsize=(5, 4), layout="constrained")
    axes: Any = figure.add_subplot(projection="3d" if points.shape[1] == AXES else None)
    above = np.sqrt(energy - energy.min(initial=0))
    areas = SMALLEST_MARKER + LARGEST_MARKER * above / (above.max(initial=0) or 1)
    solid = {"depthshade": False} if points.shape[1] == AXES else {}
    axes.scatter(*points.T, s=areas, c=np.clip(colours, 0, 1), alpha=0.6, linewidths=0, rasterized=True, **solid)
    axes.locator_params(nbins=4)
    axes.set(**{f"{axis}label": label for axis, label in zip("xyz", labels[: points.shape[1]], strict=False)})
    if points.shape[1] == AXES:
        axes.set_box_aspect(None, zoom=0.88)
    return svg_of(figure)


def _colourings(
    tasks: Mapping[str, str], event: int, firmware: Outputs, truth: Outputs, hits: int
) -> Iterator[tuple[str, np.ndarray]]:
    """A caption and each hit's colour: the truth first, if it is known."""
    for name in (name for name, task in tasks.items() if task == "fractions"):
        predicted, palette = firmware[name], PALETTE[: firmware[name].shape[2]]
        if name in truth:
            measured = separation(name, firmware, truth)
            predicted, responses = measured.matched, ", ".join(f"{it:.2f}" for it in measured.responses[event])
            yield f"True {name}", truth[name][event, :hits] @ palette
        caption = f"Firmware: loss {measured.losses[event]:.3f}, responses {responses}" if name in truth else "Firmware"
        yield caption, predicted[event, :hits] @ palette
    for name in (name for name, task in tasks.items() if task.endswith(PER_HIT)):
        sides = {"True": truth[name]} if name in truth else {}
        shown = {side: values[event, :hits] for side, values in (sides | {"Firmware": firmware[name]}).items()}
        low, high = np.min(list(shown.values()), initial=np.inf), np.max(list(shown.values()), initial=-np.inf)
        for side, column in shown.items():
            share = (column - low) / ((high - low) or 1)
            yield (
                f"{side} {name}, from {low:.3g} (blue) to {high:.3g} (red)",
                share * PALETTE[0] + (1 - share) * PALETTE[1],
            )
    if (
        values := [
            f"{name} {firmware[name][event, 0]:.3g}" + (f" (true {truth[name][event]:.3g})" if name in truth else "")
            for name, task in tasks.items()
            if not is_per_hit(task)
        ]
    ) or not tasks:
        yield f"Firmware: {', '.join(values)}" if values else "The hits", np.tile(PALETTE[0], (hits, 1))


def event_display(
    tasks: Mapping[str, str], energy_column: int, shown: Outputs, spaces: Outputs, firmware: Outputs, truth: Outputs
) -> Display:
    """`shown` has the number of the `event` and its real `hits`."""
    event, hits = int(shown["event"]), shown["hits"]
    energy = hits[:, energy_column]
    lit = energy != 0 if "fractions" in tasks.values() else np.ones(len(hits), bool)
    columns = np.delete(np.arange(hits.shape[1]), energy_column)[:AXES]
    colourings = list(_colourings(tasks, event, firmware, truth, len(hits)))

    def plot(values: np.ndarray, axes: np.ndarray, word: str, colours: np.ndarray) -> str:
        return _scatter(values[lit][:, axes], [f"{word} {axis}" for axis in axes], energy[lit], colours[lit])

    def space(name: str) -> tuple[str, str]:
        widest = np.sort(np.argsort(-np.ptp(spaces[name], axis=0), kind="stable")[:AXES]) if len(hits) else np.arange(1)
        return f"The space of {name}", plot(spaces[name], widest, "axis", colourings[0][1])

    names = list(spaces)
    spread = np.linspace(0, len(names) - 1, min(len(names), MOST_SPACES)).round().astype(int)
    detector = [(caption, plot(hits, columns, "feature", colours)) for caption, colours in colourings]
    return Display(event, detector, [space(names[number]) for number in spread])
