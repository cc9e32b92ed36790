"""A search: many runs in one folder, and the record of them."""

import hashlib
import math
import uuid
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from garnet_edge.atomic import write_text, write_texts, write_tree
from garnet_edge.config import Config
from garnet_edge.data.files import Files, listed
from garnet_edge.data.splits import load_splits
from garnet_edge.digests import hash_text
from garnet_edge.errors import ConfigError, RunError
from garnet_edge.machine import usable_cores
from garnet_edge.progress import progress
from garnet_edge.reports.exports import markdown
from garnet_edge.runs.creation import list_owned_files, require_run_or_unused
from garnet_edge.runs.folder import RECORD as RUN_RECORD
from garnet_edge.runs.folder import RunFolder, back_up_edited_files, matches_digest, read_record
from garnet_edge.runs.lock import create_locked_directory, is_unused_directory, lock_directory
from garnet_edge.runs.swap import SUCCESSOR, OwnedFiles, complete_swap, discard_successor, install_successor, list_files
from garnet_edge.runs.train import require_trainable
from garnet_edge.runs.trained_config import dump_trained_config, list_config_changes
from garnet_edge.search.launch import DataFile, launch, stop_trials
from garnet_edge.search.proposals import propose
from garnet_edge.search.record import PLOT, RECORD, TABLES, Outcome, Record, Trial, read_search_record
from garnet_edge.search.settings import MOST_TRIALS
from garnet_edge.search.space import choices_of, config_of, own_design
from garnet_edge.search.summary import front_plot, table_of
from garnet_edge.workers import Workers, open_workers

# Larger files would weigh on the scheduler, so workers must see them at the same path.
MOST_SENT_BYTES = 2**30


def _read_existing_search(directory: Path) -> Record | None:
    """None for a missing or empty directory. One that holds anything but a search raises RunError."""
    complete_swap(directory)
    if is_unused_directory(directory):
        return None
    if record := read_search_record(directory):
        return record
    raise RunError(f"{directory} exists and holds no search. Choose another --out.")


def _is_same_search(record: Record, config: Config, origin: str) -> bool:
    return record.origin == origin and not (record.config and list_config_changes(record.config, config))


def _list_search_files(directory: Path, record: Record) -> OwnedFiles:
    """The files that a successor replaces. Raises RunError if a command is writing to one of the trials."""
    files = OwnedFiles(unchanged=[directory / RECORD])
    for path in (path for name in (PLOT, TABLES) for path in list_files(directory / name)):
        (files.unchanged if matches_digest(path, record.digests) else files.edited).append(path)
    for trial_directory in (directory / trial.folder for trial in record.trials):
        complete_swap(trial_directory)
        if trial_directory.is_symlink() or not read_record(trial_directory):
            continue
        with lock_directory(trial_directory):
            trial_files = list_owned_files(RunFolder.open(trial_directory))
        has_user_files = not set(list_files(trial_directory)) <= {*trial_files.unchanged, *trial_files.edited}
        if has_user_files and not (directory / SUCCESSOR / trial_directory.name).exists():
            trial_files.unchanged.remove(trial_directory / RUN_RECORD)  # A later trial can then use the directory.
        files.unchanged += trial_files.unchanged
        files.edited += trial_files.edited
    return files


@contextmanager
def _open_search(
    directory: Path, config: Config, data: Files | None, origin: str, overwrite: bool
) -> Iterator[tuple[Path, Record]]:
    """Lock `directory`, and yield where to search and the record so far.

    A search that replaces another lies in a subdirectory, and is swapped in only when the caller's block succeeds.
    """
    new_record = Record(origin=origin, config=dump_trained_config(config))
    _read_existing_search(directory)  # Not even a lock file is written to another directory.
    with create_locked_directory(directory):
        existing = _read_existing_search(directory)
        is_interrupted = existing and not all(trial.outcome for trial in existing.trials)
        if not existing or (_is_same_search(existing, config, origin) and (is_interrupted or not overwrite)):
            yield directory, existing or new_record
            return
        if not overwrite:
            raise RunError(
                f"{directory} holds a search of another config or data. Choose another --out, or give --overwrite."
            )
        record = read_search_record(directory / SUCCESSOR)
        if not (record and _is_same_search(record, config, origin)):
            discard_successor(directory)
            record = new_record
        with create_locked_directory(directory / SUCCESSOR):
            yield directory / SUCCESSOR, record
        old_files = _list_search_files(directory, existing)
        old_files.protect_inputs(listed(data or []))
        install_successor(directory, old_files)


