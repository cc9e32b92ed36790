"""The array namespace that layers are written in.

Keras supplies it for training and inference, the tracer for lowering, and the cost model for training under a budget.
Keras tensors have leading axes for the event and the hit, and the others none, so layers count axes from the end.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from garnet_edge.options import Metric, Reduction

if TYPE_CHECKING:
    from garnet_edge.layers.parts import Linear
    from garnet_edge.layers.quantizers import Quantizer
    from garnet_edge.layers.tables import Table

Array: TypeAlias = Any
Weights: TypeAlias = Any


class Neighbours(NamedTuple):
    """Each hit's k nearest, in any order. Missing ones come last, with distance and features of zero."""

    distances: Array  # [k]: as `distance` gives them
    features: Array  # [k, F]
    present: Array  # [k]: 1 or 0


class Neighbourhood(NamedTuple):
    """The k nearest by `metric`, weighted by the `potential` of their distance, and reduced in each of the `ways`."""

    k: int
    metric: Metric
    potential: "Table"
    ways: tuple[Reduction, ...]


class Arrays(Protocol):
    capacity: int

    # Within a hit, or within an event. Only `quantize` and `lookup` round.

    def weights(self, linear: "Linear") -> tuple[Weights, Weights]:
        """Its kernel and bias, as this namespace takes them."""

    def dense(self, x: Array, kernel: Weights, bias: Weights | None = None) -> Array:
        """[N] times [N, M] gives [M]; [S, N] times [S, N, M] gives [S, M]."""

    def scale(self, x: Array, gain: Weights, bias: Weights | None = None) -> Array:
        """Multiplies each channel by a constant."""

    def weigh(self, weights: Array, rows: Array) -> Array:
        """Multiplies each row of [S, F] by its entry in [S]."""

    def fold(self, rows: Array, how: Reduction) -> Array:
        """Reduces [S, F] to [F]."""

    def concatenate(self, parts: Sequence[Array]) -> Array: ...

    def relu(self, x: Array) -> Array: ...

    def where(self, condition: Array, x: Array, otherwise: Array) -> Array: ...

    def quantize(self, x: Array, quantizer: "Quantizer") -> Array: ...

    def lookup(self, x: Array, table: "Table") -> Array: ...

    # Across hits.

    def reduce(self, x: Array, how: Reduction, weights: Array | None = None) -> Array:
        """Over the real hits, zero for none: [F] gives [F], and with weights [S] the products give [S, F]."""

    def divide_by_count(self, x: Array, table: "Table") -> Array:
        """Multiplies an event's values by the table's entry for its number of hits."""

    def hold(self, x: Array) -> Array:
        """Shows every hit its event's [F]."""

    def mix(self, weights: Array, rows: Array) -> Array:
        """Holds an event's [S, F], and sums its rows under each hit's weights [S]."""

    def gather(self, coordinates: Array, features: Array, around: Neighbourhood) -> list[Array]:
        """What `pool_neighbours` gives for each hit's nearest other real hits. Ties go to the lower index."""

    def clear_padding(self, x: Array) -> Array: ...


def weigh_neighbours(xp: Arrays, distances: Array, features: Array, potential: "Table") -> Array:
    return xp.weigh(xp.lookup(distances, potential), features)


def pool_neighbours(xp: Arrays, near: Neighbours, around: Neighbourhood) -> list[Array]:
    weighted = weigh_neighbours(xp, near.distances, near.features, around.potential)
    # In a max the first stands in for the missing. If it is missing too, it is zero: the max over nothing.
    return [
        xp.fold(weighted if how == "sum" else xp.where(near.present[..., None], weighted, weighted[..., :1, :]), how)
        for how in around.ways
    ]


def distance(a: Array, b: Array, metric: Metric) -> Array:
    """The L1 distance between points, or the square of the Euclidean one."""
    differences = [a[..., axis] - b[..., axis] for axis in range(a.shape[-1])]
    terms = [abs(difference) if metric == "l1" else difference * difference for difference in differences]
    while len(terms) > 1:  # A tree is shallower in hardware than a chain.
        terms = [*terms[2:], terms[0] + terms[1]]
    return terms[0]
