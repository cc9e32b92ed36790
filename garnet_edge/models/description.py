"""A model as the `model` section of a config describes it."""

import re
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from garnet_edge.options import Activation, Aggregation, MeanOver, Metric, Pooling, Potential, Precision
from garnet_edge.settings import Caseless, Settings, fold_case, fold_keys

HITS = "hits"
RESERVED = (HITS, "n_hits", "shower")
MOST_HITS = 4096
MOST_LAYERS = 200

T = TypeVar("T")


def _each_once(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values or len(set(values)) < len(values):
        raise ValueError("give one or more, each once")
    return values


def _usable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", name):
        raise ValueError(
            "TensorFlow takes names of letters, digits, '_', '.' and '-' that begin with a letter or digit"
        )
    return name


Name = Annotated[str, AfterValidator(_usable_name)]
Size = Annotated[int, Field(ge=1, le=1024)]
OneOrMore = Annotated[
    tuple[T, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
    AfterValidator(_each_once),
]


class Node(Settings):
    """`inputs` defaults to the layer before, and several are concatenated. `precision` overrides the model's."""

    name: Name | None = None
    inputs: OneOrMore[Name] | None = None
    precision: Precision = Precision()

    def options(self) -> dict[str, Any]:
        return self.model_dump(exclude={"type", *Node.model_fields})


class DenseNode(Node):
    type: Literal["dense"]
    units: Size
    activation: Caseless[Activation] = "linear"


class BatchNormNode(Node):
    type: Literal["batch_norm"]


class GraphNode(Node):
    features: Size
    units: Size
    aggregations: OneOrMore[Caseless[Aggregation]] = ("mean", "max")
    activation: Caseless[Activation] = "tanh"
    concatenate_input: bool = True


class GarNetNode(GraphNode):
    type: Literal["garnet"]
    aggregators: Size
    potential: Caseless[Potential] = "exp"
    mean_over: Caseless[MeanOver] = "count"
    collapse: bool = False


class GravNetNode(GraphNode):
    type: Literal["gravnet"]
    neighbours: Size
    dimensions: Size
    potential: Caseless[Potential] = "gaussian"
    metric: Caseless[Metric] = "euclidean"


class PoolNode(Node):
    type: Literal["pool", "exchange"]
    aggregations: OneOrMore[Caseless[Pooling]] = ("mean",)
    mean_over: Caseless[MeanOver] = "count"


class BlockNode(Settings):
    """Layers that are repeated, each time with weights of their own, on the result of the time before."""

    type: Literal["block"]
    name: Name | None = None
    repeat: int = Field(1, ge=1, le=MOST_LAYERS)
    # Whether it gives the results of all its repeats, or only the last.
    concatenate: bool = False
    layers: tuple["Entry", ...] = Field(min_length=1)


def _fold_type(node: Any) -> Any:
    node = fold_keys(node)
    return {**node, "type": fold_case(node["type"])} if isinstance(node, dict) and "type" in node else node


AnyNode = DenseNode | BatchNormNode | GarNetNode | GravNetNode | PoolNode
Entry = Annotated[Annotated[AnyNode | BlockNode, Field(discriminator="type")], BeforeValidator(_fold_type)]
Names = tuple[str, ...]
TOO_MANY_LAYERS = f"a model has at most {MOST_LAYERS} layers, repeats included"


def _not_too_many(entries: Any) -> Any:
    """Before they are read: with YAML's aliases, a short file can nest millions."""
    pending = [entries]
    for group in pending:
        for entry in group if isinstance(group, list | tuple) else ():
            pending.append(fold_keys(entry).get("layers") if isinstance(entry, dict) else None)
        if len(pending) > 2 * MOST_LAYERS:
            raise ValueError(TOO_MANY_LAYERS)
    return entries


class _Unrolling:
    """Writes blocks out. A name inside a repeated block gets the repeat's number, and `inputs` means its latest."""

    def __init__(self, entries: tuple[Entry, ...]) -> None:
        self.layers: list[tuple[str, AnyNode, Names]] = []
        self.latest: dict[str, Names] = {}
        self.last = self._add(entries, (HITS,), "")

    def resolve(self, inputs: Names | None) -> Names:
        return tuple(source for given in inputs or () for source in self.latest.get(given, (given,)))

    def _add(self, entries: tuple[Entry, ...], before: Names, suffix: str) -> Names:
        for node in entries:
            before = self._block(node, before, suffix) if node.type == "block" else self._layer(node, before, suffix)
            if node.name:
                self.latest[node.name] = before
        return before

    def _block(self, block: BlockNode, before: Names, suffix: str) -> Names:
        if block.name in (HITS, *(name for name, _, _ in self.layers)):
            raise ValueError(f"the name '{block.name}' is already taken")
        results: Names = ()
        for number in range(1, block.repeat + 1):
            before = self._add(block.layers, before, f"{suffix}_{number}" if block.repeat > 1 else suffix)
            results += before
        return results if block.concatenate else before

    def _layer(self, node: AnyNode, before: Names, suffix: str) -> Names:
        if len(self.layers) == MOST_LAYERS:
            raise ValueError(TOO_MANY_LAYERS)
        name = node.name + suffix if node.name else f"{node.type}_{len(self.layers) + 1}"
        self.layers.append((name, node, self.resolve(node.inputs) or before))
        return (name,)


class Output(Settings):
    """Trained on the data column of the same name: one value an event or a hit, or for `fractions` several a hit."""

    task: Caseless[Literal["regression", "classification", "value", "fractions"]]
    per_hit: bool = False
    inputs: OneOrMore[Name] | None = None
    weight: float = Field(1.0, gt=0)
    precision: Precision = Precision()

    @property
    def on_hits(self) -> bool:
        return self.per_hit or self.task == "fractions"


class ModelDescription(Settings):
    capacity: int = Field(128, ge=1, le=MOST_HITS)
    # The feature that `fractions` are shares of.
    energy_column: int = Field(0, ge=0)
    raw_inputs: bool = False
    # An imported model's layers are in its files alone.
    imported: bool = False
    layers: Annotated[tuple[Entry, ...], BeforeValidator(_not_too_many)] = ()
    outputs: dict[Name, Output] = Field(default_factory=dict, max_length=64)

    def wiring(self) -> list[tuple[str, AnyNode, Names]]:
        """Each layer's name, description and inputs."""
        return _Unrolling(self.layers).layers

    def inputs_of(self, output: Output) -> Names:
        """By default, the last layer."""
        unrolled = _Unrolling(self.layers)
        return unrolled.resolve(output.inputs) or unrolled.last

    @model_validator(mode="after")
    def _connects(self) -> Self:
        if self.imported:
            return self
        if not self.layers or not self.outputs:
            raise ValueError("a model needs `layers` and `outputs`")
        wiring = self.wiring()
        names = [*(name for name, _, _ in wiring), *self.outputs]
        # Building adds a layer before each concatenating layer and each regression output.
        added = {"raw_hits", *(f"{name}_inputs" for name in names), *(f"{name}_unscaled" for name in self.outputs)}
        if taken := added.intersection(names):
            raise ValueError(f"the name '{min(taken)}' is already taken")
        per_hit = {HITS: True}

        def levels_of(reader: str, inputs: Names) -> set[bool]:
            if unknown := [source for source in inputs if source not in per_hit]:
                raise ValueError(f"{reader} reads '{unknown[0]}', which is not an earlier layer")
            return {per_hit[source] for source in inputs}

        for name, node, inputs in wiring:
            if name in (*per_hit, *RESERVED, *self.outputs):
                raise ValueError(f"the name '{name}' is already taken")
            levels = levels_of(f"layer '{name}'", inputs)
            if levels != {True} and (len(levels) > 1 or not isinstance(node, DenseNode | BatchNormNode)):
                raise ValueError(f"layer '{name}' works on hits, but one of its inputs is already pooled")
            per_hit[name] = levels == {True} and node.type != "pool" and not (node.type == "garnet" and node.collapse)
        read = {source for _, _, inputs in wiring for source in inputs}
        for name, output in self.outputs.items():
            read.update(inputs := self.inputs_of(output))
            levels = levels_of(f"output '{name}'", inputs)
            if output.on_hits and levels != {True}:
                raise ValueError(f"output '{name}' has values for each hit, but what it reads is already pooled")
            if not output.on_hits and levels != {False}:
                raise ValueError(
                    f"output '{name}' is one value an event, so it must follow a 'pool' or collapse, or be `per_hit`"
                )
        if unread := [name for name in per_hit if name not in read]:
            raise ValueError(f"no layer reads '{unread[0]}'")
        folded = [name.lower() for name in (*RESERVED, *self.outputs)]
        if len(set(folded)) < len(folded):
            raise ValueError(f"outputs must differ by more than letter case, and from {', '.join(RESERVED)}")
        return self
