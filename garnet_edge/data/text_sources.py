"""The text formats: CSV as people save it, and hls4ml's testbench lines."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from garnet_edge.data.names import normalize_column_name
from garnet_edge.data.number_formats import (
    AMBIGUOUS,
    COMMA,
    POINT,
    SeparatorEvidence,
    join_cells,
    normalize_number,
    remove_grouping_spaces,
)
from garnet_edge.data.sources import Chunk
from garnet_edge.errors import DataError

SEPARATORS = ("\t", ";", "|", ",", " ")
LINES_SEARCHED = 200
ROWS_PER_SCAN = 2**14
# An integer with more digits than a float64 is sure to hold.
LONG_INTEGER = re.compile(r"\s*[-+]?\d{16,}\s*")
NUMBER = re.compile(r"[-+]?([\d.,]+(e[-+]?\d+)?|nan|inf)|true|false", re.IGNORECASE)
WORDS = {"": "nan", "true": "1", "false": "0"}


def _open_text(path: Path) -> io.TextIOWrapper:
    return path.open(encoding="utf-8-sig", errors="replace", newline="")


def _records(lines: Any, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and cells, less empty lines and comments."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        if any(cells) and "".join(cells).strip():
            yield reader.line_num, cells


def _is_header(names: list[str], values: list[str]) -> bool:
    """Titles may stand above it, and it is the names right above the first numbers."""
    numbers = sum(bool(NUMBER.fullmatch(value.strip())) for value in values)
    named = [name for name in map(str.strip, names) if name]
    return len(named) > 1 and not any(map(NUMBER.fullmatch, named)) and numbers > 0 and len(values) >= len(named)


class Csv:
    """`identifiers` names the columns that hold IDs, which are never rounded."""

    def __init__(self, path: Path, identifiers: Sequence[str] = ()) -> None:
        self.path, self.identifiers = path, {normalize_column_name(name) for name in identifiers}
        with _open_text(path) as file:
            first_lines = list(islice(iter(lambda: file.readline(2**16), ""), LINES_SEARCHED))
        if "\0" in "".join(first_lines):
            raise DataError("it is not UTF-8 text. Save it as 'CSV UTF-8'.")
        headers = [
            (len(names), -line, separator, names)
            for separator in SEPARATORS
            for (line, names), (_, values) in pairwise(_records(first_lines, separator))
            if _is_header(names, values)
        ]
        if not headers:
            raise DataError(f"its first {LINES_SEARCHED} lines have no row of column names above a row of numbers.")
        # A title's words are fewer than the columns, or else are split by spaces.
        _, line, self.separator, names = max(headers, key=lambda it: (it[2] != " ", it[0], it[1]))
        self.header_line = -line
        above = [cells for number, cells in _records(first_lines, self.separator) if number < self.header_line][-1:]
        are_units = len(set(names)) < len(names) or all(re.fullmatch(r"([\[(].*[\])])?", name) for name in names)
        if are_units and above and len(set(above[0])) == len(above[0]) == len(names):
            names = above[0]
        self.names = [name.strip().lstrip("# ") for name in names]

    def shape(self, name: str) -> None:
        return None

    @cached_property
    def _evidence(self) -> SeparatorEvidence:
        """Takes a pass over the whole file, so that a number's meaning does not depend on its chunk."""
        evidence = SeparatorEvidence(self.separator)
        for part in self._read_rows(ROWS_PER_SCAN):
            for index, cells in enumerate(zip(*(cells for _, cells in part), strict=False)):
                evidence.add_cells(index, cells)
        return evidence

    def _resolve_ambiguous_cells(self, name: str, lines: list[int], cells: list[str]) -> list[str]:
        """Rewrite numbers such as 12.480 and 12,480 as the rest of the file says that they are meant."""
        ambiguous_cells = set(AMBIGUOUS.findall(join_cells(cells)))
        for separator in (POINT, COMMA):
            if not (matching := {cell for cell in ambiguous_cells if separator in cell}):
                continue
            is_decimal = self._evidence.is_decimal_separator(self.names.index(name), separator)
            if is_decimal is None:
                for line, cell in (row for row in zip(lines, cells, strict=True) if row[1] in matching):
                    raise DataError(
                        f"'{cell.strip()}' of '{name}' in line {line} is ambiguous: its '{separator}' may be a decimal "
                        f"separator or group thousands. Write {cell.strip().replace(COMMA, POINT)}0 or "
                        f"{cell.strip().replace(separator, '')}."
                    )
            cells = [cell.replace(separator, POINT * bool(is_decimal)) if cell in matching else cell for cell in cells]
        return cells

    def _column(self, name: str, lines: list[int], cells: list[str]) -> np.ndarray:
        """Whole numbers stay whole, since an event's number may be too long for a float."""
        with suppress(ValueError, OverflowError):
            return np.array(cells, np.int64)
        if normalize_column_name(name) in self.identifiers and any(map(LONG_INTEGER.fullmatch, cells)):
            return np.array([cell.strip() for cell in cells])
        cells = self._resolve_ambiguous_cells(name, lines, cells)
        with suppress(ValueError):
            return np.array(cells, np.float64)
        texts = [WORDS.get(cell.strip().lower(), cell.strip().replace("\N{MINUS SIGN}", "-")) for cell in cells]
        texts = [remove_grouping_spaces(text) for text in texts]
        with suppress(ValueError):
            if all(map(NUMBER.fullmatch, texts)):
                return np.array([normalize_number(text) for text in texts], np.float64)
        return np.array([cell.strip() for cell in cells])

    def _read_rows(self, row_count: int) -> Iterator[list[tuple[int, list[str]]]]:
        """The number and the cells of each line of data, `row_count` at a time."""
        width, named = len(self.names), max(index for index, name in enumerate(self.names) if name) + 1
        with _open_text(self.path) as file:
            records = _records(file, self.separator)
            header = next(cells for line, cells in records if line == self.header_line)
            # Files that were joined repeat their header.
            records = (it for it in records if it[1] != header and not it[1][0].startswith("#"))
            while part := list(islice(records, row_count)):
                for line, cells in part:
                    if len(cells) < named or any(cells[width:]):
                        raise DataError(f"line {line} has {len(cells)} values, and the header {named}.")
                yield part

    def chunks(self, names: Sequence[str], rows: int) -> Iterator[Chunk]:
        indices = {name: self.names.index(name) for name in names}
        for part in self._read_rows(rows):
            lines = [line for line, _ in part]
            yield {name: self._column(name, lines, [row[index] for _, row in part]) for name, index in indices.items()}


