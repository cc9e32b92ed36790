"""Regenerates the hardware tables of docs/results.md, and the plot of accuracy against area.

uv run python scripts/measure_hardware.py WORK_FOLDER [PATTERN]

Each design whose name matches the pattern is trained if it is no preset, held to Keras in Verilator, and measured by
Yosys. Results are kept in the folder, so a rerun goes on, and the tables show whatever is there.
"""

import json
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from ruamel.yaml import YAML

from garnet_edge.atomic import write_text
from garnet_edge.budget.lanes import fewest_lanes, target_of
from garnet_edge.config import find_config, load_config
from garnet_edge.conversion.convert import convert
from garnet_edge.hardware.estimate import shares
from garnet_edge.hardware.target import Target
from garnet_edge.hls.manifest import Manifest
from garnet_edge.models.graph import ModelGraph
from garnet_edge.rtl.simulator import RtlSimulator
from garnet_edge.rtl.synthesis import Synthesis
from garnet_edge.runs.folder import RunFolder
from garnet_edge.runs.train import init, physics_on_test_events, train

SHAPES = Path(__file__).with_name("yardsticks")
PLOT = Path(__file__).parents[1] / "docs" / "accuracy_against_area.svg"
GARNET, GRAVNET = "garnet-trigger", "gravnet-trigger"
CMS_BOARD = {"part": "xcvu13p", "clock_ns": 2.778, "lanes": 3}
SIZES = (32, 64, 256, 512)
FULL_EVENTS = 24
# The published GarNet: its share of an xcku115, and its float weights on our test events.
PUBLISHED = {"share": 39, "auc": 0.9864, "response_rms": 0.226}


@dataclass(frozen=True)
class Design:
    """A preset's shipped model on other `hardware` or at another `capacity`, or one trained with other `sections`."""

    name: str
    preset: str
    sections: dict[str, Any] = field(default_factory=dict)
    hardware: dict[str, Any] = field(default_factory=dict)
    capacity: int | None = None


def shape(name: str) -> dict[str, Any]:
    return load_config(SHAPES / f"{name}.yaml").model.model_dump(mode="json", exclude_unset=True)


def training(float_epochs: int, epochs: int, learning_rate: float) -> dict[str, Any]:
    return {
        "mirror": [0, 1],
        "float": {"epochs": float_epochs, "learning_rate": 0.005},
        "quantized": {"epochs": epochs, "learning_rate": learning_rate},
    }


def under_budget(max_lut: int, **sections: Any) -> dict[str, Any]:
    return {"budget": {"max_lut": max_lut, "max_interval_ns": 30}, "training": training(70, 40, 0.002), **sections}


def as_published(name: str, lanes: int, epochs: tuple[int, int], part: str, **precision: Any) -> dict[str, Any]:
    sections = {"model": shape(name), "precision": precision, "training": training(*epochs, 0.001), "budget": {}}
    return sections | {"hardware": {"part": part, "lanes": lanes}}


TABLES = {
    "Presets": [Design(GARNET, GARNET), Design(GRAVNET, GRAVNET)],
    "On a CMS trigger board": [Design(f"{it} at 360 MHz", it, hardware=CMS_BOARD) for it in (GARNET, GRAVNET)],
    "The peers' shapes": [
        Design(
            "GarNet peer",
            GARNET,
            as_published(
                "garnet-peer",
                4,
                (70, 25),
                "xcku115",
                inputs=14,
                activations=16,
                weights="ternary(alpha='auto_po2')",
                tables=10,
            ),
        ),
        Design("GravNet peer", GRAVNET, as_published("gravnet-peer", 2, (16, 2), "xcu55c", activations=12, weights=8)),
    ],
    "Accuracy against area": [
        Design("GarNet under 45000 LUT", GARNET, under_budget(45_000)),
        Design("Pooled at our area", GARNET, under_budget(64_000, model=shape("pooled"))),
    ],
    "Growth": [
        *(Design(f"GarNet, {lanes} lanes", GARNET, hardware={"lanes": lanes}) for lanes in (4, 8, 16)),
        *(Design(f"GarNet, {hits} hits", GARNET, hardware={"lanes": 4}, capacity=hits) for hits in SIZES),
        *(
            Design(f"GravNet, {hits} hits", GRAVNET, hardware={"lanes": 2}, capacity=hits)
            for hits in sorted((*SIZES, 128))
        ),
        Design("GravNet for Belle II", GRAVNET, hardware={"lanes": 8}, capacity=32),
    ],
}


def run_of(design: Design, folder: Path) -> RunFolder:
    if (folder / "run" / "quantized.keras").exists():
        return RunFolder.open(folder / "run")
    if not design.sections:
        return init(design.preset, folder / "run")
    YAML().dump({**YAML(typ="safe").load(find_config(design.preset)), **design.sections}, folder / "config.yaml")
    return train(folder / "config.yaml", folder / "run")


