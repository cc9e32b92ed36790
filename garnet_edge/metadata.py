"""Reading the JSON file by which a run directory or a search directory is recognized."""

import json
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from garnet_edge.errors import RunError

M = TypeVar("M", bound=BaseModel)


def read_metadata(path: Path, schema: type[M], max_format_version: int) -> M | None:
    """The content of `path`, or None if it is missing or does not follow `schema`. A newer format raises RunError."""
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, RecursionError):
        content = json.loads(path.read_bytes())
        version = content.get("format_version") if isinstance(content, dict) else None
        if isinstance(version, int) and version > max_format_version:
            raise RunError(f"{path.parent} was made by a newer garnet-edge (format {version}). Upgrade.")
        return schema.model_validate(content)
    return None
