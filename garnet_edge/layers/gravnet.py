"""GravNet (arXiv:1902.07987): hits talk to their nearest neighbours in a learned space."""

from collections.abc import Sequence
from typing import Any

from garnet_edge.layers.arrays import Array, Arrays, Neighbourhood
from garnet_edge.layers.base import choice, positive, register
from garnet_edge.layers.graph import GraphLayer
from garnet_edge.layers.keras_arrays import can_compile_search
from garnet_edge.layers.parts import Rounding
from garnet_edge.layers.quantizers import Floor
from garnet_edge.layers.tables import reciprocal
from garnet_edge.options import Activation, Aggregation, Metric, Potential, Precision, Reduction

# On a coarser one, the potential would only tell whether two hits share a cell.
COARSEST_GRID = Floor(bits=3, fraction=0)


@register
class GravNet(GraphLayer):
    """Each hit gathers the features of its `neighbours` nearest other hits, weighted by distance."""

    saved = (*GraphLayer.saved, "neighbours", "dimensions", "metric")

    def __init__(
        self,
        neighbours: int,
        dimensions: int,
        features: int,
        units: int,
        *,
        potential: Potential = "gaussian",
        metric: Metric = "euclidean",
        aggregations: Aggregation | Sequence[Aggregation] = ("mean", "max"),
        activation: Activation = "tanh",
        concatenate_input: bool = True,
        precision: Precision | None = None,
        **keras_arguments: Any,
    ) -> None:
        super().__init__(
            features, units, potential, aggregations, activation, concatenate_input, precision, **keras_arguments
        )
        self.neighbours = positive("neighbours", neighbours)
        self.dimensions = positive("dimensions", dimensions)
        self.metric = choice("metric", metric, Metric)

    def build(self, input_shape: Any) -> None:
        super().build(input_shape)
        self.supports_jit = can_compile_search(self.compute_output_shape(input_shape)[1] or 0)

    def create(self, channels: int) -> None:
        kept = len(self.aggregations) * self.features
        self.create_maps(channels, self.dimensions, kept)
        self.create_potential(self.neighbours, squared=self.metric == "euclidean")
        # One range for all axes, or the distance would carry the finest step and the widest range at once.
        self.position = Rounding((), self.precision, "position", floor=COARSEST_GRID)
        self.gathered = Rounding((kept,), self.precision, "gathered", biased=False)

    def forward(self, xp: Arrays, x: Array) -> Array:
        coordinates = self.position.forward(xp, self.coordinate_map.forward(xp, x))
        features = self.propagated.forward(xp, self.feature_map.forward(xp, x))
        ways: tuple[Reduction, ...] = tuple("sum" if how == "mean" else how for how in self.aggregations)
        reduced = xp.gather(coordinates, features, Neighbourhood(self.neighbours, self.metric, self.weight_table, ways))
        share = reciprocal(self.neighbours, self.neighbours, self.reciprocal_precision)
        pooled = [xp.scale(y, share) if how == "sum" else y for how, y in zip(ways, reduced, strict=True)]
        gathered = self.gathered.forward(xp, xp.concatenate(pooled))
        y = self.output_map.forward(xp, xp.concatenate([x, gathered]) if self.concatenate_input else gathered)
        return xp.clear_padding(self.result.forward(xp, y))


@register
class QGravNet(GravNet):
    """GravNet, quantized: the default `Precision` unless one is given."""

    def __init__(self, *arguments: Any, precision: Precision | None = None, **options: Any) -> None:
        super().__init__(*arguments, precision=precision or Precision(), **options)
