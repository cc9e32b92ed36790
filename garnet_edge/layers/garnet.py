"""GarNet (arXiv:1902.07987): hits talk through a few aggregators."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from garnet_edge.layers.arrays import Array, Arrays
from garnet_edge.layers.base import Shape, choice, positive, register
from garnet_edge.layers.graph import GraphLayer
from garnet_edge.layers.parts import Rounding, pool
from garnet_edge.options import Activation, Aggregation, MeanOver, Potential, Precision


@register
class GarNet(GraphLayer):
    """Each aggregator gathers the hits' features, weighted by distance; each hit reads them back the same way.

    With `collapse` it gives one row for the event: the activation of the mean over the hits of its linear output.
    That needs no second pass over them.
    """

    saved = (*GraphLayer.saved, "aggregators", "mean_over", "collapse")

    def __init__(
        self,
        aggregators: int,
        features: int,
        units: int,
        *,
        potential: Potential = "exp",
        aggregations: Aggregation | Sequence[Aggregation] = ("mean", "max"),
        activation: Activation = "tanh",
        concatenate_input: bool = True,
        mean_over: MeanOver = "count",
        collapse: bool = False,
        precision: Precision | None = None,
        **keras_arguments: Any,
    ) -> None:
        super().__init__(
            features, units, potential, aggregations, activation, concatenate_input, precision, **keras_arguments
        )
        self.aggregators = positive("aggregators", aggregators)
        self.mean_over = choice("mean_over", mean_over, MeanOver)
        self.collapse = collapse

    @property
    def divides(self) -> bool:
        return super().divides or self.collapse

    def output_shape_for(self, shape: Shape) -> Shape:
        return (shape[0], self.units) if self.collapse else super().output_shape_for(shape)

    def create(self, channels: int) -> None:
        kept = len(self.aggregations) * self.features
        self.create_maps(channels, self.aggregators, self.aggregators * kept, per_hit=not self.collapse)
        self.create_potential(self.aggregators, signed=True)
        self.gathered = Rounding((self.aggregators, kept), self.precision, "gathered", per_hit=False, biased=False)
        self.messages = Rounding(
            (self.aggregators, self.units), self.precision, "messages", per_hit=False, biased=False
        )
        if self.collapse:
            self.mean_weights = Rounding(
                (self.aggregators,), self.precision, "mean_weights", "relu", per_hit=False, biased=False
            )
        if self.collapse and self.concatenate_input:
            self.mean_input = Rounding((channels,), self.precision, "mean_input", per_hit=False, biased=False)

    def forward(self, xp: Arrays, x: Array) -> Array:
        weights = xp.lookup(self.coordinate_map.forward(xp, x), self.weight_table)
        features = self.propagated.forward(xp, self.feature_map.forward(xp, x))
        pooled = [
            pool(xp, features, how, self.mean_over, self.reciprocal_precision, weights) for how in self.aggregations
        ]
        gathered = self.gathered.forward(xp, xp.concatenate(pooled))

        # The output map is linear, so it applies to the aggregators once an event instead of once a hit.
        kernel, bias = xp.weights(self.output_map)
        own = x.shape[-1] * self.concatenate_input
        blocks = ops.reshape(kernel[own:], (self.aggregators, -1, self.units))
        messages = self.messages.forward(xp, xp.dense(gathered, blocks))
        if self.collapse:
            weights = self.mean_weights.forward(
                xp, pool(xp, weights, "mean", self.mean_over, self.reciprocal_precision)
            )
            x = (
                self.mean_input.forward(xp, pool(xp, x, "mean", self.mean_over, self.reciprocal_precision))
                if own
                else x
            )
        y = xp.fold(xp.weigh(weights, messages), "sum") if self.collapse else xp.mix(weights, messages)
        y = y + xp.dense(x, kernel[:own], bias) if own else xp.scale(y, 1.0, bias)
        y = self.result.forward(xp, y)
        return y if self.collapse else xp.clear_padding(y)


@register
class QGarNet(GarNet):
    """GarNet, quantized: the default `Precision` unless one is given."""

    def __init__(self, *arguments: Any, precision: Precision | None = None, **options: Any) -> None:
        super().__init__(*arguments, precision=precision or Precision(), **options)
