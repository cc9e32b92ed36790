"""The check that precedes writing a file that the user named with `--out`."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from garnet_edge.errors import RunError
from garnet_edge.runs.folder import CONTENTS, RECORD, read_record
from garnet_edge.runs.lock import LOCK_FILE
from garnet_edge.runs.swap import STAGING
from garnet_edge.search import record as search_record

RUN_ENTRIES = (RECORD, *CONTENTS, LOCK_FILE, STAGING.name)
SEARCH_ENTRIES = (search_record.RECORD, search_record.PLOT, search_record.TABLES, LOCK_FILE, STAGING.name)


def _find_owner(path: Path, may_be_inside_project: bool) -> Path | None:
    """The run or search directory that has `path` as one of its own entries, or below one."""
    for directory in path.parents:
        name, *subpath = path.relative_to(directory).parts
        if subpath and may_be_inside_project and name != STAGING.name:
            continue
        if name in RUN_ENTRIES and read_record(directory):
            return directory
        is_search_entry = name in SEARCH_ENTRIES or (not subpath and re.fullmatch(r"trial-\d+", name))
        if is_search_entry and search_record.read_search_record(directory):
            return directory
    return None


def require_replaceable(
    path: Path,
    overwrite: bool,
    inputs: Iterable[Path | None] = (),
    is_own_output: Callable[[Path], bool] = lambda _: False,
) -> None:
    """Raise RunError unless a command may write the file `path`.

    One of `inputs`, or a file of a run or a search, is never replaced. Any other is replaced if `overwrite` is set,
    or if `is_own_output` recognizes it as the command's earlier output.
    """
    if path.is_dir():
        raise RunError(f"{path} is a directory. Choose another --out.")
    if path.exists() and any(file and file.exists() and path.samefile(file) for file in inputs):
        raise RunError(f"{path} is an input of this command. Choose another --out.")
    is_free = not os.path.lexists(path) or (path.is_file() and is_own_output(path))
    for resolved_path in (path.parent.resolve() / path.name, path.resolve()):
        if owner := _find_owner(resolved_path, may_be_inside_project=is_free):
            raise RunError(f"{path} belongs to the run folder or search folder {owner}. Choose another --out.")
    if not (is_free or overwrite):
        raise RunError(f"{path} exists. Choose another --out, or replace it with --overwrite.")
