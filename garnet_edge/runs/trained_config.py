"""The settings that went into training, and how a config differs from them."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from garnet_edge.config import Config
from garnet_edge.data.names import normalize_column_name
from garnet_edge.options import Precision

MODEL_SECTIONS = ("model", "precision", "training")


def dump_trained_config(config: Config, is_embedded_sample: bool = False) -> dict[str, Any]:
    """The stated settings that went into training. For the user's files, `data` also gets the default columns."""
    content = config.model_dump(mode="json", exclude_unset=True, include={*MODEL_SECTIONS, "data"})
    if not is_embedded_sample:
        targets = {name: config.data.targets.get(name, name) for name in config.model.outputs}
        content["data"] = content.get("data", {}) | {"targets": targets, "shower": config.data.shower}
    return content


def _flatten_settings(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Each leaf's dotted key and value. An unstated precision field is left out, since it is not its default."""
    if isinstance(value, Precision):
        yield from ((f"{key}.{name}", stated) for name, stated in value.model_dump(exclude_unset=True).items())
    elif isinstance(value, BaseModel | dict):
        for name, item in dict(value).items():
            yield from _flatten_settings(f"{key}.{name}", item)
    elif isinstance(value, tuple) and value and isinstance(value[0], BaseModel):
        for index, item in enumerate(value):
            yield from _flatten_settings(f"{key}.{index}", item)
    else:
        yield key, value


def _get_model_settings(config: Config) -> dict[str, Any]:
    settings = {key: value for name in MODEL_SECTIONS for key, value in _flatten_settings(name, getattr(config, name))}
    return settings | {"precision.truncate": config.precision.truncate}


def format_change(key: str, actual: Any, trained: Any) -> str:
    actual_text, trained_text = ("not stated" if value is None else json.dumps(value) for value in (actual, trained))
    return f"{key} is {actual_text}, but was {trained_text} in training"


def _list_data_changes(trained: Config, config: Config) -> Iterator[str]:
    """A column that training did not name may be named later, so that the user's files can be read."""
    before, after = trained.data, config.data
    columns: dict[str, tuple[Any, Any]] = {
        f"targets.{name}": ([after.targets.get(name, name)], [column]) for name, column in before.targets.items()
    }
    if "shower" in before.model_fields_set:
        columns["shower"] = [after.shower], [before.shower]
    if before.features and after.features:
        columns["features"] = after.features, before.features
    for key, (actual, expected) in columns.items():
        if [*map(normalize_column_name, actual)] != [*map(normalize_column_name, expected)]:
            yield format_change(f"data.{key}", ", ".join(actual), ", ".join(expected))
    if before.keep_top is not None and after.keep_top is not None and before.ranking_feature != after.ranking_feature:
        yield format_change("data.keep_top", after.keep_top, before.keep_top)


def list_config_changes(trained_content: dict[str, Any], config: Config) -> list[str]:
    """A phrase for each key in which `config` differs from `trained_content`, a result of `dump_trained_config`."""
    trained = Config.model_validate(trained_content)
    before, after = _get_model_settings(trained), _get_model_settings(config)
    changed_keys = [key for key in before | after if before.get(key) != after.get(key)]
    return [
        *(format_change(key, after.get(key), before.get(key)) for key in changed_keys),
        *_list_data_changes(trained, config),
    ]
