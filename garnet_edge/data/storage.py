"""Arrays that may be larger than memory."""

import math
import tempfile
from typing import IO

import numpy as np

from garnet_edge.machine import cache_folder

MOST_BYTES_IN_MEMORY = 2**27


def _nameless_file() -> IO[bytes]:
    """It ends with the process. Not in the usual temporary folder, which is often in memory itself."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryFile(dir=cache_folder())


def zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """On disk if it is large."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= MOST_BYTES_IN_MEMORY:
        return np.zeros(shape, dtype)
    with _nameless_file() as file:
        # Written out, so that a full disk is an error now and not a crash later.
        file.writelines(bytes(min(2**20, size - start)) for start in range(0, size, 2**20))
        file.flush()
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))


def concatenate_exactly(parts: list[np.ndarray]) -> np.ndarray:
    """Like `np.concatenate`, but signed and unsigned 64-bit integers never become floats, which would merge IDs."""
    kinds = {part.dtype.kind for part in parts}
    if kinds == {"i", "u"} and np.result_type(*parts).kind == "f":
        has_negative = any(part.min(initial=0) < 0 for part in parts)
        return np.concatenate([part.astype(str if has_negative else np.uint64) for part in parts])
    is_mixed = kinds & set("US") and kinds - set("US")
    return np.concatenate([part.astype(str) for part in parts] if is_mixed else parts)


class Spool:
    """Collects an array part by part. A large one goes to disk."""

    def __init__(self) -> None:
        self._parts: list[np.ndarray] = []
        self._file: IO[bytes] | None = None
        self.rows = self.bytes = 0

    def append(self, part: np.ndarray) -> None:
        self._parts.append(part)
        self._kind = part[:0].copy()
        self.rows, self.bytes = self.rows + len(part), self.bytes + part.nbytes
        # One value an event stays in memory, where parts of differing types can be joined.
        if self.bytes > MOST_BYTES_IN_MEMORY and part.ndim == 3:
            self._file = self._file or _nameless_file()
            self._file.writelines(np.ascontiguousarray(each).data for each in self._parts)
            self._parts = []

    def array(self) -> np.ndarray:
        if self._file is None:
            return concatenate_exactly(self._parts)
        with self._file as file:
            file.flush()
            return np.asarray(np.memmap(file, self._kind.dtype, "r", shape=(self.rows, *self._kind.shape[1:])))


def take_rows(values: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    if isinstance(rows, slice) or values.nbytes <= MOST_BYTES_IN_MEMORY:
        return values[rows]
    numbers, spool = np.flatnonzero(rows) if rows.dtype == bool else rows, Spool()
    for part in np.array_split(numbers, 8 * len(numbers) * values[0].nbytes // MOST_BYTES_IN_MEMORY + 1):
        spool.append(values[part])
    return spool.array()
