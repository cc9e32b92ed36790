"""The write lock of a run directory or a search directory."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import lock_descriptor

from garnet_edge.atomic import is_temporary_file
from garnet_edge.errors import RunError

LOCK_FILE = ".garnet-edge.lock"

# The directory and the thread of each lock that this process holds.
_held_locks: set[tuple[Path, int]] = set()


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold the re-entrant lock of `directory`. Raises RunError if another process or thread holds it.

    The lock file is removed on release. One that a kill leaves behind locks nothing.
    """
    key = (directory.resolve(), threading.get_ident())
    if key in _held_locks:
        yield
        return
    lock_path = key[0] / LOCK_FILE
    with lock_path.open("ab") as file:
        # The previous holder may have unlinked the file after it was opened here.
        if not (lock_descriptor(file.fileno(), blocking=False) and _is_linked(file.fileno(), lock_path)):
            raise RunError(f"{directory} is locked: another garnet-edge command is writing to it. Retry when it ends.")
        _held_locks.add(key)
        try:
            yield
        finally:
            _held_locks.remove(key)
            lock_path.unlink(missing_ok=True)


def _is_linked(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


@contextmanager
def create_locked_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and its parents, and lock it. Those that were created and are empty on exit are removed."""
    created_directories = [path for path in (directory, *directory.parents) if not path.exists()]
    directory.mkdir(parents=True, exist_ok=True)
    try:
        with lock_directory(directory):
            yield
    finally:
        with suppress(OSError):  # The first one that is not empty ends the loop.
            for path in created_directories:
                path.rmdir()


def is_transient_file(path: Path) -> bool:
    """Whether `path` is a lock file or the temporary file of an atomic write, either of which a kill leaves behind."""
    return path.name == LOCK_FILE or is_temporary_file(path)


def is_unused_directory(directory: Path) -> bool:
    """Whether `directory` is missing, or holds only transient files."""
    return not directory.exists() or (directory.is_dir() and all(map(is_transient_file, directory.iterdir())))
