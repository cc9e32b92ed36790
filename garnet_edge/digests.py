"""The record of the files that were generated in a directory, by which later edits and additions are recognized."""

import hashlib
from pathlib import Path, PurePosixPath
from typing import Self

from pydantic import BaseModel, ValidationError, field_validator

DIGEST_RECORD = ".generated.json"


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


class DigestRecord(BaseModel):
    """The SHA-256 digest of each file as it was generated, by relative path. None stands for an unknown digest."""

    project_name: str | None = None
    digests: dict[str, str | None] = {}

    @field_validator("digests")
    @classmethod
    def _validate_paths(cls, digests: dict[str, str | None]) -> dict[str, str | None]:
        for path in map(PurePosixPath, digests):
            if path.is_absolute() or ".." in path.parts:
                raise ValueError(f"path {path} is outside the directory")
        return digests

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Return the record in `directory`, or an empty record if it is missing or invalid."""
        try:
            return cls.model_validate_json((directory / DIGEST_RECORD).read_bytes())
        except (OSError, ValidationError):
            return cls()

    def serialize(self) -> str:
        return self.model_dump_json(indent=2, exclude_none=True) + "\n"

    def is_unmodified(self, directory: Path, relative_path: str) -> bool:
        """Return whether the file exists and has the content that was generated."""
        path, digest = directory / relative_path, self.digests.get(relative_path)
        return digest is not None and path.is_file() and hash_file(path) == digest
