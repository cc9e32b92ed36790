"""A model as steps on wires. A step is a pure kernel, or one of the operations that cross hits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from garnet_edge.fixed_point import FixedPoint, index_bits, saturates
from garnet_edge.options import Reduction

# Beyond about this many in one loop body, HLS tools take hours or give up.
MOST_PRODUCTS = 4096


@dataclass(frozen=True)
class Wire:
    """One number for each hit, or one for each event."""

    number: int
    format: FixedPoint
    per_hit: bool


Wires = tuple[Wire, ...]


class Opcode(IntEnum):
    """The operations of alkaid's representation, version 4, that tracing gives."""

    NEGATE = -2
    INPUT = -1
    ADD = 0
    SUBTRACT = 1
    RELU = 2
    WRAP = 3
    ADD_CONSTANT = 4
    CONSTANT = 5
    SELECT = 6
    MULTIPLY = 7
    LOOKUP = 8
    UNARY_BITS = 9
    BINARY_BITS = 10


@dataclass(frozen=True, eq=False)
class Kernel:
    """A pure fixed-point function, as an alkaid `CombLogic`."""

    logic: Any
    inputs: tuple[FixedPoint, ...]
    outputs: tuple[FixedPoint, ...]
    products: int


@dataclass(frozen=True, eq=False)
class Map:
    """A kernel on each hit, or once an event if all its inputs are."""

    layer: str
    kernel: Kernel
    inputs: Wires
    outputs: Wires

    @property
    def products(self) -> int:
        return self.kernel.products


@dataclass(frozen=True, eq=False)
class Reduce:
    """Each input's sum, max or min over the real hits: zero if there are none."""

    layer: str
    how: Reduction
    inputs: Wires
    outputs: Wires


def neutral(how: Reduction, form: FixedPoint) -> int:
    """What padding adds to a reduction, in units of the lowest bit."""
    return round({"sum": 0, "max": form.low, "min": form.high}[how] / form.step)


@dataclass(frozen=True, eq=False)
class Search:
    """Stores an event, and gives each hit the distances and features of its k nearest.

    Candidates are ranked by a key: from the top, a bit for "not eligible", the distance, and the index as tie-break.
    """

    layer: str
    capacity: int
    distance: Kernel
    exchange: Kernel
    coordinates: Wires
    features: Wires
    distances: Wires
    picked: tuple[Wires, ...]
    present: Wires

    @property
    def k(self) -> int:
        return len(self.distances)

    @property
    def inputs(self) -> Wires:
        return self.coordinates + self.features

    @property
    def outputs(self) -> Wires:
        return self.distances + self.present + tuple(wire for row in self.picked for wire in row)

    @property
    def products(self) -> int:
        return self.capacity * self.distance.products


@dataclass(frozen=True, eq=False)
class Matvec:
    """A dense map whose multipliers each take `steps` inputs in turn, with their weights from a memory.

    `weights` is [inputs, outputs], in whole numbers: every value counts in units of its own lowest bit.
    """

    layer: str
    weights: np.ndarray
    inputs: Wires
    outputs: Wires
    most_steps: int

    @property
    def groups(self) -> int:
        """Multipliers for each output."""
        return math.ceil(len(self.inputs) / self.most_steps)

    @property
    def steps(self) -> int:
        return math.ceil(len(self.inputs) / self.groups)

    @property
    def products(self) -> int:
        return self.groups * len(self.outputs)

    @property
    def memory(self) -> np.ndarray:
        """[steps, groups, outputs]. Input n is in step n // groups."""
        unused = self.steps * self.groups - len(self.inputs)
        return np.pad(self.weights, [(0, unused), (0, 0)]).reshape(self.steps, self.groups, -1)

    @property
    def operand(self) -> FixedPoint:
        """Holds any input."""
        whole = [wire.format.as_integer() for wire in self.inputs]
        return FixedPoint.covering(min(form.low for form in whole), max(form.high for form in whole), 1)


