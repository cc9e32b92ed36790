"""The commands. Each imports what it needs when it runs, so that `--help` answers at once."""

import signal
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Train GarNet and GravNet, convert them to FPGA firmware through hls4ml, and prove the bits.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Source = Annotated[
    str, typer.Argument(metavar="PRESET|CONFIG.yaml", help="A preset, such as garnet-trigger, or a file.")
]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The run folder to make.")]
Data = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="Events, instead of the embedded sample. Repeatable.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the run that is in the folder.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A dask.distributed scheduler, to use instead of this machine.")
]


class Engine(StrEnum):
    FLOAT = "float"
    QUANTIZED = "quantized"
    EMULATION = "emulation"
    CSIM = "csim"
    RTL = "rtl"


class Backend(StrEnum):
    HLS = "hls"
    RTL = "rtl"


class DataSet(StrEnum):
    CLUSTERS = "clusters"
    TWO_SHOWERS = "two-showers"
    PIONS = "pions"


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"garnet-edge {version('garnet-edge')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command()
def inspect(
    file: Annotated[Path, typer.Argument(help="Events: npz, HDF5, ROOT, Parquet, CSV or hls4ml's .dat.")],
    out: Annotated[Path, typer.Option(metavar="CONFIG.yaml", help="The config to write.")] = Path("config.yaml"),
    tree: Annotated[str | None, typer.Option(help="A ROOT file's tree, or an HDF5 file's group.")] = None,
    event: Annotated[str | None, typer.Option(help="Where a row is a hit: the column that names its event.")] = None,
    features: Annotated[str | None, typer.Option(metavar="X,Y,...", help="A hit's features; .dat needs them.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the config if it exists.")] = False,
) -> None:
    """Summarize a file, and write a config to begin with."""
    from pydantic import ValidationError

    from garnet_edge.cli import tables
    from garnet_edge.data.layout import Layout
    from garnet_edge.data.names import format_names
    from garnet_edge.runs import inspect as step
    from garnet_edge.settings import describe

    names = list(dict.fromkeys(name.strip() for name in features.split(","))) if features else None
    try:
        layout = Layout.model_validate({"tree": tree, "event": event, "features": names})
    except ValidationError as error:
        raise typer.BadParameter(describe(error)) from None
    survey, is_written = step.inspect(file, out, layout, overwrite)
    tables.print_survey(survey, is_written, out)
    if survey.text_columns:
        print(f"Left out, since they hold more than numbers: {format_names(survey.text_columns)}.")
    if survey.refusal:
        print(f"`garnet-edge run` will refuse {out} with this file until one of them is changed. {survey.refusal}")


@app.command()
def run(source: Source, out: Out, data: Data = None, overwrite: Overwrite = False) -> None:
    """Train, convert, verify and report. After an interruption, the same command goes on."""
    from garnet_edge.cli import tables
    from garnet_edge.runs.report import run as run_all

    folder, content = run_all(source, out, data, overwrite)
    tables.print_report(folder, content)
    raise typer.Exit(0 if content.passed else 1)


@app.command()
def train(source: Source, out: Out, data: Data = None, overwrite: Overwrite = False) -> None:
    """Train in float, then quantization-aware. After an interruption, the same command goes on."""
    from garnet_edge.cli import tables
    from garnet_edge.runs import train as step

    folder = step.train(source, out, data, overwrite)
    tables.print_training(folder, step.physics_on_test_events(folder))


@app.command()
def init(
    preset: Annotated[
        str, typer.Argument(help="garnet-trigger, gravnet-trigger, garnet-tiny, garnet-paper or gravnet-paper.")
    ],
    out: Out,
    overwrite: Overwrite = False,
) -> None:
    """Make a run folder with a preset's shipped, trained model."""
    from garnet_edge.runs import train as step

    print(f"{step.init(preset, out, overwrite).path} holds the trained {preset}. Next: convert, verify or report.")


