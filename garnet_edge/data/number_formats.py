"""Numbers in a text table, whose decimal separator is a point or a comma."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

POINT, COMMA = ".", ","
OTHER_SEPARATOR = {POINT: COMMA, COMMA: POINT}


def _compile_cell_pattern(pattern: str) -> re.Pattern[str]:
    """A pattern for a whole cell of `join_cells`, with an optional sign."""
    return re.compile(rf"^[ \t]*[-+\N{{MINUS SIGN}}]?(?:{pattern})[ \t]*$", re.MULTILINE)


LEADING_DIGITS = r"[1-9]\d{0,2}"
# Such as 12.480 and 12,480: either separator may be the decimal one, or group thousands.
AMBIGUOUS = _compile_cell_pattern(rf"{LEADING_DIGITS}[.,]\d{{3}}")
SHORT_INTEGER = _compile_cell_pattern(r"\d{1,3}")
# By the decimal separator: a number whose thousands are unmistakably grouped by the other one.
GROUPED = {
    decimal: _compile_cell_pattern(rf"{LEADING_DIGITS}(?:[{group}]\d{{3}})+(?:[{decimal}]\d*|[{group}]\d{{3}})")
    for decimal, group in OTHER_SEPARATOR.items()
}
# By the decimal separator: a number in which it cannot group thousands.
DECIMAL = {
    decimal: _compile_cell_pattern(
        rf"(?!{LEADING_DIGITS}[{decimal}]\d{{3}}[ \t]*$)\d*[{decimal}]\d+(?:[eE][-+]?\d+)?",
    )
    for decimal in OTHER_SEPARATOR
}
SPACED = _compile_cell_pattern(rf"{LEADING_DIGITS}(?:[\s'\N{{RIGHT SINGLE QUOTATION MARK}}]\d{{3}})+(?:[.,]\d*)?")


def remove_grouping_spaces(text: str) -> str:
    """`text` without the spaces or apostrophes that group its thousands, if it is such a number."""
    return re.sub(r"[^-+.,\d]", "", text) if SPACED.fullmatch(text) else text


def join_cells(cells: Iterable[str]) -> str:
    return "\n".join(cells)


class SeparatorEvidence:
    """What the unambiguous numbers of a whole table say about its decimal separator."""

    def __init__(self, delimiter: str) -> None:
        self._delimiter = delimiter
        self._decimal_separators: dict[int, set[str]] = defaultdict(set)
        self._columns_with_integers: set[int] = set()
        self._has_grouping_commas = False

    def add_cells(self, column_index: int, cells: Sequence[str]) -> None:
        text = join_cells(cells)
        for decimal, group in OTHER_SEPARATOR.items():
            is_grouped = group in text and bool(GROUPED[decimal].search(text))
            self._has_grouping_commas |= is_grouped and group == COMMA
            if is_grouped or (decimal in text and DECIMAL[decimal].search(text)):
                self._decimal_separators[column_index].add(decimal)
        if column_index not in self._columns_with_integers and SHORT_INTEGER.search(text):
            self._columns_with_integers.add(column_index)

    def is_decimal_separator(self, column_index: int, separator: str) -> bool | None:
        """For an ambiguous number with `separator`: True if that is decimal, False if it groups, None if unknown.

        The number's own column decides, and otherwise the rest of the table.
        """
        decimals = self._decimal_separators[column_index] or set().union(*self._decimal_separators.values())
        if decimals == {separator}:
            return True
        if decimals == {OTHER_SEPARATOR[separator]}:
            # Commas that group are rare in data, and a lone one is as likely a slip for a decimal point.
            return False if separator == POINT or self._has_grouping_commas else None
        if decimals or separator == COMMA:
            return None
        # Semicolons are the delimiter where commas are decimal, and 950 beside 1.200 suggests grouping.
        has_integers = column_index in self._columns_with_integers
        is_suspect = self._delimiter == ";" or (self._delimiter != COMMA and has_integers)
        return None if is_suspect else True


def normalize_number(text: str) -> str:
    """An unambiguous number with a decimal point and no grouping."""
    for decimal, pattern in GROUPED.items():
        if OTHER_SEPARATOR[decimal] in text and pattern.match(text):
            return text.replace(OTHER_SEPARATOR[decimal], "").replace(decimal, POINT)
    return text.replace(COMMA, POINT)
