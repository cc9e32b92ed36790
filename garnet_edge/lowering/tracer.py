"""The array namespace on alkaid's traced arrays: running a layer's `forward` on it records the layer's steps."""

import math
import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from garnet_edge.errors import InexactError
from garnet_edge.fixed_point import FLOAT32_BITS, FLOAT64_BITS, FixedPoint, QuantizerRange, index_bits, lowest_bit
from garnet_edge.hardware.arithmetic import tree
from garnet_edge.hardware.netlist import MOST_PRODUCTS, Kernel, Reduce, Search, Wire, Wires, key_format
from garnet_edge.layers.arrays import Array, Neighbourhood, Neighbours, Weights, distance, pool_neighbours
from garnet_edge.layers.parts import Linear
from garnet_edge.layers.quantizers import Quantizer
from garnet_edge.layers.tables import Table
from garnet_edge.lowering import scalars
from garnet_edge.lowering.range_checks import RangeCheck
from garnet_edge.lowering.recorder import Recorder, kernel_of, require_bits
from garnet_edge.lowering.scalars import Variable
from garnet_edge.options import Reduction

MOST_UNROLLED_WEIGHTS = 32_768
MOST_STORED_HITS = 1024
FOLD_INSTEAD = "Give `fold` in place of `lanes`."
NEEDS_PRECISION = "it computes in floating point. Give it `precision=Precision(...)`."


def exact_constants(values: Weights) -> np.ndarray:
    """Refuses numbers that no quantizer gave: alkaid would take them, at up to 24 adders each."""
    constants = np.asarray(values, np.float64)
    if not np.isfinite(constants).all():
        raise InexactError("it has weights that are not finite.")
    if (np.abs(constants) / lowest_bit(constants) > 2.0 ** (FLOAT32_BITS - 1)).any():
        raise InexactError(
            "it has weights or scales that are not fixed-point numbers. Quantize kernel and bias; "
            "with QKeras, use a power of two or 'auto_po2' for alpha."
        )
    return constants


def sum_span(x: Array, kernel: np.ndarray, bias: np.ndarray) -> float:
    """How large a partial sum of x @ kernel + bias can be in any order, in units of the lowest bit."""
    peaks, steps = np.array([(scalars.peak(value), value.step) for value in np.asarray(x)]).T
    steps = np.where(peaks > 0, steps, np.inf)
    finest = np.minimum((steps[:, None] * lowest_bit(kernel)).min(axis=0), lowest_bit(bias))
    return float(((peaks @ np.abs(kernel) + np.abs(bias)) / finest).max())


