"""Matching the names in a config with those in a file."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from garnet_edge.errors import DataError

MAX_LISTED_NAMES = 60


def normalize_column_name(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.strip().lower())


def find_column(columns: Sequence[str], *names: str) -> str | None:
    """The first of `names` among `columns`: as given, in another letter case, or at the end of a path."""
    for name in names:
        for is_same in (
            lambda key, name=name: key == name,
            lambda key, name=name: normalize_column_name(key) == normalize_column_name(name),
            lambda key, name=name: key.lower().endswith(f"/{name.lower()}"),
        ):
            if len(matches := list(filter(is_same, columns))) > 1:
                raise DataError(f"{' and '.join(map(repr, matches))} could both be '{name}'. Rename one.")
            if matches:
                return matches[0]
    return None


def find_nearest_name(candidates: Sequence[str], name: str, min_similarity: float = 0) -> str | None:
    """The candidate most like `name`, by its whole path or its last part. `min_similarity` is from 0 to 1."""
    by_spelling = {
        normalize_column_name(spelling): candidate
        for candidate in reversed(candidates)
        for spelling in (candidate.rpartition("/")[2], candidate)
    }
    matches = get_close_matches(normalize_column_name(name), by_spelling, 1, min_similarity)
    return by_spelling[matches[0]] if matches else None


def format_names(names: Sequence[str]) -> str:
    return ", ".join(names[:MAX_LISTED_NAMES]) or "nothing"


def create_missing_name_error(kind: str, name: str, candidates: Sequence[str], setting: str | None = None) -> DataError:
    """The error for a column, tree or group `name` that a file lacks. `setting` is the key or flag that gave it."""
    nearest = find_nearest_name(candidates, name)
    return DataError(
        f"it has no {kind} '{name}'. It has: {format_names(candidates)}."
        + (f" The nearest match is '{nearest}'." if nearest else "")
        + (f" Check {setting}." if setting else "")
    )


def require_column(columns: Sequence[str], name: str, setting: str | None = None) -> str:
    found = find_column(columns, name)
    if found is None:
        raise create_missing_name_error("column", name, columns, setting)
    return found
