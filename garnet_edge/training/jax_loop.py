"""The compiled loop over batches on JAX. Events stay on the device, and a pass over them is one program.

`tensorflow_loop` documents the interface.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import keras
import numpy as np
from jax.flatten_util import ravel_pytree

from garnet_edge.data.events import Events
from garnet_edge.data.showers import Mixer
from garnet_edge.data.storage import MOST_BYTES_IN_MEMORY
from garnet_edge.layers.arrays import Array
from garnet_edge.training.augmentation import apply_symmetries, draw_symmetries
from garnet_edge.training.batches import Batch, BatchSource

# Events that take more of a GPU's memory than this fraction are uploaded in chunks during each pass.
MAX_MEMORY_FRACTION = 0.25


class Schedule(NamedTuple):
    """The events of a pass. Each array begins with the axes [steps, batch_size]."""

    rows: np.ndarray
    counted: np.ndarray
    symmetries: tuple[np.ndarray, ...] | None


def get_max_resident_bytes() -> int:
    """Return the size of the largest set of events that stays on the device."""
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return int(limit * MAX_MEMORY_FRACTION) if limit else MOST_BYTES_IN_MEMORY


def overlay_showers(mixer: Mixer, deposits: Array) -> tuple[Array, Array, dict[str, Array]]:
    """Return the hits, counts and truth of `Mixer.overlay` on the device. `deposits` is [events, showers, cells]."""
    deposits, cells = deposits.swapaxes(1, 2), mixer.showers.cells
    total = deposits.sum(axis=2, keepdims=True)
    before, after = jnp.split(jnp.broadcast_to(cells, (len(total), *cells.shape)), [mixer.energy_column], axis=2)
    padding = [(0, 0), (0, mixer.capacity - len(cells)), (0, 0)]
    hits = jnp.pad(jnp.concatenate([before, total, after], axis=2), padding)
    fractions = jnp.pad(deposits / jnp.where(total > 0, total, 1), padding)
    return hits, jnp.full(len(total), len(cells), "int32"), {mixer.target: fractions}


class BatchLoop:
    def __init__(
        self, step: Callable[[Batch], Any], model: keras.Model, state: Sequence[keras.Variable], source: BatchSource
    ) -> None:
        self._step, self._source = step, source
        self._variables = [list(model.trainable_variables), list(state)]
        self._run_compiled = jax.jit(self._run_replicas)

    def _upload_events(self, events: Events) -> Any:
        truth = {name: jnp.asarray(events.columns[name], "float32") for name in self._source.targets}
        return jnp.asarray(events.hits, "float32"), jnp.asarray(events.counts, "int32"), truth

    @cached_property
    def _event_bytes(self) -> int:
        events = self._source.events
        assert isinstance(events, Events)
        columns = [events.columns[name] for name in self._source.targets]
        return 4 * sum(math.prod(x.shape[1:]) for x in (events.hits, *columns))

    @cached_property
    def _resident_data(self) -> Any:
        """The source's arrays on the device, or None if they are too large."""
        events = self._source.events
        if isinstance(events, Mixer):
            return jnp.asarray(events.showers.deposits, "float32")
        return self._upload_events(events) if len(events) * self._event_bytes <= get_max_resident_bytes() else None

    def _build_batch(self, data: Any, entry: Schedule) -> Batch:
        events, columns = self._source.events, self._source.mirror_columns
        selected = jax.tree.map(lambda values: values[entry.rows], data)
        hits, counts, truth = overlay_showers(events, selected) if isinstance(events, Mixer) else selected
        if columns and entry.symmetries:
            plane = apply_symmetries(
                jnp, jnp.stack([hits[..., column] for column in columns], axis=-1), *entry.symmetries
            )
            for axis, column in enumerate(columns):
                hits = jnp.where(np.arange(hits.shape[2]) == column, plane[..., axis, None], hits)
        return Batch(hits, counts, truth, entry.counted)

    def _run_schedule(self, values: Any, data: Any, schedule: Schedule) -> tuple[Any, Array]:
        # The loop carries the trainable weights as one vector, so that one kernel updates them all.
        weights, unravel = ravel_pytree(values[0])

        def run_step(carry: Any, entry: Schedule) -> tuple[Any, Array]:
            variables, current = [*self._variables[0], *self._variables[1]], [*unravel(carry[0]), *carry[1]]
            with keras.StatelessScope(list(zip(variables, current, strict=True))) as scope:
                result = self._step(self._build_batch(data, entry))
            trainable, state = ([scope.get_current_value(variable) for variable in group] for group in self._variables)
            return (ravel_pytree(trainable)[0], state), result

        (weights, state), results = jax.lax.scan(run_step, (weights, values[1]), schedule)
        return [unravel(weights), state], results.sum()

    def _run_replicas(self, values: list[Any], data: Any, schedules: list[Schedule]) -> list[tuple[Any, Array]]:
        if len(values) == 1:
            return [self._run_schedule(values[0], data, schedules[0])]
        stacked = (jax.tree.map(lambda *arrays: jnp.stack(arrays), *trees) for trees in (values, schedules))
        results = jax.vmap(lambda replica, schedule: self._run_schedule(replica, data, schedule))(*stacked)
        return [jax.tree.map(lambda x, index=index: x[index], results) for index in range(len(values))]

    def _build_schedule(self, order: np.ndarray, random: np.random.Generator | None) -> Schedule:
        # A mixer draws a few events more or less in each epoch. A constant step count avoids recompiling.
        source = self._source
        event_count = source.events.size if isinstance(source.events, Mixer) else len(order)
        indices = np.arange(math.ceil(event_count / source.batch_size) * source.batch_size)
        flat = Schedule(
            order[indices % len(order)].astype(np.int32),
            (indices < len(order)).astype(np.float32),
            draw_symmetries(len(indices), random) if source.mirror_columns and random else None,
        )
        return jax.tree.map(lambda x: x.reshape(-1, source.batch_size, *x.shape[1:]), flat)

    def _run_and_assign(self, loops: Sequence["BatchLoop"], data: Any, schedules: list[Schedule]) -> list[float]:
        values = [[[variable.value for variable in group] for group in loop._variables] for loop in loops]
        results = self._run_compiled(values, data, schedules)
        for loop, (updated, _) in zip(loops, results, strict=True):
            for variables, group in zip(loop._variables, updated, strict=True):
                for variable, value in zip(variables, group, strict=True):
                    variable.assign(value)
        return [float(total) for _, total in results]

    def _run_in_chunks(self, loops: Sequence["BatchLoop"], schedules: list[Schedule]) -> list[float]:
        events, totals = self._source.events, np.zeros(len(loops))
        assert isinstance(events, Events)
        step_bytes = self._event_bytes * self._source.batch_size * len(loops)
        step_count = max(get_max_resident_bytes() // (2 * step_bytes), 1)
        for start in range(0, len(schedules[0].rows), step_count):
            chunks = jax.tree.map(itemgetter(slice(start, start + step_count)), schedules)
            rows = np.stack([chunk.rows for chunk in chunks])
            local_rows = np.arange(rows.size, dtype=np.int32).reshape(rows.shape)
            chunks = [chunk._replace(rows=local) for chunk, local in zip(chunks, local_rows, strict=True)]
            totals += self._run_and_assign(loops, self._upload_events(events.take(rows.ravel())), chunks)
        return totals.tolist()

    def run_pass(self, order: np.ndarray, random: np.random.Generator | None = None) -> float:
        return self.run_passes([self], [order], [random])[0]

    def run_passes(
        self, loops: Sequence["BatchLoop"], orders: Sequence[np.ndarray], generators: Sequence[Any]
    ) -> list[float]:
        """Run the passes of all `loops` as one vectorized program."""
        if not all(len(order) for order in orders):  # A mixer of very few showers can draw no valid event.
            passes = zip(loops, orders, generators, strict=True)
            return [loop.run_pass(order, random) if len(order) else 0.0 for loop, order, random in passes]
        schedules = [self._build_schedule(order, random) for order, random in zip(orders, generators, strict=True)]
        if self._resident_data is None:
            return self._run_in_chunks(loops, schedules)
        return self._run_and_assign(loops, self._resident_data, schedules)
