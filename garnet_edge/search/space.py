"""The designs that a search may try, and the config of each."""

import math
from collections.abc import Collection, Iterator, Mapping
from itertools import takewhile
from typing import Any, get_args

from pydantic import ValidationError

from garnet_edge.config import Config
from garnet_edge.errors import ConfigError
from garnet_edge.hardware.limits import ROUNDING
from garnet_edge.hardware.target import MOST_LANES
from garnet_edge.options import Potential
from garnet_edge.search.settings import Space
from garnet_edge.settings import describe

# A value for each setting that varies. None for `lanes` leaves them to the budget.
Design = dict[str, Any]
Choices = dict[str, list[Any]]
Node = dict[str, Any]

GRAPH_LAYERS = ("garnet", "gravnet")
OF_LAYERS = ("aggregators", "dimensions", "neighbours", "potential")
BITS = {"activation_bits": "activations", "weight_bits": "weights"}


def _nodes(layers: list[Node]) -> Iterator[Node]:
    for node in layers:
        yield node
        yield from _nodes(node.get("layers", []))


def _stack(layers: list[Node]) -> slice:
    """What `depth` counts: the first block, or else the first graph layers that follow each other."""
    first = next((number for number, node in enumerate(layers) if node["type"] in ("block", *GRAPH_LAYERS)), None)
    if first is None or layers[first]["type"] == "block":
        return slice(0, 0) if first is None else slice(first, first + 1)
    following = takewhile(lambda node: node["type"] in GRAPH_LAYERS and "inputs" not in node, layers[first + 1 :])
    return slice(first, first + 1 + len(list(following)))


def _set_depth(layers: list[Node], depth: int) -> None:
    *earlier, last = stack = layers[_stack(layers)]
    if last["type"] == "block":
        last["repeat"] = depth
        return
    inputs = stack[0].pop("inputs", None)
    copy = {key: value for key, value in stack[0].items() if key not in ("name", "collapse")}
    stack = [*[*earlier, *(dict(copy) for _ in range(depth))][: depth - 1], last]
    layers[_stack(layers)] = [stack[0] | ({"inputs": inputs} if inputs else {}), *stack[1:]]


def _content(config: Config) -> dict[str, Any]:
    return config.model_dump(mode="json", exclude_unset=True, exclude={"search"})


def own_design(config: Config) -> Design:
    """The config's own values, for the settings that it has."""
    layers, nodes = _content(config)["model"]["layers"], [node for _, node, _ in config.model.wiring()]
    design: Design = {"width": 1.0} if any(hasattr(node, "units") for node in nodes) else {}
    if stack := layers[_stack(layers)]:
        design["depth"] = stack[0].get("repeat", len(stack))
    for name in OF_LAYERS:
        design |= next(({name: getattr(node, name)} for node in nodes if hasattr(node, name)), {})
    design |= {name: getattr(config.precision, field) for name, field in BITS.items()}
    design["lanes"] = config.hardware.lanes if "lanes" in config.hardware.model_fields_set else None
    return design | {"max_lut": config.budget.max_lut}


def config_of(config: Config, design: Mapping[str, Any]) -> dict[str, Any]:
    """The content of a config file."""
    content, own = _content(config), own_design(config)
    # A width in a design is stated even if it equals the default, since an unstated one would be automatic.
    changes = {name: value for name, value in design.items() if value != own[name] or name in BITS}
    layers = content["model"]["layers"]
    if "depth" in changes:
        named = {node.get("name") for node in _nodes(layers)} | {"hits"}
        readers = [*_nodes(layers), *content["model"]["outputs"].values()]
        if unnamed := {source for node in readers for source in node.get("inputs", ())} - named:
            raise ConfigError(f"another depth would move '{min(unnamed)}'. Give that layer a name.")
        _set_depth(layers, changes["depth"])
    for node in _nodes(layers):
        node |= {
            name: max(round(node[name] * changes.get("width", 1)), 1) for name in node.keys() & {"units", "features"}
        }
        # Only a potential may be left at its default.
        has = node.keys() | ({"potential"} if node["type"] in GRAPH_LAYERS else set())
        node |= {name: changes[name] for name in OF_LAYERS if name in changes and name in has}
    places = {name: ("precision", field) for name, field in BITS.items()}
    for name, (section, field) in (places | {"lanes": ("hardware", "lanes"), "max_lut": ("budget", "max_lut")}).items():
        if name in changes:
            content.setdefault(section, {})[field] = changes[name]
    try:
        Config.model_validate(content)
    except ValidationError as error:
        raise ConfigError(describe(error)) from None
    return content


def _usual_choices(config: Config, own: Design) -> Choices:
    """Around the config's own values."""
    choices: Choices = {"width": [0.5, 0.75, 1.5], "potential": list(get_args(Potential))}
    steps = {"depth": (-1, 1), "activation_bits": (-2, -1, 1), "weight_bits": (-2, -1, 1)}
    choices |= {name: [own[name] + step for step in steps[name]] for name in steps if isinstance(own.get(name), int)}
    shares = dict.fromkeys(("aggregators", "dimensions", "neighbours"), (0.5, 1.5)) | {"max_lut": (0.5, 0.75)}
    choices |= {name: [round(own[name] * share) for share in shares[name]] for name in shares if own.get(name)}
    hardware, interval, capacity = config.hardware, config.budget.max_interval_ns, config.model.capacity
    if interval and not own["lanes"]:
        fewest = capacity / max(math.floor(interval * ROUNDING / hardware.clock_ns), 1)
        choices["lanes"] = [math.ceil(fewest * factor) for factor in (1.25, 1.5)]
    else:
        choices["lanes"] = [round(hardware.lanes * factor) for factor in (0.5, 2)]
    choices["lanes"] = [lanes for lanes in choices["lanes"] if 1 <= lanes <= min(capacity, MOST_LANES)]
    return choices


def _is_possible(config: Config, name: str, value: Any) -> bool:
    try:
        Space.model_validate({name: value})
        config_of(config, {name: value})
    except (ConfigError, ValidationError):
        return False
    return True


def choices_of(config: Config, varied: Collection[str] = ()) -> Choices:
    """Each setting's values, in order. Those that the config states are checked, so that a search fails at once.

    Automatic widths stay automatic by default, unless a search that is being resumed has `varied` them.
    """
    own, stated = own_design(config), config.search.stated
    for name, values in stated.items():
        if name not in own:
            raise ConfigError(f"search.{name} is given, but no layer of the model has that.")
        for value in values:
            try:
                config_of(config, {name: value})
            except ConfigError as error:
                raise ConfigError(f"search.{name} cannot be {value}: {error}") from None
    automatic = {name for name, field in BITS.items() if field not in config.precision.model_fields_set} - set(varied)
    usual = {name: values for name, values in _usual_choices(config, own).items() if name in own.keys() - automatic}
    choices = stated or {
        name: [own[name], *(value for value in values if _is_possible(config, name, value))]
        for name, values in usual.items()
    }
    return {
        name: sorted(set(choices[name]), key=lambda value: value or 0) for name in Space.model_fields if name in choices
    }