@app.command("import")
def import_(
    model: Annotated[Path, typer.Argument(metavar="MODEL.keras|MODEL.json", help="A Keras 3 or a Keras 2 model.")],
    data: Annotated[list[Path], typer.Option(metavar="FILE", help="Events to calibrate and test on. Repeatable.")],
    out: Out,
    weights: Annotated[Path | None, typer.Argument(metavar="[WEIGHTS.h5]", help="A Keras 2 model's weights.")] = None,
    settings: Annotated[Path | None, typer.Option(metavar="FILE.yaml", help="Columns, precision, hardware.")] = None,
    epochs: Annotated[int | None, typer.Option(min=0, help="Fine-tune on the float model's outputs.")] = None,
    divide_by: Annotated[str | None, typer.Option(metavar="A,B,...", help="Keras 2: the features' units.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a run folder from your own trained model, and quantize it."""
    from garnet_edge.runs.importing import import_model

    try:
        divisors = [float(text) for text in divide_by.split(",")] if divide_by else None
    except ValueError:
        raise typer.BadParameter("--divide-by takes numbers, split by commas.") from None
    folder = import_model(
        model, weights, data, out, settings=settings, epochs=epochs, divisors=divisors, overwrite=overwrite
    )
    print(f"{folder.path} holds the float model and its quantized twin. Next: verify, which shows how far they differ.")


@app.command()
def search(
    source: Source,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Receives a run folder for each trial.")] = Path("search"),
    data: Data = None,
    trials: Annotated[int | None, typer.Option(help="Designs to try in all; by default the config's.")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Trials at once; by default one a core.")] = None,
    scheduler: Scheduler = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the search that is in the folder.")] = False,
) -> None:
    """Train designs near a config, and find the best under its budget. The same command goes on after a stop."""
    from garnet_edge.cli import tables
    from garnet_edge.runs import search as step

    record = step.search(source, out, data, trials=trials, jobs=jobs, scheduler=scheduler, overwrite=overwrite)
    tables.print_search(record, out)
    raise typer.Exit(0 if record.front() else 1)


@app.command()
def estimate(
    source: Annotated[str, typer.Argument(metavar="PRESET|DIR|CONFIG.yaml", help="A trained model, or a config.")],
    data: Data = None,
) -> None:
    """Estimate cycles and area, without writing any firmware. Exits with 1 if the budget or the part is too small."""
    from garnet_edge.cli import tables
    from garnet_edge.runs import estimate as step

    raise typer.Exit(0 if tables.print_estimate(*step.estimate(source, data)) else 1)


@app.command()
def convert(folder: Folder) -> None:
    """Write the Vitis HLS project to DIR/hls, and the Verilog to DIR/rtl."""
    from garnet_edge.cli import tables
    from garnet_edge.runs import convert as step
    from garnet_edge.runs.folder import RunFolder

    opened = RunFolder.open(folder)
    tables.print_conversion(opened, step.convert(opened))


@app.command()
def verify(
    folder: Folder,
    data: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Events, instead of the test events. Repeatable.")
    ] = None,
    rtl: Annotated[bool | None, typer.Option(help="Simulate the Verilog; by default if that is quick.")] = None,
    scheduler: Scheduler = None,
) -> None:
    """Compare the C++ and the Verilog with the quantized model. Exits with 1 on a differing bit or past the budget."""
    from garnet_edge.cli import tables
    from garnet_edge.runs import verify as step
    from garnet_edge.runs.convert import is_outdated
    from garnet_edge.runs.folder import RunFolder

    opened = RunFolder.open(folder)
    verification = step.verify(opened, data, rtl, scheduler)
    tables.print_verification(verification, is_outdated(opened))
    raise typer.Exit(0 if verification.passed else 1)


@app.command()
def report(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="A run folder.")] = None,
    project: Annotated[
        Path | None, typer.Option("--from", metavar="FOLDER", help="Instead, show any project's vendor reports.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="With --from: where to write report.json.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="With --out: replace another report.json.")] = False,
) -> None:
    """Write DIR/report.html, .json, .md and .csv. Exits with 1 if any check fails."""
    from garnet_edge.cli import tables
    from garnet_edge.runs import report as step
    from garnet_edge.runs.folder import RunFolder

    if project and not folder:
        tables.print_findings(step.report_from(project, out, overwrite))
    elif folder and not project and not out and not overwrite:
        opened = RunFolder.open(folder)
        content = step.report(opened)
        tables.print_report(opened, content)
        raise typer.Exit(0 if content.passed else 1)
    else:
        raise typer.BadParameter("Give DIR alone, or --from FOLDER with or without --out.")


@app.command()
def compare(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Run folders.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE.md|FILE.csv", help="Also write the comparison.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a file that is no comparison.")] = False,
) -> None:
    """Set several runs side by side."""
    from garnet_edge.cli import tables
    from garnet_edge.runs import report as step

    tables.print_table(step.compare(folders, out, overwrite))


@app.command()
def patterns(
    folder: Folder,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Receives input.hex, expected.hex and mask.hex.")],
    data: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="Instead of the test events.")] = None,
    events: Annotated[int | None, typer.Option(min=1, help="Only the first so many.")] = None,
    link_bits: Annotated[int, typer.Option(min=8, max=4096, help="The width of a link's word.")] = 64,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files that `patterns` did not write.")
    ] = False,
) -> None:
    """Write test vectors as hex: a line a clock, and a column for each link."""
    from garnet_edge.runs.folder import RunFolder
    from garnet_edge.runs.patterns import write_patterns

    opened = RunFolder.open(folder)
    written = write_patterns(opened, data, out, link_bits, events, overwrite)
    print(f"Wrote {written:,} events to {out}. {opened.rtl / 'INTERFACE.md'} says what each bit is.")