class Dat:
    """A line is an event: its hits, of `features` values each, and then the values named in `after`."""

    def __init__(self, path: Path, features: int | None, after: Sequence[str]) -> None:
        if not features:
            raise DataError("a .dat file does not say how many features a hit has. Name them in data.features.")
        self.path, self.features, self.names = path, features, ["hits", *after]

    def shape(self, name: str) -> None:
        return None

    def chunks(self, names: Sequence[str], rows: int) -> Iterator[Chunk]:
        after, width = self.names[1:], 0
        with _open_text(self.path) as file:
            records = ((number, cells) for number, line in enumerate(file, 1) if (cells := line.split()))
            while part := [(line, _floats(line, cells)) for line, cells in islice(records, rows)]:
                width = width or len(part[0][1])
                if width <= len(after) or (width - len(after)) % self.features:
                    raise DataError(
                        f"{width} values in a line are not hits of {self.features}, then {', '.join(after)}."
                    )
                if line := next((line for line, values in part if len(values) != width), None):
                    raise DataError(f"line {line} does not have {width} values, as the first has. Is it cut off?")
                table = np.array([values for _, values in part])
                hits = table[:, : -len(after)].reshape(len(table), -1, self.features)
                yield {"hits": hits, **dict(zip(after, table[:, -len(after) :].T, strict=True))}
        if not width:
            raise DataError("it is empty.")


def _floats(line: int, cells: list[str]) -> np.ndarray:
    try:
        return np.array(cells, np.float64)
    except ValueError as error:
        raise DataError(f"line {line} holds more than numbers ({error}).") from None
