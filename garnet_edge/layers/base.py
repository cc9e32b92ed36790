"""What all our layers share: finding the real hits, choosing the arithmetic, and saving."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeVar, get_args

import keras
from keras import ops

from garnet_edge.layers.arrays import Array, Arrays
from garnet_edge.layers.keras_arrays import KerasArrays
from garnet_edge.layers.parts import Linear, Rounding
from garnet_edge.layers.tables import RECIPROCAL_BITS
from garnet_edge.layers.widths import TensorWidth, add_prefix
from garnet_edge.options import Precision

T = TypeVar("T")
Shape = tuple[int | None, ...]

register = keras.saving.register_keras_serializable(package="garnet_edge")


def choice(argument: str, value: T, allowed: Any) -> T:
    if value not in get_args(allowed):
        raise ValueError(f"{argument} must be one of {', '.join(get_args(allowed))}; got {value!r}")
    return value


def choices(argument: str, values: Any, allowed: Any) -> tuple[Any, ...]:
    picked = (values,) if isinstance(values, str) else tuple(values)
    if not picked or len(set(picked)) < len(picked):
        raise ValueError(f"{argument} must name one or more of {', '.join(get_args(allowed))}, each once")
    return tuple(choice(argument, value, allowed) for value in picked)


def positive(argument: str, value: int) -> int:
    if int(value) != value or value < 1:
        raise ValueError(f"{argument} must be a positive whole number; got {value!r}")
    return int(value)


class EventLayer(keras.Layer):
    """A layer on [events, hits, features], called on `x` or on `[x, n_hits]`.

    Subclasses give `create` and `forward`, and list their constructor's arguments in `saved`. `widths` overrides
    `precision` for single tensors, by the names in `list_widths`.
    """

    saved: ClassVar[tuple[str, ...]] = ()
    needs_hits: ClassVar[bool] = True

    def __init__(
        self,
        precision: Precision | dict[str, Any] | None = None,
        widths: Mapping[str, int] | None = None,
        **keras_arguments: Any,
    ) -> None:
        # Autocast would round the counts and the exact results of a float64 layer.
        super().__init__(autocast=False, **keras_arguments)
        self.precision = None if precision is None else Precision.model_validate(precision)
        self.widths = dict(widths or {})
        self.reciprocal_precision = self.precision
        self.supports_masking = True

    @property
    def divides(self) -> bool:
        """Whether `forward` multiplies by a reciprocal, which `reciprocal_precision` rounds."""
        return "mean" in getattr(self, "aggregations", ())

    def list_widths(self) -> dict[str, TensorWidth]:
        """Return the tensors of the built layer that have a bit width, by name."""
        widths: dict[str, TensorWidth] = {}
        if self.precision is None:
            return widths
        for part in self._flatten_layers(include_self=False, recursive=False):
            if isinstance(part, Linear | Rounding):
                widths |= add_prefix(part.name, part.list_widths())
        if self.divides:
            choices = range(2, RECIPROCAL_BITS + 1)
            widths["reciprocal"] = TensorWidth("activations", choices, 1, self._set_reciprocal_bits)
        return widths

    def _set_reciprocal_bits(self, bits: int) -> None:
        self.reciprocal_precision = Precision(activations=bits)

    def set_width(self, name: str, bits: int) -> None:
        """Give the tensor `name` a width of its own, which is saved with the layer."""
        widths = self.list_widths()
        if name not in widths or bits not in widths[name].choices:
            raise ValueError(f"Layer '{self.name}' has no tensor {name!r} that takes {bits!r} bits")
        widths[name].set_bits(bits)
        self.widths[name] = bits

    def create(self, channels: int) -> None:
        """Creates the parts, for inputs of this many channels."""
        raise NotImplementedError

    def forward(self, xp: Arrays, x: Array) -> Array:
        """The layer's arithmetic, on the array namespace `xp`."""
        raise NotImplementedError

    def output_shape_for(self, shape: Shape) -> Shape:
        return shape

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        # QActivation, among others, drops the Keras mask. Wiring the count in keeps padding out whatever lies between.
        if isinstance(inputs, keras.KerasTensor) and len(inputs.shape) == 3:
            count = _count_upstream(inputs)
            inputs = inputs if count is None else [inputs, count]
        return super().__call__(inputs, *args, **kwargs)

    def build(self, input_shape: Any) -> None:
        shape = _first_shape(input_shape)
        if len(shape) not in ((3,) if self.needs_hits else (2, 3)) or None in shape[1:]:
            raise ValueError(f"Layer '{self.name}' takes [events, hits, features] of fixed size; got shape {shape}")
        self.create(shape[-1])
        for name, bits in list(self.widths.items()):
            self.set_width(name, bits)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return self.output_shape_for(_first_shape(input_shape))

    def call(self, inputs: Any, mask: Any = None, training: bool | None = None) -> Array:
        x = inputs[0] if isinstance(inputs, list | tuple) else inputs
        # float32 holds 24 bits, too few for exact sums. Training can do without them; the defining inference cannot.
        dtype = "float64" if self.precision is not None and not training else self.compute_dtype
        real = _real_hits(inputs, mask)
        if real is None and len(x.shape) == 3:
            real = ops.ones_like(x[..., 0], dtype="bool")
        xp = KerasArrays(real, dtype, bool(training))
        # Cleared first, because a NaN in the padding would reach the gradients even through a later mask.
        y = self.forward(xp, xp.clear_padding(ops.cast(x, dtype)))
        return ops.cast(y, self.compute_dtype)

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Array | None:
        first = keras.tree.flatten(inputs)[0]
        # A symbolic mask would put operations into the graph that hls4ml cannot parse. Masks flow when it runs.
        if isinstance(first, keras.KerasTensor) or len(self.output_shape_for(first.shape)) != 3:
            return None
        return _real_hits(inputs, previous_mask)

    def get_config(self) -> dict[str, Any]:
        precision = None if self.precision is None else self.precision.model_dump()
        config = {**super().get_config(), **{name: getattr(self, name) for name in self.saved}, "precision": precision}
        # Omitted when empty, so that a stored model keeps its hash.
        return config | ({"widths": dict(self.widths)} if self.widths else {})


def _first_shape(shapes: Sequence[Any]) -> Any:
    return tuple(shapes[0] if isinstance(shapes[0], list | tuple) else shapes)


def _real_hits(inputs: Any, mask: Any) -> Array | None:
    if not isinstance(inputs, list | tuple):
        return mask
    x, count = inputs
    return ops.arange(x.shape[1], dtype="float32") < ops.cast(ops.reshape(count, (-1, 1)), "float32")


def layers_upstream(x: keras.KerasTensor) -> Iterator[Any]:
    """The calls that `x` comes from, nearest first, of our layers and of models that hold them."""
    pending, seen = [x], {id(x)}
    for tensor in pending:
        if not hasattr(tensor, "_keras_history"):
            continue
        operation, node_index, _ = tensor._keras_history
        node = operation._inbound_nodes[node_index]
        if isinstance(operation, keras.Layer) and any(isinstance(x, EventLayer) for x in operation._flatten_layers()):
            yield node
        pending += [source for source in node.input_tensors if id(source) not in seen]
        seen.update(id(source) for source in node.input_tensors)


def _count_upstream(x: keras.KerasTensor) -> keras.KerasTensor | None:
    node = next(layers_upstream(x), None)
    # Behind a nested model the count is out of reach, and its mask comes out when it runs.
    if node is not None and isinstance(node.operation, EventLayer) and len(node.input_tensors) == 2:
        return node.input_tensors[1]
    return None
