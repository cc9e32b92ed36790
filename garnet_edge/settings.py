"""The base of every validated group of settings, and reading one from YAML."""

import io
from itertools import chain, repeat
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from garnet_edge.atomic import write_text
from garnet_edge.errors import ConfigError

MOST_YAML_BYTES = 100_000
DEEPEST_YAML = 20
# In entries of collections and characters of scalars. A file without aliases has fewer of those than bytes.
MAX_EXPANDED_YAML_SIZE = 2 * MOST_YAML_BYTES
MAX_DESCRIBED_ERRORS, MAX_MESSAGE_LENGTH = 30, 1000

T = TypeVar("T")
S = TypeVar("S", bound="Settings")


def fold_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Caseless = Annotated[T, BeforeValidator(fold_case)]
Positive = Annotated[float, Field(gt=0)]


def fold_keys(mapping: Any) -> Any:
    """Keys in any letter case mean the same."""
    if not isinstance(mapping, dict):
        return mapping
    folded = {fold_case(key): value for key, value in mapping.items()}
    if len(folded) < len(mapping):
        raise ValueError("a key is given twice, in different letter case")
    return folded


class Settings(BaseModel):
    """Immutable, and strict about unknown keys so that a typing error cannot pass for a default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True)

    @model_validator(mode="before")
    @classmethod
    def _fold_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        # A setting without a value means its default.
        return {
            key: value for key, value in fold_keys(given).items() if value is not None or key not in cls.model_fields
        }


def describe(error: ValidationError) -> str:
    """One line for each wrong setting, with its path."""
    lines = []
    for problem in error.errors()[:MAX_DESCRIBED_ERRORS]:
        path = ".".join(str(part) for part in problem["loc"])
        message = "unknown setting" if problem["type"] == "extra_forbidden" else problem["msg"]
        message = message.removeprefix("Value error, ")[:MAX_MESSAGE_LENGTH]
        if isinstance(problem["input"], str | int | float) and problem["type"] != "extra_forbidden":
            message += f" (got {problem['input']!r:.60})"
        lines.append(f"{path}: {message}" if path else message)
    return "\n".join(lines)


def format_yaml(content: dict[str, Any]) -> str:
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.sort_base_mapping_type_on_output, writer.width = False, 120  # type: ignore[assignment]
    writer.dump(content, text)
    return text.getvalue()


def write_yaml(path: Path, content: dict[str, Any], heading: str = "") -> None:
    write_text(path, heading + format_yaml(content))


def _require_bounded_expansion(root: Node) -> None:
    """Raise ValueError if `root` is too large or too deep once every alias is written out.

    An alias of one of its own ancestors is not followed. No schema accepts the cycle that it makes.
    """
    pending: list[tuple[Node, tuple[Node, ...]]] = [(root, ())]
    size = 0
    while pending:
        node, ancestors = pending.pop()
        size += len(node.value)
        if size > MAX_EXPANDED_YAML_SIZE:
            raise ValueError(f"its aliases expand to more than {MAX_EXPANDED_YAML_SIZE:,} values and characters.")
        # A merge key adds up to two levels that the result does not have.
        if len(ancestors) > 3 * DEEPEST_YAML:
            raise ValueError(f"its aliases nest more than {DEEPEST_YAML} levels deep.")
        if not isinstance(node, ScalarNode) and node not in ancestors:
            children = chain.from_iterable(node.value) if isinstance(node, MappingNode) else node.value
            pending += zip(children, repeat((*ancestors, node)))


def _create_yaml_reader() -> YAML:
    reader = YAML(typ="safe", pure=True)
    reader.max_depth = DEEPEST_YAML
    return reader


def load_settings(kind: type[S], path: Path) -> S:
    if path.stat().st_size > MOST_YAML_BYTES:
        raise ConfigError(f"{path} is larger than {MOST_YAML_BYTES // 1000} kB, so it is not a config.")
    try:
        source = path.read_bytes()
        if root := _create_yaml_reader().compose(source):
            _require_bounded_expansion(root)
        content = _create_yaml_reader().load(source)
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise ConfigError(f"{path} must hold 'name: value' lines, with names among: {', '.join(kind.model_fields)}.")
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        raise ConfigError(f"{path} is not a valid config:\n{describe(error)}") from None
