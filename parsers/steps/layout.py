"""Where a line keeps its counters and its named numbers.

Finding that out is slow, so it is done once for all the lines that differ only in their digits.
"""

import re
from dataclasses import dataclass, field

from ...model.steps import Figure, Form, Phase
from ..engine.margin import DIGITS_AS_ZERO
from . import names

_NUMBER = (
    r"[-+]?(?:(?:\d{1,3}(?:,\d{3}){1,5}(?!\d)|\d{1,20})(?:\.\d{1,30})?(?:[eE][-+]?\d{1,3})?(?!\d|[.:]\d)"
    r"|(?i:nan|inf(?:inity)?)(?![\w/]))"
)
_WHOLE = r"(?:\d{1,3}(?:,\d{3}){1,5}|\d{1,12})(?!\d|[./]\d)"
_WORD = r"[A-Za-z_][\w./@-]{0,80}(?![\w./@-])"
_RATE = r"(?:[A-Za-z]{1,10}/(?:s|sec)|(?:[mµu]?s|sec)/[a-z]{2,9})\b"
# After a space, a unit that a number follows is the next name instead.
_UNIT = rf"(?:| (?![\w/]+[:= ] *[-\d]))(?P<unit>{_RATE}|%|(?:[mµu]?s|secs?|seconds|min|[KMGT]i?B|[KMG])\b(?!/))"
# A name starts neither within a path nor at the `s` of `3300/s`. In `number of nan`, the last word is no value.
_NAME = rf"(?<![\w.@-])(?<!\D/)(?!(?<=/)s\b)(?P<name>{_WORD}(?: {_WORD}){{0,5}}?)(?<! of)"
_NOTE = r" ?\((?P<note>[^()\s]{1,12})\)"  # time (ms), Iter(train)
_SEPARATOR = r"['\"]?(?:\s{0,8}(?P<sign>=>|->|[:=]|(?<= )is(?= +-?\d+\.\d{3}| nan))\s{0,20}|\s{1,20}|(?=[\[#]))"
_OPENING = r"['\"\[(#]\s{0,8}|[A-Za-z][\w.]{2,12}\(\[?"  # a quote, a bracket, or `tensor(`
_FIELD = re.compile(
    rf"(?:{_NAME}(?:{_NOTE})?{_SEPARATOR}(?:{_OPENING})?|(?<![\w.@/-]))"
    rf"(?P<value>{_NUMBER})(?:(?: {{0,8}}/ {{0,8}}| of )(?P<total>{_WHOLE}))?(?:{_UNIT}|(?![A-Za-z_]|/\d))"
)
_EPOCH_AND_STEP = re.compile(r"\[ *(\d{1,6}), +(\d{1,9})\] ")
_GLUED_COUNTER = re.compile(
    r"(?<![^\s\[])(?P<name>Step|Iter|Epoch)(?P<value>\d{1,12})(?:/(?P<total>\d{1,12}))?(?=[\s:,\]])"
)
_NAME_AFTER_PERCENT = re.compile(r" (?:\w+ )?([A-Za-z]{2,12}) *(?:[|,]|$)")
_TIME_OF_DAY = re.compile(
    r"(?:\b\d{2,4}[-/]\d\d(?:[-/]\d{2,4})?[ T])?(?<![\d:])(?P<clock>\d\d:\d\d:\d\d(?:[.,]\d{1,9})?)(?![\d:])"
)
_NOT_A_PREFIX = re.compile(
    r"loss|step|iter|epoch|\d/\d+\]|(?:\beta|left|remaining)\W{0,3}(?:\d+ days?, )?$", re.IGNORECASE
)
_VALIDATION_RECORD = re.compile(r"[:=] ?['\"]?(?:val|valid|validation|eval|test)['\"]?(?:[,} ]|$)")
_VALIDATION_TAG = re.compile(
    r"\b(?:split|phase|mode|stage|set)[:=] ?(?:val|valid|validation|eval|test|dev)\b(?![/.-])"
    r"|[(\[](?:val|valid|validation|eval|test|dev)[)\]] *$|\d on (?:the )?(?:val|valid|validation|test|dev)\b"
)
_OVERFLOW = re.compile(r"overflow.*(?:skip|loss scale)", re.IGNORECASE)
_NEW_SCALE = re.compile(r"(?:reducing|scale) to:? (\d[\d.e-]{0,30}\d|\d)", re.IGNORECASE)
_COUNTER_ORDER = ("step", "iter", "batch", "count", "at step")
_LONGEST_PREFIX = 300
_MOST_FIGURES = 100  # beyond these, only losses and gradient norms are kept
_MOST_LAYOUTS = 2048