def _write_remote_trial(directory: Path, files: dict[Path, bytes]) -> None:
    """Store the run that a cluster worker returned. Files in its way that are not its own are backed up."""
    require_run_or_unused(directory)
    with create_locked_directory(directory):
        if is_unused_directory(directory):
            write_tree(directory, dict(sorted(files.items(), key=lambda item: item[0].name != RUN_RECORD)))
        else:
            discard_successor(directory)
            write_tree(directory / SUCCESSOR, files)
            install_successor(directory, list_owned_files(RunFolder.open(directory)))


def _data_files(data: Files | None, remote: bool) -> list[DataFile]:
    paths = [path.absolute() for path in listed(data or [])]
    if remote and sum(path.stat().st_size for path in paths) <= MOST_SENT_BYTES:
        return [(path.name, path.read_bytes()) for path in paths]
    return list(paths)


class _Search:
    def __init__(self, config: Config, record: Record, out: Path, trials: int) -> None:
        self.config, self.record, self.out = config, record, out
        self.choices = choices_of(config, varied=record.trials[0].design if record.trials else ())
        self.trials = min(trials, math.prod(map(len, self.choices.values())))

    def save(self) -> None:
        write_text(self.out / RECORD, self.record.model_dump_json(indent=2) + "\n")

    def summarize(self) -> None:
        unit = "LUT % + DSP %" if self.config.hardware.device else "LUT"
        front, every = (markdown([table_of(trials)]) for trials in (self.record.front(), self.record.trials))
        text = f"# The front\n\n![The front]({PLOT})\n\n{front}\n# All trials\n\n{every}"
        texts = {PLOT: front_plot(self.record, unit), TABLES: text}
        back_up_edited_files(self.out, list(texts), self.record.digests, is_legacy=self.record.config is None)
        write_texts({self.out / name: text for name, text in texts.items()})
        self.record.digests = {name: hash_text(text) for name, text in texts.items()}
        self.save()

    def _new_trials(self) -> Iterator[Trial]:
        """As many as can be drawn from the results so far."""
        trials, settings = self.record.trials, self.config.search
        while len(trials) < self.trials and all(
            it.outcome for it in trials[: max(len(trials) - settings.at_once + 1, 0)]
        ):
            design = propose(self.choices, own_design(self.config), trials, settings)
            trials.append(Trial(number=len(trials), design=design))
            self.save()
            yield trials[-1]

    def run(self, workers: Workers, data: Any, remote: bool) -> None:
        name, pending = uuid.uuid4().hex, dict[Future[Any], Trial]()

        def start(trial: Trial) -> None:
            folder = None if remote else (self.out / trial.folder).absolute()
            try:
                future = workers.submit(launch, name, config_of(self.config, trial.design), data, folder)
            except ConfigError as error:  # Values that are possible alone need not be together.
                future = Future()
                future.set_result((Outcome(state="dropped", reason=str(error), excess=1), {}))
            pending[future] = trial

        unfinished = [trial for trial in self.record.trials if not trial.outcome]
        finished = len(self.record.trials) - len(unfinished)
        try:
            with progress("Searching", max(self.trials, len(self.record.trials)), finished) as advance:
                while (unfinished := [*unfinished, *self._new_trials()]) or pending:
                    while unfinished:
                        start(unfinished.pop(0))
                    for future in wait(pending, return_when=FIRST_COMPLETED).done:
                        trial, (outcome, files) = pending.pop(future), future.result()
                        if files:
                            _write_remote_trial(self.out / trial.folder, files)
                        trial.outcome = outcome
                        self.save()
                        advance(note=f"{trial.folder}: {outcome.state}")
                    self.summarize()
        finally:
            workers.everywhere(partial(stop_trials, name))


def search(
    source: str | Path,
    out: Path,
    data: Files | None = None,
    *,
    trials: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Record:
    """Goes on where the same search stopped, up to `trials`. The result depends on neither `jobs` nor `scheduler`."""
    config = require_trainable(source)
    if trials is not None and not 1 <= trials <= MOST_TRIALS:
        raise ConfigError(f"The number of trials must be from 1 to {MOST_TRIALS:,}; got {trials}.")
    choices_of(config)  # Before anything is replaced.
    settings = config.model_dump_json(exclude={"search": {"trials"}}) + str(own_design(config))
    origin = hashlib.sha256((settings + load_splits(config, data).digest()).encode()).hexdigest()
    with _open_search(out, config, data, origin, overwrite) as (directory, record):
        state = _Search(config, record, directory, trials or config.search.trials)
        with open_workers(scheduler, jobs or usable_cores()) as workers:
            state.save()
            state.run(workers, workers.share(_data_files(data, bool(scheduler))), bool(scheduler))
        state.summarize()
    return record
