"""What the C++ and the Verilog back ends share."""

import hashlib
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import jinja2
import numpy as np
from pydantic import BaseModel, Field, ValidationError

from garnet_edge.digests import DIGEST_RECORD, DigestRecord
from garnet_edge.errors import RunError
from garnet_edge.hardware.target import Target
from garnet_edge.saturation import Saturation

MANIFEST = "design.json"
SOURCE_STAMP = "converted_from.txt"
USER_CONSTRAINTS = {"lpf": "user_constraints.lpf", "xdc": "user_constraints.xdc"}

# Glob patterns in a project, where {name} is the project's name. An artifact could be deployed by mistake if stale.
BUILD_ARTIFACTS = ("build/{name}.bit", "vivado/{name}_*.dcp", "{name}_prj/*/impl/**/*.zip")
TOOL_FILES = (
    *(DIGEST_RECORD, SOURCE_STAMP, "vendor_build.json", "build_*.log", "tb_data/*_results.log"),
    *("{name}_prj/**/*", "vivado/*.rpt", "vivado_synth.rpt"),
)
# The files that can become obsolete in a project that was written before digests were recorded.
UNRECORDED_HLS_FILES = (
    *("firmware/{name}.cpp", "firmware/{name}.h", "firmware/weights.h"),
    *("{name}_host.h", "{name}_bridge.cpp", "{name}_test.cpp"),
)
UNRECORDED_RTL_FILES = (
    *("src/{name}_axis.v", "src/{name}_delays.v", "sim/{name}_testbench.sv"),
    *("constraints.lpf", "constraints.xdc", "build_vivado.tcl"),
)


@dataclass(frozen=True)
class Vectors:
    """The testbench's events. `expected` has a row for each: all outputs in order."""

    hits: np.ndarray
    counts: np.ndarray
    expected: np.ndarray
    saturation: Saturation


def outputs_in(rows: np.ndarray, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    """Each row holds all of an event's outputs, in order."""
    columns = np.split(rows, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1], axis=1)
    return {name: part.reshape(len(rows), *shape) for (name, shape), part in zip(shapes.items(), columns, strict=True)}


class ProjectManifest(BaseModel):
    project_name: str
    target: Target

    @classmethod
    def read(cls, project: Path) -> Self:
        try:
            return cls.model_validate_json((project / MANIFEST).read_bytes())
        except (OSError, ValidationError):
            raise RunError(f"{project} holds no complete firmware project. Convert the model again.") from None


def identifier(text: str) -> str:
    """A readable trace of a user's name. Numbers make identifiers unique, so this need not."""
    return "_".join(re.findall("[A-Za-z0-9]+", text))[:40].rstrip("_") or "layer"


def templates(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        undefined=jinja2.StrictUndefined,
        extensions=["jinja2.ext.do"],
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["identifier"] = identifier
    return environment


def read_sources(project: Path, paths: list[str]) -> dict[str, str]:
    try:
        return {path: (project / path).read_text(encoding="utf-8", errors="replace") for path in paths}
    except FileNotFoundError as error:
        raise RunError(f"{error.filename} is missing. Convert the model again.") from None


def digest_of(project: Path, paths: list[str]) -> str:
    return hashlib.sha256("\0".join(read_sources(project, paths).values()).encode()).hexdigest()


class _ManifestLayout(BaseModel):
    project_name: str = Field(pattern=r"^\w+$")
    modules: dict[Annotated[str, Field(pattern=r"^\w+$")], Any] | None = None


def load_project_record(project_directory: Path) -> DigestRecord:
    """Return the project's digest record. A project without one gets its generated paths, with unknown digests."""
    if (record := DigestRecord.load(project_directory)).digests:
        return record
    try:
        layout = _ManifestLayout.model_validate_json((project_directory / MANIFEST).read_bytes())
    except (OSError, ValidationError):
        return record
    patterns = list(UNRECORDED_HLS_FILES)
    if layout.modules is not None:
        patterns = [*UNRECORDED_RTL_FILES, *(f"src/{{name}}_{module}.v" for module in layout.modules)]
    paths = (pattern.format(name=layout.project_name) for pattern in patterns)
    return DigestRecord(project_name=layout.project_name, digests=dict.fromkeys(paths))


def list_user_files(project_directory: Path) -> list[Path]:
    """Return the files under `project_directory` that the user edited or added, including those in `backup/`.

    A file without a recorded digest cannot be shown to be unmodified, so every source of a project written before
    digests were recorded is listed. Build products and logs are not listed. A missing directory gives an empty list.
    """
    files = {path for path in project_directory.rglob("*") if not path.is_dir() or path.is_symlink()}
    # hls4ml's default layout has the Verilog project inside the HLS project.
    for directory in {project_directory, *(path.parent for path in files if path.name == DIGEST_RECORD)}:
        record = load_project_record(directory)
        files -= {directory / name for name in record.digests if record.is_unmodified(directory, name)}
        for pattern in (*BUILD_ARTIFACTS, *TOOL_FILES) if record.project_name else ():
            files -= set(directory.glob(pattern.format(name=record.project_name)))
    return sorted(files)