class Tracer:
    """`padding_shows` is false in a layer whose padding reaches no output, and so needs no logic to clear it."""

    def __init__(self, capacity: int, lanes: int) -> None:
        self.capacity, self.lanes = capacity, lanes
        self.recorder = Recorder(capacity)
        self.per_hit = self.padding_shows = True
        self.range_checks: dict[str, list[RangeCheck]] = {}
        # By the output's name, and whether the flag has a value for each hit.
        self._saturation_flags: dict[tuple[str, bool], list[Variable]] = defaultdict(list)
        self._shifts: dict[Any, tuple[Variable, int]] = {}

    def weights(self, linear: Linear) -> tuple[Weights, Weights]:
        return linear.rounded()

    def dense(self, x: Array, kernel: Weights, bias: Weights | None = None) -> Array:
        kernel = exact_constants(kernel)
        if kernel.ndim == 3:
            rows = [self.recorder.settle(self.dense(row, block, bias)) for row, block in zip(x, kernel, strict=True)]
            return scalars.array(rows)
        bias = np.zeros(kernel.shape[1]) if bias is None else exact_constants(bias)
        require_bits(sum_span(x, kernel, bias), FLOAT64_BITS, "Use fewer bits.")
        x = self.recorder.settle(x)
        fixed = np.array([scalars.is_constant(value) for value in np.asarray(x)])
        bias = bias + np.array([value.low for value in np.asarray(x)[fixed]]) @ kernel[fixed]
        varies_by_hit = ~fixed & np.array([wire.per_hit for wire in self.recorder.wires(x)])
        by_event = ~fixed & ~varies_by_hit
        event_part = self._product(x[by_event], kernel[by_event], 1) + bias
        if not varies_by_hit.any():
            return event_part
        if by_event.any():  # What is the same for all hits is summed once, not in every lane.
            event_part = self.recorder.settle(event_part)
        return self._product(x[varies_by_hit], kernel[varies_by_hit], self.lanes) + event_part

    def _product(self, x: Array, kernel: np.ndarray, copies: int) -> Array:
        """Columns go to kernels of their own where one would have too many products."""
        weights = int(np.count_nonzero(kernel))
        if weights > MOST_UNROLLED_WEIGHTS:
            raise InexactError(
                f"it has {weights} weights, and at most {MOST_UNROLLED_WEIGHTS} can be unrolled. {FOLD_INSTEAD}"
            )
        if weights == 0:
            return scalars.array(np.zeros(kernel.shape[1]))
        if copies * (self.recorder.pending_weights + weights) <= MOST_PRODUCTS // 2 or kernel.shape[1] == 1:
            self.recorder.pending_weights += weights
            return x @ kernel
        halves = np.array_split(kernel, 2, axis=1)
        return self.concatenate([self.recorder.settle(self._product(x, half, copies)) for half in halves])

    def scale(self, x: Array, gain: Weights, bias: Weights | None = None) -> Array:
        def times(value: Variable, factor: float) -> Variable:
            if scalars.is_constant(value) or factor == 0 or lowest_bit(np.array(factor)) == abs(factor):
                return value * factor
            return (scalars.array([value]) @ np.array([[factor]]))[0]

        scaled = scalars.each(times, x, exact_constants(gain))
        return scaled if bias is None else scaled + exact_constants(bias)

    def weigh(self, weights: Array, rows: Array) -> Array:
        def times(weight: Variable, value: Variable) -> Variable:
            shift = self._shifts.get(weight.id)
            return weight * value if shift is None else scalars.shift_down(value, *shift)

        return scalars.each(times, weights[..., None], rows)

    def fold(self, rows: Array, how: Reduction) -> Array:
        if how == "sum":
            return np.sum(rows, axis=-2)
        return scalars.array([tree(partial(scalars.extreme, how == "max"), column) for column in np.asarray(rows).T])

    def concatenate(self, parts: Sequence[Array]) -> Array:
        return scalars.array(np.concatenate([np.asarray(part) for part in parts], axis=-1))

    def relu(self, x: Array) -> Array:
        return scalars.each(lambda value: value.max_of(0.0), x)

    def where(self, condition: Array, x: Array, otherwise: Array) -> Array:
        return scalars.each(scalars.select, condition, x, otherwise)

    def _round(self, x: Array, formats: Any, truncate: bool = False) -> Array:
        def rounded(value: Variable, form: FixedPoint) -> Variable:
            return scalars.quantize_to_range(value, QuantizerRange.from_format(form, truncate))

        return scalars.each(rounded, x, formats)

    def quantize(self, x: Array, quantizer: Quantizer) -> Array:
        return self.settle_with_flags(x, self._round(x, quantizer.formats(x.shape), quantizer.truncates), quantizer)

    def settle_with_flags(self, x: Array, y: Array, quantizer: Any) -> Array:
        """End a kernel at `y`, the result of `quantizer` on `x`. The kernel also evaluates the quantizer's checks."""
        flags = {}
        for output_name, all_checks in self.range_checks.items():
            checks = [
                check
                for check in all_checks
                if (check.call_name, check.quantizer_id) == (self.recorder.layer, id(quantizer))
            ]
            exceeded = [scalars.is_range_exceeded(x[check.channel], check.limits, check.is_upper) for check in checks]
            if exceeded := [flag for flag in exceeded if flag.high]:
                flags[output_name, checks[0].per_hit] = tree(operator.or_, exceeded)
        # A rounded value is narrow, which makes it the place to end a kernel.
        settled = list(np.asarray(self.recorder.settle(scalars.array([*np.asarray(y).ravel(), *flags.values()]))))
        for key, flag in zip(flags, settled[y.size :], strict=True):
            self._saturation_flags[key].append(flag)
        return scalars.array(settled[: y.size]).reshape(y.shape)

    def build_saturation_flag(self, output_name: str, per_hit: bool) -> Wire | None:
        """Combine the checks of an output, for each real hit if `per_hit`. Return None if it cannot saturate."""
        hit_flags, flags = (list(self._saturation_flags[output_name, is_per_hit]) for is_per_hit in (True, False))
        if hit_flags and per_hit:
            flags += hit_flags
        elif hit_flags:
            flags.append(self.reduce(scalars.array([tree(operator.or_, hit_flags)]), "max")[0])
        if not flags:
            return None
        flag = tree(operator.or_, flags)
        return self.recorder.wires(
            scalars.array([flag & self.recorder.variable(self.recorder.valid) if per_hit else flag])
        )[0]

    def lookup(self, x: Array, table: Table) -> Array:
        if table.index is None:
            raise InexactError(NEEDS_PRECISION)
        index = table.index
        entries = table.entries
        if table.shifts:  # One past the longest shift stands for zero.
            entries = -np.log2(np.maximum(entries, entries[entries > 0].min() / 2))
        found = self.recorder.settle(self._round(x, index))
        if not np.array_equal(entries, index.values()):
            found = self.recorder.settle(scalars.each(lambda value: scalars.look_up(value, index, entries), found))
        if not table.shifts:
            return found
        return scalars.each(self._power_of_a_half, found, int(entries[table.entries > 0].max()))

    def _power_of_a_half(self, places: Variable, longest: int) -> Variable:
        """`weigh` shifts by `places` instead of multiplying by this."""
        if scalars.is_constant(places):
            return scalars.constant(2.0**-places.low * (places.low <= longest))
        form = scalars.format_of(places)
        weight = scalars.look_up(places, form, 2.0 ** -form.values() * (form.values() <= longest))
        self._shifts[weight.id] = places, longest
        return weight

    def reduce(self, x: Array, how: Reduction, weights: Array | None = None) -> Array:
        if weights is not None:  # A kernel for each row keeps every one small.
            return scalars.array(
                [self.reduce(self.weigh(weights[row, None], x)[0], how) for row in range(len(weights))]
            )
        result = np.zeros(len(x), dtype=object)
        live = np.array([scalars.peak(value) > 0 for value in np.asarray(x)])
        if live.any():
            inputs = self.recorder.wires(x[live])
            self.recorder.steps.append(step := self._reduction(inputs, how, self.capacity, per_hit=False))
            result[live] = np.asarray(self.recorder.values(step.outputs))
        return scalars.array(result)

    def _reduction(self, inputs: Wires, how: Reduction, terms: int, per_hit: bool) -> Reduce:
        growth = index_bits(terms) if how == "sum" else 0
        formats = [replace(wire.format, integer=wire.format.integer + growth) for wire in inputs]
        require_bits(max(2.0 ** (form.width - form.signed) for form in formats), FLOAT64_BITS, "Use fewer bits.")
        outputs = tuple(self.recorder.new_wire(form, per_hit) for form in formats)
        return Reduce(self.recorder.layer, how, inputs, outputs)

    def divide_by_count(self, x: Array, table: Table) -> Array:
        if table.index is None:
            raise InexactError(NEEDS_PRECISION)
        factor = scalars.look_up(self.recorder.variable(self.recorder.count), table.index, table.entries)
        return scalars.each(lambda value: value * factor, x)

    def hold(self, x: Array) -> Array:
        return self.recorder.settle(x)

    def mix(self, weights: Array, rows: Array) -> Array:
        return self.fold(self.weigh(weights, self.hold(rows)), "sum")

    def _distance_kernel(self, axes: Wires, around: Neighbourhood) -> Kernel:
        """From where the potential is zero, all may count as equally far."""

        def limited_distance(points: Array) -> list[Variable]:
            own, other = np.asarray(points).reshape(2, 1, -1)
            exact = distance(own, other, around.metric)[0]
            reach = math.ceil(min(around.potential.reach, exact.high) / exact.step) * exact.step
            farthest = FixedPoint.covering(0, reach, exact.step)
            return [scalars.round_and_saturate(exact, farthest.fraction, 0, farthest.high)]

        measure = kernel_of(limited_distance, [wire.format for wire in axes * 2])
        require_bits(key_format(measure.outputs[0], self.capacity).high, FLOAT64_BITS - 1, "Use fewer bits.")
        return measure

    def gather(self, coordinates: Array, features: Array, around: Neighbourhood) -> list[Array]:
        recorder, k = self.recorder, around.k
        if max(self.capacity, k) > MOST_STORED_HITS:
            raise InexactError(f"an unrolled neighbour search takes at most {MOST_STORED_HITS} hits. {FOLD_INSTEAD}")
        axes, stored = recorder.wires(coordinates), recorder.wires(features)
        measure = self._distance_kernel(axes, around)
        key = key_format(measure.outputs[0], self.capacity)
        search = Search(
            recorder.layer,
            self.capacity,
            measure,
            kernel_of(lambda keys: [keys[0].min_of(keys[1]), keys[0].max_of(keys[1])], [key, key]),
            axes,
            stored,
            distances=tuple(recorder.new_wire(measure.outputs[0], True) for _ in range(k)),
            picked=tuple(tuple(recorder.new_wire(wire.format, True) for wire in stored) for _ in range(k)),
            present=tuple(recorder.new_wire(FixedPoint(False, 1, 0), True) for _ in range(k)),
        )
        recorder.steps.append(search)
        picked = scalars.array([recorder.values(row) for row in search.picked])
        near = Neighbours(recorder.values(search.distances), picked, recorder.values(search.present))
        return pool_neighbours(self, near, around)

    def clear_padding(self, x: Array) -> Array:
        if not (self.padding_shows and self.per_hit):
            return x
        return self.where(self.recorder.values([self.recorder.valid]), x, scalars.array([0.0]))