Count = tuple[slice, slice | None]  # a counter, and its total


@dataclass(slots=True)
class Layout:
    form: Form
    step: Count | None = None
    epoch: Count | None = None
    clock: slice | None = None
    values: list[tuple[slice, float]] = field(default_factory=list[tuple[slice, float]])  # with each one's factor
    numbered_names: list[tuple[int, str]] = field(default_factory=list[tuple[int, str]])  # `top5`, and where it is


_layouts: dict[bytes, Layout] = {}


def layout_of(text: str) -> Layout:
    shape = text.encode(errors="replace").translate(DIGITS_AS_ZERO)
    layout = _layouts.get(shape)
    if layout is None or not all(text.startswith(name, at) for at, name in layout.numbered_names):
        if len(_layouts) >= _MOST_LAYOUTS:
            _layouts.clear()
        layout = _layouts[shape] = _LayoutFinder(text).find()
    return layout


class _LayoutFinder:
    """Reads one line from left to right. Nothing that it decides may depend on which digits a number has."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._layout = Layout(Form("", None, ()))
        self._figures: dict[str, Figure] = {}
        self._counts: dict[str, Count] = {}
        self._phase: Phase | None = None  # at this point of the line
        self._counter_phase: Phase | None = None
        self._name_before_counter = ""  # `loss` in `loss at step 5: 0.3`

    def find(self) -> Layout:
        text, layout = self._text, self._layout
        if _OVERFLOW.search(text):
            if scale := _NEW_SCALE.search(text):
                self._add_figure("loss scale", "", slice(*scale.span(1)))
            layout.form = Form("", None, tuple(self._figures.values()), overflow=True)
            return layout
        text = _TIME_OF_DAY.sub(self._take_clock, text)
        if ("{" in text and _VALIDATION_RECORD.search(text)) or ("train" not in text and _VALIDATION_TAG.search(text)):
            self._phase = "validation"
        if pair := _EPOCH_AND_STEP.search(text):
            self._counts = {"epoch": (slice(*pair.span(1)), None), "count": (slice(*pair.span(2)), None)}
        for glued in _GLUED_COUNTER.finditer(text):
            total = slice(*glued.span("total")) if glued["total"] else None
            self._counts.setdefault(glued["name"].lower(), (slice(*glued.span("value")), total))
            text = text[: glued.start()] + "|" * len(glued[0]) + text[glued.end() :]
        position = 0
        for found in _FIELD.finditer(text, layout.clock.stop if layout.clock else 0):
            self._read_field(found, text[position : found.start()])
            position = found.end()
        if not self._figures:
            self._counter_phase = names.phase_in(text[position:]) or self._phase
        counters = [name for name in _COUNTER_ORDER if name in self._counts]
        with_total = [name for name in counters if self._counts[name][1]]
        counter = next(iter(with_total or counters), "")
        layout.step, layout.epoch = self._counts.get(counter), self._counts.get("epoch")
        epoch_last = bool(layout.step and layout.epoch and layout.epoch[0].start > layout.step[0].start)
        is_rich_bar = " • " in text
        layout.form = Form(counter, self._counter_phase, tuple(self._figures.values()), epoch_last, is_rich_bar)
        return layout

    def _take_clock(self, found: re.Match[str]) -> str:
        """Blank out a time of day. The last one in the prefix is the job's own, and becomes the line's clock."""
        if found.start() < _LONGEST_PREFIX and not _NOT_A_PREFIX.search(self._text, 0, found.start()):
            self._layout.clock = slice(*found.span("clock"))
        return "|" * len(found[0])

    def _read_field(self, found: re.Match[str], gap: str) -> None:
        phrase, note, unit = found["name"] or "", found["note"] or "", found["unit"] or ""
        value = slice(*found.span("value"))
        count = value, slice(*found.span("total")) if found["total"] else None
        is_whole = found["value"].replace(",", "").isdigit() and not unit
        counter = names.counter_named(phrase) if phrase and unit in ("", "K") else None
        if found["total"] and "/" in phrase:  # global_step/max_steps: 10/100
            counter = counter or names.counter_named(phrase.rpartition("/")[0])
        if counter and unit and found["value"].isdigit():
            is_whole, count = True, (slice(value.start, found.end("unit")), None)
        may_name_phase = not self._figures or found["sign"] or counter or " " in phrase
        if may_name_phase and phrase != "dev":  # `dev=0` is a GPU
            self._phase = names.phase_in(f"{gap} {phrase} {note}") or self._phase
        else:
            self._phase = names.phase_in(gap) or self._phase
        name_before_counter, self._name_before_counter = self._name_before_counter, ""
        if counter and (is_whole or (counter == "epoch" and found["value"][0].isdigit())):
            self._add_counter(counter, phrase, count)
        elif is_whole and found["total"]:
            is_score = any(figure.kind != "other" for figure in self._figures.values())  # Accuracy: 936/1000
            if not is_score or self._text.startswith("]", found.end()):
                self._add_bare_count(count)
        elif is_whole and names.phase_in(phrase) and self._text[found.end() :].lstrip().startswith("["):
            self._counts.setdefault("epoch", count)  # Train: 3 [100/1251]
        elif phrase:
            self._add_named(found, value)
        elif name_before_counter and gap.strip() in (":", "="):
            self._add_figure(name_before_counter, unit, value)
        else:
            self._add_unnamed(found, value)

    def _add_counter(self, counter: str, phrase: str, count: Count) -> None:
        last_word = phrase.rpartition(" ")[2]
        if names.is_validation(last_word):
            self._phase = "validation"
        if names.is_in_sentence(phrase):
            self._name_before_counter = names.own_name(phrase.rsplit(" ", 2)[0]) if phrase.count(" ") > 1 else ""
            if counter != "epoch":
                counter = "at step"
        if counter in ("step", "iter") and not self._figures and "epoch" not in self._counts:
            self._counts.pop("count", None)  # before it, `[1/4]` is a rank, a fold or an epoch
        bare = self._counts.get("count")
        if counter == "epoch" and bare and self._text.endswith("(", 0, bare[0].start):
            del self._counts["count"]  # a rank: `(1/4) Epoch 3`
        has_total = counter in self._counts and self._counts[counter][1] is not None
        if counter not in self._counts or ("global" in last_word.lower() and (count[1] or not has_total)):
            self._counts[counter] = count

    def _add_bare_count(self, count: Count) -> None:
        earlier = self._counts.get("count")
        if earlier and "epoch" not in self._counts:
            before = self._text[: earlier[0].start]
            if before.endswith(("[", "   ")):  # [3/25][100/1583], or a table's first column
                self._counts["epoch"] = earlier
        self._counts["count"] = count

    def _add_named(self, found: re.Match[str], value: slice) -> None:
        if self._text.startswith((" * ", " + "), found.end()):  # a line of source
            return
        phrase, unit = found["name"], found["unit"] or ""
        name = names.own_name(phrase)
        if phrase.endswith((" in s", " in ms")):
            name, _, unit = phrase.rpartition(" in ")
        if not name or (not found["sign"] and self._reads_as_prose(name, found)):
            self._add_unnamed(found, value)
            return
        if any(character.isdigit() for character in name):
            self._layout.numbered_names.append((found.start("name"), phrase))
        if unit.endswith(("/s", "/sec")):
            name = unit  # throughput: 900 tok/s
        self._add_figure(name, unit or found["note"] or "", value)

    def _reads_as_prose(self, name: str, found: re.Match[str]) -> bool:
        """As `loss decreased (0.5 --> 0.4)`, `DataLoader 0:` and `python[77]:` do."""
        in_brackets = self._text.endswith(" (", 0, found.start("value"))
        return name.count(" ") > 2 or in_brackets or self._text.startswith((":", "]:"), found.end())

    def _add_unnamed(self, found: re.Match[str], value: slice) -> None:
        unit = found["unit"] or ""
        if "/" in unit:
            self._add_figure(unit, "", value)
        elif unit == "ms":
            self._add_figure("time", unit, value)
        elif unit == "%" and self._figures:
            before = list(self._figures.values())[-1]
            if after := _NAME_AFTER_PERCENT.match(self._text, found.end()):
                self._add_figure(after[1], unit, value)
            elif before.kind == "memory" and value.start - self._layout.values[-1][0].stop <= len(" GiB ("):
                self._add_figure(f"{before.name} share", unit, value)

    def _add_figure(self, name: str, unit: str, value: slice) -> None:
        validation = names.is_validation(name) or (self._phase == "validation" and not names.is_training(name))
        if validation and not names.is_validation(name):
            name = f"validation {name}"
        if unit.endswith(("/s", "/sec")):
            unit = ""
        named = names.figure_named(name, unit, validation=validation)
        if named is None or named[0].name in self._figures:
            return
        figure, factor = named
        if len(self._figures) >= _MOST_FIGURES and figure.kind not in ("loss", "loss term", "gradient norm"):
            return
        if not self._figures:
            self._counter_phase = self._phase
        if self._counter_phase == "validation" and figure.kind == "loss" and not validation:
            self._counter_phase = "training"
        self._figures[figure.name] = figure
        self._layout.values.append((value, factor))
