"""Creating, resuming or replacing the run in a directory, as one transaction."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from garnet_edge.atomic import replacing
from garnet_edge.codegen import MANIFEST, USER_CONSTRAINTS, list_user_files, load_project_record
from garnet_edge.config import CONFIG, Config, load_config
from garnet_edge.data.files import write_events
from garnet_edge.data.splits import Splits
from garnet_edge.digests import DIGEST_RECORD
from garnet_edge.errors import RunError
from garnet_edge.runs.folder import (
    CHECKPOINT_FILES,
    CHECKPOINTS,
    CONTENTS,
    FORMAT_VERSION,
    HLS,
    MODEL_FILES,
    RECORD,
    RTL,
    TEST_EVENTS,
    Record,
    RunFolder,
    matches_digest,
    read_record,
)
from garnet_edge.runs.lock import create_locked_directory, is_unused_directory
from garnet_edge.runs.swap import (
    SUCCESSOR,
    OwnedFiles,
    complete_swap,
    discard_successor,
    install_successor,
    list_files,
)
from garnet_edge.runs.trained_config import dump_trained_config, list_config_changes

# What release 0.1.0 wrote into a project, besides the files that `load_project_record` derives from its manifest.
RELEASED_PROJECT_FILES = (
    *(MANIFEST, "build_prj.tcl", "project.tcl", "vivado_synth.tcl", "INTERFACE.md", "firmware/ap_types/**/*.h"),
    *("firmware/bits.h", "firmware/kernels.h", "tb_data/tb_*.dat", "sim/main.cpp", "sim/input.hex", "sim/expected.hex"),
)


@dataclass(frozen=True)
class RunInputs:
    """`config_bytes` is the file that `config` was parsed from. `origin` is a digest of `config` and `splits`."""

    config: Config
    config_bytes: bytes
    splits: Splits
    origin: str


def _has_any(directory: Path, *names: str) -> bool:
    return any((directory / name).exists() for name in names)


def _is_same_run(directory: Path, inputs: RunInputs) -> bool:
    record = read_record(directory)
    if not record or record.origin != inputs.origin:
        return False
    # `origin` does not tell a stated width from an unstated one of the same value.
    if record.config or inputs.config.model.imported or not (directory / CONFIG).exists():
        return not record.config or not list_config_changes(record.config, inputs.config)
    return not list_config_changes(dump_trained_config(load_config(directory / CONFIG)), inputs.config)


def _has_same_config_file(directory: Path, inputs: RunInputs) -> bool:
    return (directory / CONFIG).is_file() and (directory / CONFIG).read_bytes() == inputs.config_bytes


def require_run_or_unused(directory: Path) -> None:
    complete_swap(directory)
    if not is_unused_directory(directory) and not read_record(directory):
        raise RunError(f"{directory} exists and is not a run folder. Choose another --out.")


def _add_project_files(files: OwnedFiles, project: Path) -> None:
    """Edited sources describe the old model, and are backed up. Added files and the user's constraints stay."""
    user_files = set(list_user_files(project))
    generated = {project / name for name in load_project_record(project).digests.keys() - USER_CONSTRAINTS.values()}
    if not (project / DIGEST_RECORD).exists():
        generated |= {path for pattern in RELEASED_PROJECT_FILES for path in project.glob(pattern)}
    files.unchanged += [path for path in list_files(project) if path not in user_files]
    files.edited += sorted(user_files & generated)


def list_owned_files(run: RunFolder) -> OwnedFiles:
    """The files of `run` that a successor replaces. One without a recorded digest counts as edited."""
    files = OwnedFiles(unchanged=[run.path / RECORD])
    for name in CONTENTS:
        path = run.path / name
        if not os.path.lexists(path):
            continue
        if path.is_symlink():
            files.edited.append(path)
        elif name == CHECKPOINTS:
            files.unchanged += [run.path / file for file in CHECKPOINT_FILES if (run.path / file).is_file()]
        elif name in (HLS, RTL) and path.is_dir():
            _add_project_files(files, path)
        elif matches_digest(path, run.record.digests):
            files.unchanged.append(path)
        else:
            files.edited += list_files(path)
    return files


@contextmanager
def _write_run(directory: Path, inputs: RunInputs) -> Iterator[RunFolder]:
    """Write the files that precede training. A new run that fails before its first checkpoint is removed again."""
    previous, test_events = read_record(directory), inputs.splits.test
    record = Record(
        format_version=FORMAT_VERSION,
        origin=inputs.origin,
        features=test_events.hits.shape[2],
        config=dump_trained_config(inputs.config, is_embedded_sample=not inputs.splits.files),
        digests=previous.digests if previous else {},
    )
    run = RunFolder(directory)
    try:
        if not (previous and _has_any(directory, MODEL_FILES[-1])):
            record.write(directory)
        if not _has_any(directory, CONFIG):
            with replacing(directory / CONFIG) as temporary_path:
                temporary_path.write_bytes(inputs.config_bytes)
            run.record_digests(CONFIG)
        if not _has_any(directory, TEST_EVENTS):
            write_events(directory / TEST_EVENTS, test_events)
            run.record_digests(TEST_EVENTS)
        yield run
    except BaseException:
        if not previous and not _has_any(directory, *CHECKPOINT_FILES, MODEL_FILES[-1]):
            run.remove_checkpoints()
            run.remove(*MODEL_FILES, TEST_EVENTS, CONFIG, RECORD)
        raise


@contextmanager
def create_run(directory: Path, inputs: RunInputs, overwrite: bool, last_file: str) -> Iterator[RunFolder]:
    """Lock `directory`, and yield the run that the caller is to finish.

    That is a new run, or the same run if it has not yet written `last_file`. If it replaces another, it lies in a
    subdirectory, and is swapped in only when the caller's block succeeds.
    """
    require_run_or_unused(directory)  # Not even a lock file is written to another directory.
    with create_locked_directory(directory):
        require_run_or_unused(directory)
        resumes = _is_same_run(directory, inputs) and not _has_any(directory, last_file)
        if resumes and overwrite:
            resumes = not _has_any(directory, MODEL_FILES[-1]) and _has_same_config_file(directory, inputs)
        if resumes or is_unused_directory(directory):
            with _write_run(directory, inputs) as run:
                yield run
            return
        if not overwrite and _has_any(directory, *MODEL_FILES, *CHECKPOINT_FILES, HLS):
            raise RunError(f"{directory} already holds a run. Choose another --out, or replace it with --overwrite.")
        successor = directory / SUCCESSOR
        if not (_is_same_run(successor, inputs) and _has_same_config_file(successor, inputs)):
            discard_successor(directory)
        with create_locked_directory(successor), _write_run(successor, inputs) as run:
            yield run
        old_files = list_owned_files(RunFolder.open(directory))
        old_files.protect_inputs(inputs.splits.files)
        if _has_same_config_file(directory, inputs):  # An edited config that was retrained needs no backup.
            old_files.unchanged.append(directory / CONFIG)
        for name in (Path(RTL, name) for name in USER_CONSTRAINTS.values()):
            if (directory / name).is_file() and directory / name not in old_files.unchanged:
                (successor / name).unlink(missing_ok=True)  # The user's file takes the empty template's path.
        install_successor(directory, old_files)