@app.command()
def build(
    folder: Folder,
    backend: Annotated[
        Backend, typer.Option(case_sensitive=False, help="The HLS project or the Verilog.")
    ] = Backend.HLS,
    cosim: Annotated[bool, typer.Option(help="Co-simulate what HLS has made.")] = True,
    export: Annotated[bool, typer.Option(help="Export it as an IP block.")] = True,
    vivado: Annotated[bool, typer.Option("--vivado", help="Also synthesize it with Vivado.")] = False,
    hours: Annotated[float, typer.Option(min=0, help="The time limit for all steps.")] = 24,
    force: Annotated[bool, typer.Option("--force", help="Repeat finished steps; build even if too large.")] = False,
) -> None:
    """Run Vitis HLS or Vivado. Exits with 1 on a missed clock or interval. The same command goes on after a stop."""
    from garnet_edge.cli import tables
    from garnet_edge.runs import build as step
    from garnet_edge.runs.folder import RunFolder

    # A batch system's stop, or a closed terminal, must end the tool too.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    findings = step.build(
        RunFolder.open(folder), backend.value, cosim=cosim, export=export, vivado=vivado, hours=hours, force=force
    )
    tables.print_findings(findings)
    raise typer.Exit(1 if findings.problems else 0)


@app.command()
def synth(
    folder: Folder,
    flat: Annotated[bool, typer.Option("--flat", help="Check the sum against one slow run over the whole.")] = False,
) -> None:
    """Measure the Verilog with Yosys, and on an ECP5 route it with nextpnr. Adds the figures to the report."""
    from garnet_edge.cli import tables
    from garnet_edge.runs import report as step
    from garnet_edge.runs.folder import RunFolder

    opened = RunFolder.open(folder)
    content = step.synth(opened, flat)
    tables.print_stages(content)
    tables.print_report(opened, content)
    raise typer.Exit(0 if content.passed else 1)


@app.command()
def predict(
    folder: Folder,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Events; they need no truth.")],
    out: Annotated[Path, typer.Option(metavar="OUT.npz", help="Receives one array for each output.")],
    engine: Annotated[Engine, typer.Option(case_sensitive=False, help="What computes.")] = Engine.QUANTIZED,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a file that `predict` did not write.")
    ] = False,
) -> None:
    """Predict with the float or quantized model, the emulated firmware, the compiled C++, or the simulated Verilog."""
    from garnet_edge.runs import predict as step
    from garnet_edge.runs.folder import RunFolder

    outputs, saturation = step.predict_with_saturation(RunFolder.open(folder), files, engine.value, out, overwrite)
    event_count = len(saturation.inputs)
    print(f"Wrote {', '.join(outputs)} for {event_count:,} events to {out}.")
    scope = " in the quantized model" if engine is Engine.FLOAT else ""
    for kind, flags in saturation._asdict().items():
        print(f"Events with saturated {kind}{scope}: {flags.sum():,} of {event_count:,}.")


@app.command()
def simulate(
    data_set: Annotated[DataSet, typer.Argument(metavar="clusters|two-showers|pions", case_sensitive=False)],
    out: Annotated[Path, typer.Option(metavar="FILE.npz", help="The event file to write.")],
    showers: Annotated[int, typer.Option(help="Showers to simulate, or take from the cache.")] = 1000,
    events: Annotated[int, typer.Option(help="Events to make from them.")] = 4000,
    seed: Annotated[int, typer.Option(help="Different seeds share no shower.")] = 0,
    settings: Annotated[Path | None, typer.Option(metavar="FILE.yaml", help="Geometry, energies, pile-up.")] = None,
    cache: Annotated[Path | None, typer.Option(metavar="DIR", help="Where showers are kept between runs.")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Processes; by default one a core.")] = None,
    scheduler: Scheduler = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Make calorimeter events with Geant4. After an interruption, the same command goes on."""
    from garnet_edge.runs.simulate import simulate_to_file

    simulate_to_file(data_set.value, settings, out, overwrite, showers, events, seed, cache, jobs, scheduler)
    print(f"Wrote {events:,} events to {out}.")
