"""Layers that reduce over all the hits of an event."""

from collections.abc import Sequence
from typing import Any

from garnet_edge.layers.arrays import Array, Arrays
from garnet_edge.layers.base import EventLayer, Shape, choice, choices, register
from garnet_edge.layers.parts import Rounding, pool
from garnet_edge.options import MeanOver, Pooling, Precision


@register
class GlobalPool(EventLayer):
    """Reduces the real hits to one vector: each aggregation in turn, for all features."""

    saved = ("aggregations", "mean_over")

    def __init__(
        self,
        aggregations: Pooling | Sequence[Pooling] = "mean",
        mean_over: MeanOver = "count",
        precision: Precision | None = None,
        **keras_arguments: Any,
    ) -> None:
        super().__init__(precision, **keras_arguments)
        self.aggregations = choices("aggregations", aggregations, Pooling)
        self.mean_over = choice("mean_over", mean_over, MeanOver)

    def create(self, channels: int) -> None:
        # A minimum or a maximum is one of the inputs, and needs no rounding.
        self.results = [
            Rounding((channels,), self.precision if how in ("mean", "sum") else None, how, per_hit=False, biased=False)
            for how in self.aggregations
        ]

    def output_shape_for(self, shape: Shape) -> Shape:
        return (shape[0], len(self.aggregations) * int(shape[-1] or 0))

    def forward(self, xp: Arrays, x: Array) -> Array:
        return xp.concatenate(
            [
                result.forward(xp, pool(xp, x, how, self.mean_over, self.reciprocal_precision))
                for how, result in zip(self.aggregations, self.results, strict=True)
            ]
        )


@register
class GlobalExchange(GlobalPool):
    """Appends to each hit what `GlobalPool` gives for its event."""

    def output_shape_for(self, shape: Shape) -> Shape:
        return (*shape[:-1], (1 + len(self.aggregations)) * int(shape[-1] or 0))

    def forward(self, xp: Arrays, x: Array) -> Array:
        return xp.clear_padding(xp.concatenate([x, xp.hold(super().forward(xp, x))]))
