"""A model's first layer."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from keras import ops

from garnet_edge.fixed_point import lowest_bit
from garnet_edge.layers.arrays import Array, Arrays
from garnet_edge.layers.backend import backend
from garnet_edge.layers.base import EventLayer, register
from garnet_edge.layers.parts import ACTIVATION_BIT_COST
from garnet_edge.layers.quantizers import Quantizer
from garnet_edge.layers.widths import INPUT_WIDTHS, TensorWidth
from garnet_edge.options import Precision

# With more features, all share one width.
MAX_FEATURES_WITH_OWN_WIDTH = 16


@register
class Hits(EventLayer):
    """Takes `[hits, n_hits]` and gives `(hits - offset) * scale`, with zeros for padding and the Keras mask set.

    With a precision it rounds and saturates the result, which is what the firmware takes in. If the hits are `raw`
    whole numbers, it takes them as they are: the scale then only places the binary point.

    `limits` has, for each feature, None or a power of two at which the scaled value saturates, in float as well.
    """

    saved = ("scale", "offset", "raw")

    def __init__(
        self,
        scale: float | Sequence[float] = 1.0,
        offset: float | Sequence[float] = 0.0,
        precision: Precision | None = None,
        raw: bool = False,
        limits: Sequence[float | None] | None = None,
        **keras_arguments: Any,
    ) -> None:
        super().__init__(precision, **keras_arguments)
        self.scale = np.asarray(scale, float).tolist()
        self.raw = raw
        self.offset = np.asarray(offset, float).tolist()
        self.limits = None if limits is None else list(limits)

    def build(self, input_shape: Any) -> None:
        if len(input_shape) != 2 or not isinstance(input_shape[0], list | tuple):
            raise ValueError(f"Layer '{self.name}' takes two inputs: [hits, n_hits]")
        super().build(input_shape)

    def create(self, channels: int) -> None:
        for argument, values in (("scale", self.scale), ("offset", self.offset)):
            if np.shape(values) not in ((), (channels,)) or not np.isfinite(values).all():
                raise ValueError(f"Layer '{self.name}' needs one finite {argument}, or {channels}; got {values}")
        self.scales = np.broadcast_to(np.array(self.scale), channels)
        self.offsets = np.broadcast_to(np.array(self.offset), channels)
        if self.raw and (self.offsets.any() or (self.scales != lowest_bit(self.scales)).any()):
            raise ValueError(f"Layer '{self.name}' takes raw hits with no offset, and scales that are powers of two")
        self.bounds = np.array(
            [np.inf if limit is None else limit for limit in self.limits or [None] * channels], float
        )
        limited = np.isfinite(self.bounds)
        if self.bounds.shape != (channels,) or not all(
            0 < bound == lowest_bit(bound) for bound in self.bounds[limited]
        ):
            raise ValueError(
                f"Layer '{self.name}' needs {channels} limits, each None or a power of two; got {self.limits}"
            )
        if self.raw and limited.any():
            raise ValueError(f"Layer '{self.name}' takes raw hits without limits; got {self.limits}")
        if self.precision is not None:
            bits = self.precision.inputs
            self.quantizer = Quantizer(bits, (channels,), self.precision.learned and not self.raw, keeps_range=True)
            self.quantizer.required_integers = np.where(limited, np.log2(self.bounds), np.nan).astype(np.float32)
            if self.raw:
                self.quantizer.fix(np.log2(self.scales) + bits - 1)

    def list_widths(self) -> dict[str, TensorWidth]:
        """Raw inputs have none: their width is the format of the user's data."""
        if self.precision is None or self.raw:
            return {}
        count, set_bits = len(self.scales), self.quantizer.set_bits
        if count > MAX_FEATURES_WITH_OWN_WIDTH:
            return {"features": TensorWidth("inputs", INPUT_WIDTHS, ACTIVATION_BIT_COST * count, set_bits)}
        return {
            f"feature_{index}": TensorWidth(
                "inputs", INPUT_WIDTHS, ACTIVATION_BIT_COST**2, partial(set_bits, index=index)
            )
            for index in range(count)
        }

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | ({"limits": list(self.limits)} if self.limits else {})

    def forward(self, xp: Arrays, x: Array) -> Array:
        scaled = xp.clear_padding(xp.scale(x - backend.convert_operand(self.offsets, x), self.scales))
        if self.precision is not None:
            return xp.quantize(scaled, self.quantizer)
        if not self.limits:
            return scaled
        bounds = ops.cast(self.bounds, scaled.dtype)
        return ops.clip(scaled, -bounds, bounds)
