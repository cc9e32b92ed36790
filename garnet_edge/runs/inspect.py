"""Looking into a user's file."""

from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from garnet_edge.config import Config
from garnet_edge.data.layout import Layout
from garnet_edge.data.splits import load_splits
from garnet_edge.data.survey import PLACEHOLDER_OUTPUT, Survey, survey
from garnet_edge.errors import DataError
from garnet_edge.runs.outputs import require_replaceable
from garnet_edge.settings import describe, write_yaml

HEADING = "# A guess from the file's columns. Check the features, which must not include any truth, and the outputs.\n"


def _find_refusal(found: Survey, file: Path) -> str | None:
    """The reason for which `run` would refuse the proposed config with `file`, or None."""
    try:
        config = Config.model_validate(found.config())
        if PLACEHOLDER_OUTPUT in config.model.outputs:
            return f"No column looks like a target. Replace {PLACEHOLDER_OUTPUT} in model.outputs with one."
        load_splits(config, file)
    except ValidationError as error:
        return describe(error)
    except DataError as error:
        return str(error)
    return None


def inspect(file: Path, out: Path, layout: Layout | None = None, overwrite: bool = False) -> tuple[Survey, bool]:
    """What the file holds, and whether a config for it was written to `out`."""
    found = survey(file, layout or Layout())
    if out.exists() and (not overwrite or out.samefile(file)):
        return found, False
    require_replaceable(out, overwrite, [file])
    found = replace(found, refusal=_find_refusal(found, file))
    out.parent.mkdir(parents=True, exist_ok=True)
    write_yaml(out, found.config(), HEADING)
    return found, True