@dataclass(frozen=True, eq=False)
class Gather:
    """A search that takes `fold` cycles a hit, and reduces over the neighbours as they come.

    `message` makes the `reductions`' inputs from one neighbour's `near_distance` and `near_features`.
    """

    layer: str
    capacity: int
    k: int
    fold: int
    distance: Kernel
    coordinates: Wires
    features: Wires
    near_distance: Wire
    near_features: Wires
    message: tuple[Map, ...]
    reductions: tuple[Reduce, ...]

    @property
    def inputs(self) -> Wires:
        return self.coordinates + self.features

    @property
    def outputs(self) -> Wires:
        return tuple(wire for step in self.reductions for wire in step.outputs)

    @property
    def rows(self) -> int:
        """Cycles in which all hits are measured. A power of two, so that hit n is in row n % rows."""
        return min(2 ** (self.fold.bit_length() - 1), 2 ** max(index_bits(self.capacity), 1))

    @property
    def columns(self) -> int:
        return math.ceil(self.capacity / self.rows)

    @property
    def ports(self) -> int:
        """Neighbours that are read in one cycle."""
        return math.ceil(self.k / self.fold)

    @property
    def steps(self) -> int:
        return math.ceil(self.k / self.ports)

    @property
    def products(self) -> int:
        return self.columns * self.distance.products + self.ports * sum(step.products for step in self.message)


def key_format(distance: FixedPoint, capacity: int) -> FixedPoint:
    return FixedPoint(False, 1 + distance.width + index_bits(capacity), 0)


Step = Map | Reduce | Search | Matvec | Gather
Folded = Matvec | Gather


@dataclass(frozen=True)
class Port:
    """Values that a layer gives: the model's input, one of its outputs, or a place where `verify` looks.

    `saturated` is an output's flag, which is 0 in the padding. It is None if the output cannot saturate.
    """

    name: str
    wires: Wires
    per_hit: bool
    saturated: Wire | None = None

    @property
    def all_wires(self) -> Wires:
        return (*self.wires, self.saturated) if self.saturated else self.wires


@dataclass(frozen=True)
class InputScaling:
    """What turns a user's hits into the input port's numbers, before rounding."""

    scales: tuple[float, ...]
    offsets: tuple[float, ...]
    dtype: str

    def _scaled(self, hits: np.ndarray, formats: Sequence[FixedPoint]) -> tuple[np.ndarray, ...]:
        """With each feature's lowest value, highest and step. NaN, which only padding holds, gives zero."""
        with np.errstate(invalid="ignore"):
            scaled = (hits.astype(self.dtype, copy=False).astype(float) - self.offsets) * self.scales
        scaled[np.isnan(scaled)] = 0
        return scaled, *np.array([(form.low, form.high, form.step) for form in formats]).T

    def steps(self, hits: np.ndarray, formats: Sequence[FixedPoint]) -> np.ndarray:
        """The rounded values, in units of their lowest bits."""
        scaled, low, high, step = self._scaled(hits, formats)
        return np.floor(np.clip(scaled, low, high) / step + 0.5)

    def saturated(self, hits: np.ndarray, formats: Sequence[FixedPoint]) -> np.ndarray:
        """Which hits have a value out of range."""
        return np.asarray(saturates(*self._scaled(hits, formats)).any(axis=-1))

    def find_saturated_events(self, hits: np.ndarray, counts: np.ndarray, formats: Sequence[FixedPoint]) -> np.ndarray:
        """Return which events have a real hit with a value out of range."""
        return np.asarray((self.saturated(hits, formats) & (np.arange(hits.shape[1]) < counts[:, None])).any(axis=-1))


@dataclass(frozen=True)
class Netlist:
    """`count`, and `valid` for each hit, can be read anywhere: the count travels with every word."""

    capacity: int
    count: Wire
    valid: Wire
    scaling: InputScaling
    input: Port
    steps: tuple[Step, ...]
    outputs: tuple[Port, ...]
    taps: tuple[Port, ...]
