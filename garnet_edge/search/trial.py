"""One trial, as a program: `python -m garnet_edge.search.trial CONFIG FOLDER OUTCOME [DATA ...]`."""

import os
import sys
import threading
from pathlib import Path

from garnet_edge.atomic import write_text
from garnet_edge.budget.lanes import fewest_lanes
from garnet_edge.budget.planning import estimate_untrained
from garnet_edge.config import Config, load_config
from garnet_edge.data.splits import load_splits
from garnet_edge.errors import ConfigError, ConversionError, GarnetEdgeError, TrainingError
from garnet_edge.hardware.estimate import Entry, shares
from garnet_edge.hardware.limits import limited_figures
from garnet_edge.machine import collect_garbage_seldom
from garnet_edge.runs.train import physics_on_test_events, train_on
from garnet_edge.search.launch import BAD_SURROUNDINGS
from garnet_edge.search.record import Outcome
from garnet_edge.training.trainer import Trainer

# A folder never has this file, so a finished run is taken up again instead of being in the way.
NO_LAST_FILE = "search.json"


def _judged(config: Config, entry: Entry) -> Outcome:
    """Against the budget, and against the size of the part."""
    used, figures = shares(entry, config.hardware), limited_figures(entry)
    over = {name: figures[name] / config.budget.limits[name] for name in config.budget.exceeded(entry)}
    over |= {f"the part's {name}": share / 100 for name, share in used.items() if share > 100}
    return Outcome(
        state="over budget" if over else "fits",
        reason=", ".join(f"{ratio:.2f} times {name}" for name, ratio in over.items()),
        excess=max(over.values(), default=1) - 1,
        estimate={name: value for name, value in entry.items() if name != "stages"},
        area=used["lut"] + used["dsp"] if used else entry["lut"],
    )


def run_trial(source: Path, folder: Path, data: list[Path]) -> Outcome:
    config = load_config(source)
    splits = load_splits(config, data)
    try:
        planned = estimate_untrained(config, splits.training)
    except (ConfigError, ConversionError) as error:
        return Outcome(state="dropped", reason=str(error), excess=1)
    if (outcome := _judged(config, planned)).excess:
        return outcome.model_copy(update={"state": "dropped"})
    try:
        run = train_on(source, splits, folder, last_file=NO_LAST_FILE, planned=planned)
        graph = run.load_graph("quantized")
        outcome = _judged(config, fewest_lanes(graph, config.hardware, config.budget))
    except (ConfigError, ConversionError, TrainingError) as error:
        return Outcome(state="failed", reason=str(error), excess=1)
    outcome.validation_loss = Trainer(graph.model, config, config.training.quantized, splits).validation_loss()
    outcome.physics = physics_on_test_events(run, ("quantized",))["quantized"]
    return outcome


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    collect_garbage_seldom()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    source, folder, result, *data = map(Path, sys.argv[1:])
    try:
        write_text(result, run_trial(source, folder, data).model_dump_json())
    except (GarnetEdgeError, OSError) as error:
        print(*str(error).splitlines(), file=sys.stderr)
        sys.exit(BAD_SURROUNDINGS)
