"""The binary file formats, each as named columns that are read a chunk at a time."""

import math
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from garnet_edge.data.names import create_missing_name_error
from garnet_edge.errors import DataError


class Lists(NamedTuple):
    """A list for each row: all their values in a row, and their lengths."""

    values: np.ndarray
    lengths: np.ndarray


Column = np.ndarray | Lists
Chunk = dict[str, Column]


class Source(Protocol):
    names: list[str]

    def shape(self, name: str) -> tuple[int, ...] | None:
        """None if only reading would tell."""

    def chunks(self, names: Sequence[str], rows: int) -> Iterator[Chunk]:
        """One at least."""


def _starts(source: Source, names: Sequence[str], rows: int) -> range:
    sizes = {name: (source.shape(name) or (0,))[0] for name in names}
    for name, size in sizes.items():
        if size != sizes[names[0]]:
            raise DataError(f"'{name}' must have one value for each of the {sizes[names[0]]} rows, and has {size}.")
    return range(0, max(sizes[names[0]], 1), rows)


def _from_awkward(name: str, values: Any) -> Column:
    import awkward as ak

    try:
        if values.ndim == 1:
            return np.asarray(ak.to_numpy(ak.fill_none(values, np.nan) if ak.any(ak.is_none(values)) else values))
        flat = _from_awkward(name, ak.flatten(values)) if values.ndim == 2 else ak.to_numpy(ak.flatten(values))
        return Lists(np.asarray(flat), np.asarray(ak.to_numpy(ak.fill_none(ak.num(values), 0)), np.int64))
    except (ValueError, TypeError):
        raise DataError(f"'{name}' must hold numbers, or lists of them, and holds {values.type.content}.") from None


class Npz:
    """Read from the archive as a stream, which `np.load` cannot do."""

    def __init__(self, path: Path) -> None:
        self.archive = zipfile.ZipFile(path)
        self.members = {member.filename.removesuffix(".npy"): member for member in self.archive.infolist()}
        # A scalar, or a member that is no array, is not a column.
        self.names = [name for name, member in self.members.items() if member.filename != name and self.shape(name)]

    def _open(self, name: str) -> tuple[Any, tuple[int, ...], bool, np.dtype]:
        member, npy = self.archive.open(self.members[name]), np.lib.format
        header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
        return member, *header(member)

    def shape(self, name: str) -> tuple[int, ...]:
        return self._open(name)[1]

    def _parts(self, name: str, starts: range) -> Iterator[np.ndarray]:
        member, shape, by_columns, dtype = self._open(name)
        if dtype.hasobject:
            raise DataError(f"'{name}' holds Python objects, and only plain arrays are read.")

        def read(size: tuple[int, ...]) -> np.ndarray:
            return np.frombuffer(member.read(math.prod(size) * dtype.itemsize), dtype).reshape(size)

        whole = read(shape[::-1]).T if by_columns else None
        for start in starts:
            rows = min(starts.step, shape[0] - start)
            yield read((rows, *shape[1:])) if whole is None else whole[start : start + rows]

    def chunks(self, names: Sequence[str], rows: int) -> Iterator[Chunk]:
        starts = _starts(self, names, rows)
        for parts in zip(*(self._parts(name, starts) for name in names), strict=True):
            yield dict(zip(names, parts, strict=True))


class Hdf5:
    """A column is a dataset or a field of one. Its name is its path, and the last part will do if that is unique."""

    def __init__(self, path: Path, group: str | None) -> None:
        import h5py

        self.file = h5py.File(path)
        if not isinstance(self.file.get(group or "/"), h5py.Group):
            paths: list[str] = []
            self.file.visit(paths.append)
            groups = [path for path in paths if isinstance(self.file[path], h5py.Group)]
            raise create_missing_name_error("group", str(group), groups, "data.tree or --tree")
        self.datasets: dict[str, tuple[Any, str | None]] = {}

        def note(name: str, node: Any) -> None:
            if isinstance(node, h5py.Dataset) and node.shape:
                self.datasets |= {f"{name}/{it}" if it else name: (node, it) for it in node.dtype.names or [None]}

        self.file[group or "/"].visititems(note)
        self.names = list(self.datasets)

    def shape(self, name: str) -> tuple[int, ...]:
        return self.datasets[name][0].shape

    def _read(self, name: str, rows: slice) -> Column:
        dataset, field = self.datasets[name]
        values = (dataset.fields(field) if field else dataset)[rows]
        if values.dtype.hasobject and (not len(values) or isinstance(values[0], np.ndarray)):
            return Lists(np.concatenate([*values, np.zeros(0, bool)]), np.array([len(it) for it in values], np.int64))
        return values.astype(bytes) if values.dtype.hasobject else values

    def chunks(self, names: Sequence[str], rows: int) -> Iterator[Chunk]:
        for start in _starts(self, names, rows):
            yield {name: self._read(name, slice(start, start + rows)) for name in names}


class Root:
    def __init__(self, path: Path, tree: str | None) -> None:
        import uproot

        # As an open file, since uproot would take a colon in a path for the start of an object's name.
        file = uproot.open(path.open("rb"))
        kinds = file.classnames(cycle=False)
        trees = [name for name, kind in kinds.items() if kind.endswith(("TTree", "TNtuple", "TNtupleD", "RNTuple"))]
        chosen = [name for name in trees if tree is None or name.lower() == tree.lower()]
        if tree is not None and trees and not chosen:
            raise create_missing_name_error("tree", tree, trees, "data.tree or --tree")
        if len(chosen) != 1:
            raise DataError(f"data.tree must name one of its trees. It has: {', '.join(trees) or 'none'}.")
        self.tree = file[chosen[0]]
        self.names = list(self.tree.keys())

    def shape(self, name: str) -> tuple[int, ...]:
        return (self.tree.num_entries,)

    def chunks(self, names: Sequence[str], rows: int) -> Iterator[Chunk]:
        for start in _starts(self, names, rows):
            part = {"entry_start": start, "entry_stop": start + rows}
            yield {name: _from_awkward(name, self.tree[name].array(**part)) for name in names}


class Parquet:
    """A field of a structure, or of a list of them, is called `column.field`."""

    def __init__(self, path: Path) -> None:
        import awkward as ak
        import pyarrow.parquet

        self.file = pyarrow.parquet.ParquetFile(path)
        self.empty = ak.from_arrow(self.file.schema_arrow.empty_table())
        self.fields = {
            ".".join(place): place
            for name in self.empty.fields
            for place in [(name, field) for field in self.empty[name].fields] or [(name,)]
        }
        self.names = list(self.fields)

    def shape(self, name: str) -> tuple[int, ...]:
        return (self.file.metadata.num_rows,)

    def chunks(self, names: Sequence[str], rows: int) -> Iterator[Chunk]:
        import awkward as ak

        batches = self.file.iter_batches(rows, columns=list({self.fields[name][0] for name in names}))
        for table in map(ak.from_arrow, batches) if self.file.metadata.num_rows else [self.empty]:
            yield {name: _from_awkward(name, table[self.fields[name]]) for name in names}
