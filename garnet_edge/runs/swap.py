"""Replacing the generated files of a directory with those of its successor, which is built in a subdirectory.

The swap is a list of renames. It is written to a journal first, so that the next command completes it after a kill.
"""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from pydantic import BaseModel, ValidationError

from garnet_edge.atomic import write_text
from garnet_edge.errors import RunError
from garnet_edge.progress import console
from garnet_edge.runs.lock import is_transient_file, lock_directory

STAGING = Path(".garnet-edge")
SUCCESSOR, RETIRED, JOURNAL = STAGING / "successor", STAGING / "retired", STAGING / "swap.json"
# These are removed first and installed last, so a directory that has one is never between two states.
METADATA_FILES = ("run.json", "search.json")


@dataclass
class OwnedFiles:
    """The files that a swap takes out of a directory: `unchanged` ones are deleted, `edited` ones are backed up."""

    unchanged: list[Path] = field(default_factory=list)
    edited: list[Path] = field(default_factory=list)

    def protect_inputs(self, input_files: Iterable[Path]) -> None:
        """Back up any of `input_files` instead of deleting it."""
        resolved_inputs = {path.resolve() for path in input_files}
        self.edited += [path for path in self.unchanged if path.resolve() in resolved_inputs]
        self.unchanged = [path for path in self.unchanged if path.resolve() not in resolved_inputs]


class Journal(BaseModel):
    """`renames` has (source, destination) pairs, relative to the directory."""

    renames: list[tuple[Path, Path]]


def list_files(path: Path) -> Iterator[Path]:
    """Every file at or below `path`. A symbolic link counts as a file, and is not followed."""
    if path.is_dir() and not path.is_symlink():
        for entry in sorted(path.iterdir()):
            yield from list_files(entry)
    elif os.path.lexists(path):
        yield path


def _find_backup_directory(directory: Path) -> Path:
    return next(path for index in count(1) if not os.path.lexists(path := directory / f"backup-{index}"))


def _print_backups(files: list[Path], backup_directory: Path) -> None:
    for path in files:
        console.print(f"{path} may be yours, and was moved to {backup_directory}.", markup=False, soft_wrap=True)


def back_up_files(directory: Path, files: list[Path]) -> None:
    """Move `files`, which lie directly in `directory`, to a new backup directory."""
    backup_directory = _find_backup_directory(directory)
    for path in files:
        backup_directory.mkdir(exist_ok=True)
        path.rename(backup_directory / path.name)
    _print_backups(files, backup_directory)


def discard_successor(directory: Path) -> None:
    if (directory / STAGING).exists():
        shutil.rmtree(directory / STAGING)


def _list_obstacles(directory: Path, name: Path) -> Iterator[Path]:
    """The files that must move before the file `name` can be created in `directory`."""
    for parent in (directory / parent for parent in reversed(name.parents[:-1])):
        if parent.is_symlink() or parent.is_file():
            yield parent
            return
    yield from list_files(directory / name)


def install_successor(directory: Path, old_files: OwnedFiles) -> None:
    """Swap `old_files` for the successor's. Other files stay, or are backed up if the successor needs their paths."""
    successor, backup_directory = directory / SUCCESSOR, _find_backup_directory(directory)
    new_names = [path.relative_to(successor) for path in list_files(successor) if not is_transient_file(path)]
    obstacles = {path for name in new_names for path in _list_obstacles(directory, name)}
    backups = sorted({*old_files.edited, *obstacles} - {*old_files.unchanged})
    removals = [
        (name, destination / name)
        for files, destination in ((sorted({*old_files.unchanged}), RETIRED), (backups, Path(backup_directory.name)))
        for name in (path.relative_to(directory) for path in files)
    ]
    removals.sort(key=lambda rename: rename[0].name not in METADATA_FILES)
    new_names.sort(key=lambda name: name.name in METADATA_FILES)
    journal = Journal(renames=[*removals, *((SUCCESSOR / name, name) for name in new_names)])
    write_text(directory / JOURNAL, journal.model_dump_json())
    complete_swap(directory)
    _print_backups(backups, backup_directory)


def _read_journal(directory: Path) -> Journal:
    with suppress(ValidationError):
        journal = Journal.model_validate_json((directory / JOURNAL).read_bytes())
        if not any(name.is_absolute() or ".." in name.parts for rename in journal.renames for name in rename):
            return journal
    raise RunError(f"{directory / JOURNAL} is not a list of renames inside {directory}.")


def complete_swap(directory: Path) -> None:
    """Apply the renames in the journal of `directory` that are still to do, if there is a journal."""
    if not (directory / JOURNAL).is_file():
        return
    with lock_directory(directory):
        if not (directory / JOURNAL).is_file():  # Its writer has completed it in the meantime.
            return
        for source, destination in _read_journal(directory).renames:
            # Each destination is free until its own rename, and stays occupied afterwards.
            if os.path.lexists(directory / source) and not os.path.lexists(directory / destination):
                (directory / destination).parent.mkdir(parents=True, exist_ok=True)
                (directory / source).rename(directory / destination)
            with suppress(OSError):  # The first directory that is not empty ends the loop.
                for parent in source.parents[:-1]:
                    (directory / parent).rmdir()
        (directory / JOURNAL).unlink()
        discard_successor(directory)
