"""Verifying a run's firmware, and keeping the result for its report."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np
from pydantic import ValidationError

from garnet_edge.atomic import replacing_together, write_arrays
from garnet_edge.config import CONFIG
from garnet_edge.data.events import SHOWER, Events
from garnet_edge.data.files import Files, listed
from garnet_edge.data.splits import tasks_of
from garnet_edge.hls.compiler import find_compiler, source_digest
from garnet_edge.hls.simulator import Simulator
from garnet_edge.machine import usable_cores
from garnet_edge.models.description import MOST_HITS
from garnet_edge.physics.accuracy import AccuracyCheck, check_unused_limits
from garnet_edge.physics.figures import Outputs, figures, separation, truth_of
from garnet_edge.progress import progress
from garnet_edge.rtl.manifest import RtlManifest, project_digest
from garnet_edge.rtl.simulator import RtlSimulator
from garnet_edge.rtl.tools import look_for, require
from garnet_edge.runs.convert import ensure_firmware
from garnet_edge.runs.folder import MODEL_FILES, PREDICTIONS, TEST_EVENTS, VERIFICATION, RunFolder, locks_run
from garnet_edge.verify.accuracy import check_accuracy, find_saturated_events
from garnet_edge.verify.remote import Subject, check_remotely
from garnet_edge.verify.results import Verification
from garnet_edge.workers import open_workers

if TYPE_CHECKING:
    from garnet_edge.verify.proof import Prover

TRUTH, SHOWN, SPACES = "truth", "shown", "spaces"
# Only a folded design takes more cycles an event, and Verilator then minutes.
LONGEST_SIMULATED_INTERVAL = MOST_HITS
# Each holds every layer's values, and uses several cores itself.
MOST_LOCAL_CHECKS = 4


def _subject(run: RunFolder) -> str:
    return run.digest(*MODEL_FILES, CONFIG) + source_digest(run.hls) + project_digest(run.rtl)


def _median_event(tasks: Mapping[str, str], events: Events, predicted: Outputs, truth: Outputs) -> int:
    """So that the display neither flatters the model nor wrongs it."""
    known = [name for name, task in tasks.items() if task == "fractions" and name in truth]
    ranked = separation(known[0], predicted, truth).losses if known else events.counts
    return int(np.argsort(ranked, kind="stable")[len(events) // 2])


def load_prover(run: RunFolder, with_rtl: bool) -> "Prover":
    with progress("Compiling"), ThreadPoolExecutor() as pool:
        compiling = pool.submit(Simulator, run.hls)  # The compilers work while TensorFlow loads.
        verilating = pool.submit(RtlSimulator, run.rtl) if with_rtl else None
        from garnet_edge.verify.proof import Prover

        models = run.load_graph("float"), run.load_graph("quantized")
        return Prover(*models, compiling.result(), verilating.result() if verilating else None)


def _check_budget(
    run: RunFolder, prover: "Prover", events: Events, predictions: Mapping[str, Outputs]
) -> list[AccuracyCheck]:
    """Judge every output on `events`, except that one whose truth they lack is judged on the run's test events."""
    unlabelled = [name for name in run.config.model.outputs if name not in events.columns]
    names = [name for name in prover.quantized.outputs if name not in unlabelled]
    saturated = find_saturated_events(prover.quantized, events)
    checks = check_accuracy(run.config, names, events, saturated, predictions["float"], predictions["quantized"])
    if unlabelled:
        test = run.events()
        outputs = [graph.predict(test.hits, test.counts) for graph in (prover.float_model, prover.quantized)]
        on_test = check_accuracy(run.config, unlabelled, test, find_saturated_events(prover.quantized, test), *outputs)
        checks += [check.model_copy(update={"source": f"Keras, on {TEST_EVENTS}"}) for check in on_test]
    return checks + check_unused_limits(run.config.budget.tolerances, checks)


@locks_run(PREDICTIONS, VERIFICATION)
def verify(
    run: RunFolder, data: Files | None = None, rtl: bool | None = None, scheduler: str | None = None
) -> Verification:
    """On the events in `data`, by default the run's test events, and on the corner cases.

    Unless `rtl` says otherwise, the Verilog is simulated if Verilator is there and an event takes few enough cycles.
    With the address of a dask `scheduler`, its workers check the events.
    """
    find_compiler()
    has_verilator = rtl is not False and (require if rtl else look_for)("verilator") is not None
    with open_workers(scheduler, min(usable_cores(), MOST_LOCAL_CHECKS)) as workers:
        events = run.events(data)
        ensure_firmware(run, allow_outdated=True)
        with_rtl = has_verilator and (rtl or RtlManifest.read(run.rtl).interval_cycles <= LONGEST_SIMULATED_INTERVAL)
        prover = load_prover(run, with_rtl)
        work = ((events.take(rows), rows.start) for rows in events.steps())
        if scheduler:
            subject = workers.share(Subject.of(run, with_rtl))
            parts = workers.in_order(check_remotely, ((subject, *task) for task in work))
        else:
            parts = workers.in_order(prover.check, work)
        proof, rtl_proof, predictions = prover.prove(events, parts)
    from garnet_edge.verify.display import learned_spaces

    tasks, truth = tasks_of(run.config), truth_of(events, run.config.model.energy_column)
    physics = {
        engine: figures(tasks, run.config.trigger, predictions[engine], truth) for engine in ("float", "quantized")
    }
    physics["firmware"] = (
        figures(tasks, run.config.trigger, predictions["firmware"], truth)
        if proof.bits_differing
        else physics["quantized"]
    )
    verification = Verification(
        subject=_subject(run),
        data=", ".join(file.name for file in listed(data)) if data else TEST_EVENTS,
        showers=len(np.unique(events.showers)) if SHOWER in events.columns else None,
        proof=proof,
        rtl=rtl_proof,
        physics=physics,
        accuracy=_check_budget(run, prover, events, predictions),
    )
    median = _median_event(tasks, events, predictions["firmware"], truth)
    shown = events.take(slice(median, median + 1))
    predictions[TRUTH], predictions[SPACES] = truth, learned_spaces(prover.quantized, shown)
    predictions[SHOWN] = {"event": np.array(median), "hits": shown.hits[shown.real]}
    flat = {f"{engine}/{name}": values for engine, outputs in predictions.items() for name, values in outputs.items()}
    with replacing_together([run.path / PREDICTIONS, run.path / VERIFICATION]) as (arrays, record):
        write_arrays(arrays, flat)
        record.write_text(verification.model_dump_json(indent=2) + "\n", encoding="utf-8")
        run.remove(VERIFICATION)  # It must never stand beside another's predictions.
    return verification


def current_verification(run: RunFolder) -> Verification:
    """The stored result if it is of these very models and this firmware, and has physics in it; else a new one."""
    ensure_firmware(run)
    try:
        stored = Verification.model_validate_json((run.path / VERIFICATION).read_bytes())
    except (OSError, ValidationError):
        return verify(run)
    usable = stored.subject == _subject(run) and (run.path / PREDICTIONS).exists()
    is_complete = stored.accuracy and (stored.physics["float"] or not tasks_of(run.config))
    # A failure stays in the report, whatever events it was found on.
    return stored if usable and (is_complete or not stored.passed) else verify(run)


def stored_predictions(run: RunFolder) -> dict[str, dict[str, np.ndarray]]:
    predictions: dict[str, dict[str, np.ndarray]] = {}
    with np.load(run.path / PREDICTIONS) as stored:
        for key, values in stored.items():
            engine, name = key.split("/", 1)
            predictions.setdefault(engine, {})[name] = values
    return predictions
