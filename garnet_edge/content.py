"""What was compiled or derived, kept in the user's cache under a digest of all that it was made from."""

import hashlib
import os
import pickle
import shutil
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from garnet_edge.digests import hash_file, hash_text
from garnet_edge.machine import cache_folder

EXACT_LIBRARIES = ("alkaid", "hls4ml", "keras", "qkeras-v3", "tensorflow")
MOST_BYTES = 2**31

T = TypeVar("T")


@cache
def own_digest() -> str:
    """Of this package's code, and of the versions of the libraries that bit-exactness rests on."""
    digest = hashlib.sha256(str([version(name) for name in EXACT_LIBRARIES]).encode())
    for path in sorted(Path(__file__).parent.rglob("*")):
        if path.suffix in (".py", ".jinja", ".cpp"):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _make_room(folder: Path) -> None:
    """Drops what has gone unused for longest."""
    total = 0
    with suppress(FileNotFoundError):  # Another process is doing the same.
        for status, path in sorted(((it.stat(), it) for it in folder.iterdir()), key=lambda it: -it[0].st_mtime):
            total += status.st_size
            if total > MOST_BYTES and not path.is_dir():
                path.unlink()


def _get_entry_prefix(kind: str, recipe: str) -> Path:
    """An entry's name is this prefix and then its checksum, so that one rename publishes both."""
    return cache_folder() / "parts" / f"{kind}-{hash_text(recipe)[:32]}"


def _compute_checksum(path: Path) -> str:
    """It covers the permission to execute, without which a cached program is unusable."""
    return hash_file(path)[:16] + ("x" if path.stat().st_mode & stat.S_IXUSR else "")


def find_cached_file(kind: str, recipe: str) -> Path | None:
    """Return the intact entry for `recipe`, or None. A damaged entry is deleted."""
    prefix = _get_entry_prefix(kind, recipe)
    for path in prefix.parent.glob(f"{prefix.name}-*"):
        with suppress(OSError):
            if path.is_file() and path.name == f"{prefix.name}-{_compute_checksum(path)}":
                os.utime(path)
                return path
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
    return None


def cached_file(kind: str, recipe: str, make: Callable[[Path], object]) -> Path:
    """`make` writes the file, unless an intact one of this `recipe` is there."""
    if path := find_cached_file(kind, recipe):
        return path
    prefix = _get_entry_prefix(kind, recipe)
    # Private, because what lies here is run.
    prefix.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _make_room(prefix.parent)
    with TemporaryDirectory(dir=prefix.parent, prefix=".") as temporary_directory:
        temporary_path = Path(temporary_directory, prefix.name)
        make(temporary_path)
        return temporary_path.replace(f"{prefix}-{_compute_checksum(temporary_path)}")


def cached_value(kind: str, recipe: str, make: Callable[[], T]) -> T:
    """For what this package's code derives from `recipe`."""
    path = cached_file(kind, own_digest() + recipe, lambda draft: draft.write_bytes(pickle.dumps(make())))
    return pickle.loads(path.read_bytes())
