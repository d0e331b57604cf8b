"""Tables whose rows are steps, and whose figures are named only in the header."""

import re

from . import names

Columns = tuple[str, ...]

_HEADER = re.compile(r"(?<![\w/.])(?:[A-Za-z]+_)?(?:epoch|step|iter|iteration)(?:\t|  | ?[|,]).*", re.IGNORECASE)
_BETWEEN_NAMES = re.compile(r" *[|,\t] *| {2,}")
_NAME = re.compile(r"[A-Za-z][\w/@-]*(?: [A-Za-z/][\w/@-]*){0,2}")
_CELL = re.compile(r"[^\s|,]+")
_VALUE = re.compile(r"-?(?:\d[\d.:/]*(?:e[-+]?\d+)?[A-Za-z%]{0,3}|nan|inf)", re.IGNORECASE)
_COUNT = re.compile(r"\d+(?:/\d+)?")
_BAR_START = re.compile(r": +\d{1,3}%")
_MOST_COLUMNS = 40
_FEW_COLUMNS = 4
_HEADER_START = re.compile(rb"(?i)(?:epoch|step|iter|iteration)(?:\t|  | ?[|,]) *[a-z]")


def may_be_header(record: bytes) -> bool:
    return bool(_HEADER_START.search(record))


def columns_of(text: str) -> Columns | None:
    """The names in a header that starts with a counter, and has a loss or is laid out in columns."""
    found = _HEADER.search(text)
    if found is None:
        return None
    columns = tuple(_BETWEEN_NAMES.split(found[0].rstrip(" |\t")))
    if len(columns) > _MOST_COLUMNS or not all(map(_NAME.fullmatch, columns)) or not names.counter_named(columns[0]):
        return None
    is_in_columns = len(columns) > 2 and "," not in found[0]
    return columns if is_in_columns or any("loss" in names.words_of(name) for name in columns) else None


def with_names(text: str, columns: Columns) -> str:
    """A row with each name before its value; any other text as it is. A row may be the label of a progress bar."""
    bar = _BAR_START.search(text)
    cells = list(_CELL.finditer(text, 0, bar.start() if bar else len(text)))
    # A wide row's last cell may be missing.
    widths = (len(columns), len(columns) - 1) if len(columns) > _FEW_COLUMNS else (len(columns),)
    width = next((width for width in widths if len(cells) >= width and _is_row(cells[-width:])), None)
    if width is None:
        return text
    before, row = cells[:-width], cells[-width:]
    if before and before[-1][0].replace(".", "").isdigit():  # a row of some wider table
        return text
    if before and width < len(columns) and before[-1][0].isalpha():  # a labelled row of some other table
        return text
    named = ", ".join(f"{name}={cell[0]}" for name, cell in zip(columns, row, strict=False))
    return text[: row[0].start()] + named + text[row[-1].end() :]


def _is_row(cells: list[re.Match[str]]) -> bool:
    return bool(_COUNT.fullmatch(cells[0][0])) and all(_VALUE.fullmatch(each[0]) for each in cells)