def at_capacity(graph: ModelGraph, capacity: int) -> ModelGraph:
    """The same weights and widths. That shows the cost, though physics would need training at this size."""
    inputs = [keras.Input((capacity, graph.features)), keras.Input((), dtype="int32")]
    return ModelGraph(keras.models.clone_model(graph.model, inputs, clone_function=lambda layer: layer))


def measure(design: Design, folder: Path) -> dict[str, Any]:
    run = run_of(design, folder)
    graph = run.load_graph("quantized")
    graph = at_capacity(graph, design.capacity) if design.capacity else graph
    if design.hardware:
        target = Target.model_validate(run.config.hardware.model_dump() | design.hardware)
    else:
        hardware, budget = run.config.hardware, run.config.budget
        target = target_of(fewest_lanes(graph, hardware, budget), hardware, budget)
    convert(graph.model, run.hls, target, rtl_project=run.rtl)

    events = run.events()
    hits = np.resize(events.hits[events.real], (FULL_EVENTS, graph.capacity, graph.features))
    counts = np.full(FULL_EVENTS, graph.capacity)
    simulation = RtlSimulator(run.rtl).run(hits, counts)
    if not all(np.array_equal(simulation.outputs[name], x) for name, x in graph.predict(hits, counts).items()):
        sys.exit(f"The Verilog of '{design.name}' differs from Keras.")

    result = Synthesis(run.rtl).entry()
    percent, estimate = shares(result, target), Manifest.read(run.hls).estimate
    result |= {name: estimate[name] for name in ("lanes", "input_bits_per_cycle")}
    result |= {"hits": graph.capacity, "latency": simulation.latency, "interval": simulation.interval}
    result |= {"share": percent["lut"] + percent["dsp"], "ff_share": percent["ff"], "estimated_lut": estimate["lut"]}
    if not design.capacity and not design.hardware:
        physics = physics_on_test_events(run)["quantized"]
        result |= {"auc": physics["is_pion"]["auc"].value, "response_rms": physics["energy"]["response_rms"].value}
    return result


COLUMNS = {
    "Hits": "{hits}",
    "Lanes": "{lanes}",
    "Latency": "{latency}",
    "Interval": "{interval}",
    "LUT": "{lut:,}",
    "Estimated": "{estimated_lut:,}",
    "DSP": "{dsp}",
    "Share": "{share:.1f}%",
    "FF": "{ff:,} ({ff_share:.1f}%)",
    "BRAM36": "{bram36:g}",
    "Logic, ns": "{logic_ns:.2f}",
    "Input bits": "{input_bits_per_cycle}",
    "AUC": "{auc:.4f}",
    "RMS": "{response_rms:.3f}",
}


def print_table(title: str, rows: dict[str, dict[str, Any]]) -> None:
    trained = all("auc" in result for result in rows.values())
    columns = dict(list(COLUMNS.items())[: None if trained else -2])
    print(f"\n{title}\n\n| | {' | '.join(columns)} |\n|{'---|' * (1 + len(columns))}")
    for name, result in rows.items():
        print(f"| {name} | {' | '.join(text.format(**result) for text in columns.values())} |")


def plot(results: dict[str, dict[str, Any]]) -> None:
    """Of the designs on an xcku115."""
    series = {
        "GarNet under a LUT budget": ("^GarNet under", "o-"),
        "garnet-trigger": (f"^{GARNET}$", "*"),
        "Plain pooled network": ("^Pooled", "s"),
    }
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for axes, (name, label) in zip(
        figure.subplots(1, 2), {"auc": "AUC", "response_rms": "Response RMS"}.items(), strict=True
    ):
        for title, (pattern, style) in series.items():
            points = sorted((it["share"], it[name]) for design, it in results.items() if re.search(pattern, design))
            axes.plot([x for x, _ in points], [y for _, y in points], style, label=title, ms=12 if style == "*" else 6)
        axes.plot(PUBLISHED["share"], PUBLISHED[name], "kx", label="Published GarNet: float physics, Vivado area")
        axes.set(xlabel="LUT % + DSP % of an xcku115", ylabel=label, xlim=0)
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "garnet-edge"}):
        figure.savefig(PLOT, metadata={"Date": None, "Creator": None})


def main(work: str, pattern: str = "") -> None:
    designs = [design for table in TABLES.values() for design in table]
    files = {design.name: Path(work, re.sub(r"\W+", "-", design.name), "result.json") for design in designs}
    for design in designs:
        if re.search(pattern, design.name) and not files[design.name].exists():
            files[design.name].parent.mkdir(parents=True, exist_ok=True)
            write_text(files[design.name], json.dumps(measure(design, files[design.name].parent)))
    results = {name: json.loads(file.read_bytes()) for name, file in files.items() if file.exists()}
    for title, table in TABLES.items():
        print_table(title, {design.name: results[design.name] for design in table if design.name in results})
    plot(results)


if __name__ == "__main__":
    main(*sys.argv[1:])
