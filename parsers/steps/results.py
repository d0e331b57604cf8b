"""The named figures in a log's last lines: scores, times and throughput, on lines or in a small table."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from ...model.steps import Result
from ..engine.prefixes import KNOWN_PREFIX
from . import names
from .lines import starts_training

_LONGEST_LINE = 1000
_LONGEST_GAP = 8  # lines with no new name, between two that belong to one result
_MOST_RESULTS = 40
_MOST_ROWS = 30
_UNIX_TIME = 1e9
_DIGITS_OF_A_MEASURE = 3

_NUMBER = r"[-+]?(?:\d{1,3}(?:,\d{3})+(?=[ .]|$)|\d{1,15})(?:\.\d{1,30})?(?:[eE][-+]?\d{1,3})?"
_UNIT = (
    r" ?%|[x×]\b| ?(?:[A-Za-z]{1,10}/(?:s|sec)|[mµu]?s(?:/[a-z]+)?|secs?|seconds|min(?:utes|s)?|hours|[KMGT]i?B|dB"
    r"|[TG]FLOP[Ss])\b(?![:=]| \d)"
)
_WORD = r"(?:\d{1,3}-)?[A-Za-z][\w@/.-]{0,60}"
_FIGURE = re.compile(
    rf"(?<![\w@/.-])(?P<name>{_WORD}(?: (?:{_WORD}|\d{{1,2}}(?=:))){{0,5}}?)(?: ?\((?P<note>[^()]{{1,20}})\))?['\"]?"
    rf"(?: *(?P<sign>[:=])| (?P<verb>is|of|was)(?= ))?(?:(?<=[:=])| ) *(?:['\"]|tensor\(|np\.float\d\d\()?"
    rf"(?P<value>{_NUMBER})(?: ?/ ?(?P<total>\d{{1,9}})| ?(?:±|\+/?-) ?[\d.]+)?"
    rf"(?P<unit>{_UNIT})?(?![\w/:]|[.,-]\d)"
)
# Figures whose number comes first: `121.9 tok/s`, `9 of 12 kernels correct`.
_RATE_FIRST = re.compile(
    rf"(?<![\w.,/:-])(?P<value>{_NUMBER}) (?P<name>(?:[a-z]+ )?(?![KMG]i?B/)[A-Za-z]{{1,10}}/(?:s|sec))\b"
)
_LABEL = re.compile(r"\W*([^:]{1,40}:(?: [A-Za-z]+)?) +")  # before such a rate: which of several cases it is of
_SHARE_FIRST = re.compile(
    r"(?<![\w./])(?P<value>\d{1,9})(?: ?/ ?| (?:out )?of )(?P<total>\d{1,9}) "
    r"(?P<name>(?:[a-z]+ ){0,2}(?:correct|passed))\b"
)
# A sentence that ends in its figure: `Accuracy of the network on the 10000 test images: 54 %`.
_SENTENCE = re.compile(
    rf"\W*(?P<name>[A-Za-z].{{0,120}}?)(?: ?[:=]| is| was) +(?P<value>{_NUMBER})(?P<unit>{_UNIT})?\.?$"
)
_TAGS = re.compile(f"^{KNOWN_PREFIX}")
# Clocks, a logger's name and level, and the place in the code: all up to the last of them that no prose precedes.
_PREFIX = re.compile(
    r"^(?:(?:(?![a-z]{2} [a-z]{2}).){0,160}"
    r"(?:\d\d:\d\d:\d\d(?:[.,]\d+)?(?: [AP]M)?\]?(?<![:=] \d\d:\d\d:\d\d)|\b(?:INFO|DEBUG)\b\]?|\.py:\d+\])"
    r"(?: - [\w.]+ -| >>)?|wandb(?=:))?[\s:-]*"
)
_NO_RESULT = re.compile(
    r"%\||Warning|WARN|Error\b|ERROR|^\s*File \"|https?://|^[VWEI]\d{4} |\.cc:\d+\] "
    r"|AUTOTUNE|[Aa]utotun|num_choices|\d ms \d+\.\d%|Namespace\(|^\s*(?:\+|export) "
    r"|[Ss]av(?:ed|ing) (?:\w+ )?best"  # its figure may be that of any earlier epoch
    r"|\d \([\d.]+\)\s.{1,40}\d \([\d.]+\)"  # one batch's figures, each with its running mean
    r"|\beta: \d+:\d"  # a line of a loop
)
_COUNT = re.compile(r"\[ *\d+/\d+\]")  # a line of the loop that the figures below it sum up
_BAR = re.compile(r": +\d{1,3}%.*")
_BETWEEN_CELLS = re.compile(r"\s*[|│┃\t]\s*|,(?! )|\s{2,}")
_RULE = re.compile(r"[\s|│┃+:=─━┡╇┩├┼┤-]*")
_CELL_VALUE = re.compile(rf"(?P<value>{_NUMBER})(?P<unit>{_UNIT})?")
_GENERIC_COLUMNS = ("value", "score", "result")


class _Figure(NamedTuple):
    name: str
    value: float
    text: str


def last_results(lines: Sequence[tuple[int, str]]) -> list[Result]:
    """From numbered lines: the last run of lines with figures, and of each name the last value."""
    found: dict[str, Result] = {}
    gap = 0
    for index in reversed(range(len(lines))):
        if starts_training(lines[index][1]):
            break  # what stands above it is settings
        figures = _figures_at(lines, index)
        gap = 0 if any(figure.name not in found for figure in figures) else gap + 1
        if len(found) >= _MOST_RESULTS or (found and (gap > _LONGEST_GAP or _COUNT.search(lines[index][1]))):
            break
        for figure in reversed(figures):
            found.setdefault(figure.name, Result(*figure, names.result_kind(figure.name, figure.text), lines[index][0]))
    return list(reversed(found.values()))


@lru_cache(maxsize=1024)
def message_of(text: str) -> str:
    """A line without its logger's prefix."""
    return _PREFIX.sub("", _without_tags(text), count=1)


