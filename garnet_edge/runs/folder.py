"""A run folder: everything about one model, with no path that leads outside it."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, Self, TypeVar

from pydantic import BaseModel, ConfigDict

from garnet_edge.atomic import replacing, write_text
from garnet_edge.config import CONFIG, Config, load_config
from garnet_edge.data.events import Events
from garnet_edge.data.files import Files, listed, read_events
from garnet_edge.data.splits import tasks_of
from garnet_edge.digests import hash_file
from garnet_edge.errors import ConfigError, DataError, RunError
from garnet_edge.metadata import read_metadata
from garnet_edge.runs.lock import lock_directory
from garnet_edge.runs.stored_layers import list_layer_mismatches
from garnet_edge.runs.swap import SUCCESSOR, back_up_files, complete_swap
from garnet_edge.runs.trained_config import list_config_changes

if TYPE_CHECKING:
    import keras

    from garnet_edge.models.graph import ModelGraph

FORMAT_VERSION = 1
RECORD = "run.json"
TEST_EVENTS = "test_events.npz"
CHECKPOINTS = "checkpoints"
CHECKPOINT_FILES = tuple(f"{CHECKPOINTS}/{phase}.npz" for phase in ("float", "quantized_shifts", "quantized"))
HLS, RTL = "hls", "rtl"
SYNTHESIS = "synthesis.json"
VERIFICATION = "verification.json"
PREDICTIONS = "predictions.npz"
REPORT_JSON, REPORT_MARKDOWN, REPORT_CSV, REPORT_HTML = "report.json", "report.md", "report.csv", "report.html"
MODEL_FILES = ("float.keras", "quantized.keras")
REPORTS = (REPORT_JSON, REPORT_MARKDOWN, REPORT_CSV, REPORT_HTML)
RESULTS = (HLS, RTL, VERIFICATION, PREDICTIONS, SYNTHESIS, *REPORTS)
CONTENTS = (*MODEL_FILES, CONFIG, TEST_EVENTS, CHECKPOINTS, *RESULTS)

ModelKind = Literal["float", "quantized"]
P = ParamSpec("P")
R = TypeVar("R")


class Record(BaseModel):
    """`origin` is a digest of the config and the data, by which a rerun knows that it may go on.

    `config` has the sections that went into training, and `digests` the SHA-256 of each top-level file as it was
    written. Release 0.1.0 stored neither.
    """

    model_config = ConfigDict(extra="forbid", strict=True)

    format_version: int
    origin: str
    features: int
    config: dict[str, Any] | None = None
    digests: dict[str, str] = {}

    def write(self, directory: Path) -> None:
        write_text(directory / RECORD, self.model_dump_json(indent=2, exclude_defaults=True) + "\n")


def read_record(directory: Path) -> Record | None:
    """The metadata of the run in `directory`, or None if it has no `run.json` that garnet-edge wrote."""
    record = read_metadata(directory / RECORD, Record, FORMAT_VERSION)
    return record if record and re.fullmatch("[0-9a-f]{64}|shipped [a-z-]+", record.origin) else None


def matches_digest(path: Path, digests: dict[str, str]) -> bool:
    """Whether `path` is a file with the digest that `digests` has for its name."""
    return path.name in digests and path.is_file() and hash_file(path) == digests[path.name]


def back_up_edited_files(directory: Path, names: Sequence[str], digests: dict[str, str], is_legacy: bool) -> None:
    """Back up the files `names` that differ from `digests`. If `is_legacy`, those without a digest are left."""
    paths = [directory / name for name in names if name in digests or not is_legacy]
    back_up_files(directory, [path for path in paths if os.path.lexists(path) and not matches_digest(path, digests)])


def _get_versions(directory: Path, names: Sequence[str]) -> set[tuple[str, int]]:
    """Each existing file's name and the time of its last status change."""
    return {(name, (directory / name).stat().st_ctime_ns) for name in names if (directory / name).exists()}


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def open(cls, path: Path) -> Self:
        complete_swap(path)
        run = cls(path)
        run.require_unreplaced()
        return run

    def require_unreplaced(self) -> None:
        """Raise RunError if another run has taken this one's directory since `record` was read.

        Readers take no lock. They call this after reading, and so never combine the files of two runs.
        """
        expected, actual = self.record, read_record(self.path)
        if not actual or (actual.origin, actual.config) != (expected.origin, expected.config):
            raise RunError(f"The run in {self.path} was replaced after it was opened. Repeat the command.")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        # A preset's directory, and the copy on a cluster worker, have no record.
        has_record = "record" in vars(self) or ((self.path / RECORD).exists() and self.record)
        try:
            yield
        finally:
            if has_record:
                self.require_unreplaced()

    @contextmanager
    def lock(self, *outputs: str) -> Iterator[None]:
        """Hold the write lock, in order to write the top-level files `outputs`.

        Those that the user has edited are backed up first, and the digests of the new ones are recorded.
        """
        self.require_unreplaced()
        with lock_directory(self.path):
            self.require_unreplaced()
            record = read_record(self.path) or self.record
            back_up_edited_files(self.path, outputs, record.digests, is_legacy=record.config is None)
            versions = _get_versions(self.path, outputs)
            try:
                yield
            finally:
                self.record_digests(*(name for name, _ in _get_versions(self.path, outputs) - versions))

    def record_digests(self, *names: str) -> None:
        """Store the current digests of the top-level files `names`. The caller holds the lock."""
        record = read_record(self.path) or self.record
        digests = record.digests | {name: hash_file(path) for name in names if (path := self.path / name).is_file()}
        if digests != record.digests:
            record.model_copy(update={"digests": digests}).write(self.path)

    def remove_checkpoints(self) -> None:
        self.remove(*CHECKPOINT_FILES)
        with suppress(OSError):  # It may hold the user's files.
            (self.path / CHECKPOINTS).rmdir()

    def remove(self, *names: str) -> None:
        for entry in (self.path / name for name in names):
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink(missing_ok=True)

    @cached_property
    def record(self) -> Record:
        if record := read_record(self.path):
            return record
        raise RunError(f"{self.path} is not a run folder. Make one with `garnet-edge train` or `init`.")

    @cached_property
    def config(self) -> Config:
        """Raises ConfigError if a setting that went into training has been edited."""
        with self._reading():
            config = load_config(self.path / CONFIG)
            if not (self.path / RECORD).exists():
                return config
            if self.record.config:
                changes = list_config_changes(self.record.config, config)
            else:
                changes = list_layer_mismatches(config, self.model_file("float"), self.model_file("quantized"))
        if changes:
            raise ConfigError(
                f"{self.path / CONFIG} no longer matches the trained models: {'; '.join(changes[:5])}. Undo the edit, "
                f"or retrain with `garnet-edge {'import' if config.model.imported else 'train'} --overwrite`."
            )
        return config

    @property
    def name(self) -> str:
        """The name of the directory that holds the run, or that will once the run has replaced its predecessor."""
        path = self.path.resolve()
        return path.parts[-3] if path.parts[-2:] == SUCCESSOR.parts else path.name

    @property
    def hls(self) -> Path:
        return self.path / HLS

    @property
    def rtl(self) -> Path:
        return self.path / RTL

    def events(self, path: Files | None = None, with_targets: bool = True) -> Events:
        """Some files' events, by default the test events, with whichever targets it has."""
        tasks = tasks_of(self.config) if with_targets else {}
        capacity = self.config.model.capacity
        files, layout = (path, self.config.data) if path else (self.path / TEST_EVENTS, None)
        with self._reading():
            events = read_events(files, capacity, self.record.features, tasks, True, layout, self.config.model.outputs)
        if with_targets and not len(events):
            raise DataError(f"{listed(files)[0]}: it holds no events.")
        return events

    def model_file(self, kind: ModelKind) -> Path:
        return self.path / f"{kind}.keras"

    def require_models(self) -> None:
        for name in MODEL_FILES:
            if not (self.path / name).is_file():
                raise RunError(
                    f"{self.path} has no {name}. Run the same `train`, `run` or `import` command again to finish it."
                )

    def save_model(self, kind: ModelKind, model: "keras.Model") -> None:
        with replacing(self.model_file(kind)) as draft:
            model.save(draft)
        self.record_digests(self.model_file(kind).name)

    def load_model(self, kind: ModelKind) -> "keras.Model":
        from garnet_edge.models.loading import load_model

        with self._reading():
            return load_model(self.model_file(kind))

    def load_graph(self, kind: ModelKind) -> "ModelGraph":
        from garnet_edge.models.graph import ModelGraph

        return ModelGraph(self.load_model(kind))

    def digest(self, *names: str) -> str:
        with self._reading():
            return hashlib.sha256(b"".join((self.path / name).read_bytes() for name in names)).hexdigest()


def locks_run(
    *outputs: str,
) -> Callable[[Callable[Concatenate[RunFolder, P], R]], Callable[Concatenate[RunFolder, P], R]]:
    """Decorate a function that writes into its first argument, `run`, so that it holds `run.lock(*outputs)`."""

    def decorate(function: Callable[Concatenate[RunFolder, P], R]) -> Callable[Concatenate[RunFolder, P], R]:
        @wraps(function)
        def call_locked(run: RunFolder, *arguments: P.args, **options: P.kwargs) -> R:
            _ = run.config  # A config that is refused leaves the directory untouched.
            with run.lock(*outputs):
                return function(run, *arguments, **options)

        return call_locked

    return decorate
