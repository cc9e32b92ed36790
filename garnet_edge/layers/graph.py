"""What GarNet and GravNet share: the maps into and out of the learned space."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

from garnet_edge.layers.base import EventLayer, Shape, choice, choices, positive
from garnet_edge.layers.parts import ACTIVATION_BIT_COST, Linear, Rounding
from garnet_edge.layers.tables import potential_table
from garnet_edge.layers.widths import SHIFT_FORM, TABLE_WIDTHS, TensorWidth
from garnet_edge.options import Activation, Aggregation, Potential, Precision


class GraphLayer(EventLayer):
    saved: ClassVar[tuple[str, ...]] = (
        "features",
        "units",
        "potential",
        "aggregations",
        "activation",
        "concatenate_input",
    )

    def __init__(
        self,
        features: int,
        units: int,
        potential: Potential,
        aggregations: Aggregation | Sequence[Aggregation],
        activation: Activation,
        concatenate_input: bool,
        precision: Precision | None,
        **keras_arguments: Any,
    ) -> None:
        super().__init__(precision, **keras_arguments)
        self.features = positive("features", features)
        self.units = positive("units", units)
        self.potential = choice("potential", potential, Potential)
        self.aggregations = choices("aggregations", aggregations, Aggregation)
        self.activation = choice("activation", activation, Activation)
        self.concatenate_input = concatenate_input

    def create_maps(self, channels: int, coordinates: int, gathered: int, per_hit: bool = True) -> None:
        self.coordinate_map = Linear(channels, coordinates, self.precision, "coordinate_map", self.dtype)
        self.feature_map = Linear(channels, self.features, self.precision, "feature_map", self.dtype)
        inputs = channels * self.concatenate_input + gathered
        self.output_map = Linear(inputs, self.units, self.precision, "output_map", self.dtype)
        self.propagated = Rounding((self.features,), self.precision, "propagated")
        self.result = Rounding((self.units,), self.precision, "result", self.activation, per_hit)

    def create_potential(self, distance_count: int, squared: bool = False, signed: bool = False) -> None:
        """Create `weight_table`, which each hit reads for `distance_count` distances."""
        self._distance_count = distance_count
        self._build_potential = partial(potential_table, self.potential, squared=squared, signed=signed)
        self.weight_table = self._build_potential(self.precision)

    def list_widths(self) -> dict[str, TensorWidth]:
        if self.precision is None:
            return {}
        choices = (SHIFT_FORM, *TABLE_WIDTHS) if self.potential.endswith("2") else TABLE_WIDTHS
        cost = ACTIVATION_BIT_COST * self._distance_count * self.features
        return {"potential": TensorWidth("tables", choices, cost, self._set_potential_bits)} | super().list_widths()

    def _set_potential_bits(self, bits: int) -> None:
        precision = self.precision if bits == SHIFT_FORM else Precision(tables=bits)
        self.weight_table = self._build_potential(precision, allow_shifts=bits == SHIFT_FORM)

    def output_shape_for(self, shape: Shape) -> Shape:
        return (*shape[:-1], self.units)