@lru_cache(maxsize=1024)
def _without_tags(text: str) -> str:
    return _TAGS.sub("", text[:_LONGEST_LINE], count=1)


def _figures_at(lines: Sequence[tuple[int, str]], index: int) -> Sequence[_Figure]:
    text = _without_tags(lines[index][1])
    above = (_without_tags(text) for _, text in reversed(lines[max(0, index - _MOST_ROWS) : index]))
    cells = _cells(text)
    if _is_row(cells):
        header = next((each for each in map(_cells, above) if each and not _is_row(each)), ())
        return list(_of_row(cells, header))
    if text.startswith(" "):
        heading = next((each for each in above if not each.startswith(" ")), "").rstrip()
        return _of_line(text, message_of(heading)[:-1] if heading.endswith(":") else "")
    return _of_line(text, "")


@lru_cache(maxsize=1024)
def _of_line(text: str, heading: str) -> tuple[_Figure, ...]:
    """`heading` stands above an indented line, and may say what its figures are."""
    if _NO_RESULT.search(text):
        return ()
    message = message_of(text)
    figures: dict[int, _Figure | None] = {}  # by where the value starts
    for found in _FIGURE.finditer(message):
        phrase = found["name"].rpartition(". ")[2]
        name = names.own_name(phrase)
        if found["sign"] and name and not names.is_measure(name) and names.is_measure(phrase):
            name = phrase  # `FID for model_b: 14.8`
        if name and found["note"]:
            name += f" ({found['note']})"
        if name and not names.is_measure(name) and names.is_measure(heading):
            name = f"{heading}: {name}"
        is_label = found.start() == 0 and bool(found["unit"]) and name.count(" ") < 2  # `eager   12.4 ms`
        follows_figure = any(figures.values()) and len(found["value"].partition(".")[2]) > 1  # `loss 0.21 | dsc 0.58`
        if name and (found["sign"] or is_label or follows_figure or names.is_measure(name.rpartition(" ")[2])):
            figures[found.start("value")] = _figure(name, found["value"], found["total"], found["unit"])
    for found in (*_RATE_FIRST.finditer(message), *_SHARE_FIRST.finditer(message)):
        if not figures.get(found.start("value")) and not names.is_setting_up(message):
            total = found.groupdict().get("total")
            label = None if total else _LABEL.fullmatch(message, 0, found.start())
            name, unit = found["name"], None
            if label and not names.is_setting(label[1]):
                name, unit = label[1], f" {name}"
            figures[found.start("value")] = _figure(name, found["value"], total, unit)
    last = _SENTENCE.match(message)
    if last and not figures.get(last.start("value")) and _starts_with_measure(last["name"]):
        figures = {0: _figure(" ".join(last["name"].split()), last["value"], None, last["unit"])}
    return tuple(figure for _, figure in sorted(figures.items()) if figure)


def _starts_with_measure(sentence: str) -> bool:
    return names.is_measure(" ".join(sentence.split()[:3])) and not re.search(r"[\d%][,;] ", sentence)


def _figure(name: str, value: str, total: str | None, unit: str | None) -> _Figure | None:
    """A whole or a round number is a count or a setting, unless its name or its unit says that it is a measure."""
    is_timed = (unit or "").endswith(("ms", "us")) and not names.is_setting_up(name) and "timeout" not in name.lower()
    if not name or (names.is_setting(name) and not is_timed):  # `torch: 0.6 ms` is no version
        return None
    kind = names.result_kind(name, unit or "")
    if "." not in value and not (kind == "speed" or (names.is_measure(name) and (total or unit))):
        return None
    if kind == "duration" and (float(value.replace(",", "")) > _UNIX_TIME or "checkpoint" in name.lower()):
        return None
    if kind == "other" and not unit and len(value.replace(".", "").lstrip("-0")) < _DIGITS_OF_A_MEASURE:
        return None
    number = float(value.replace(",", ""))
    shown = f"{number:.5g}" if len(value.partition(".")[2]) > 4 else value
    return _Figure(name, number, shown + (f"/{total}" if total else "") + (unit or ""))


@lru_cache(maxsize=1024)
def _cells(text: str) -> tuple[str, ...]:
    if _RULE.fullmatch(text):
        return ()
    text = _BAR.sub("", message_of(text)).rpartition(": ")[2]  # a header may be the label of a bar
    text = text.strip(" \t,")
    return tuple(
        _BETWEEN_CELLS.split(text[1:].removesuffix(text[0]).strip(" ") if text.startswith(tuple("|│┃")) else text)
    )


def _is_row(cells: Sequence[str]) -> bool:
    has_decimal = any("." in cell and _CELL_VALUE.fullmatch(cell) for cell in cells)
    return len(cells) > 1 and has_decimal and not any(sign in cell for cell in cells for sign in "=:([")


def _of_row(cells: Sequence[str], header: Sequence[str]) -> Iterator[_Figure]:
    """Columns are matched from the right, since a header often leaves the rows' labels unnamed."""
    if not max(2, len(cells) - 1) <= len(header) <= len(cells):
        header = ()
    columns = [*[""] * (len(cells) - len(header)), *header]
    labels: list[str] = []
    for cell, column in zip(cells, columns, strict=True):
        if found := _CELL_VALUE.fullmatch(cell):
            name = _name_of_cell(cell, column, labels, is_only_value=len(cells) == 2)
            if figure := _figure(name, found["value"], None, found["unit"]):
                yield figure
        elif any(map(str.isalpha, cell)) and cell.lower() not in ("all", "none"):
            labels.append(cell)


def _name_of_cell(cell: str, column: str, labels: list[str], *, is_only_value: bool) -> str:
    """Empty for a number that is no figure."""
    own = " ".join(dict.fromkeys([*labels[:1], *labels[-1:]]))
    if not column:
        return own if names.is_measure(own) or (is_only_value and cell[-1].isalpha()) else ""
    if column.lower() in _GENERIC_COLUMNS or (is_only_value and names.is_measure(own)):
        return own
    is_size = cell.endswith(".0") and not names.is_measure(column)
    return "" if is_size or names.is_setting(column) else " ".join([*labels[:1], column])
