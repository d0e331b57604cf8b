"""Reads the counters and figures of one line, or of one redraw of a progress bar."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from ...model.steps import LOSSES, TOTALS, Figure, Form
from ..clocks import clock_in
from .layout import Count, Layout, layout_of

_LONGEST = 8000
_FASTEST_TRAINING = 3000  # steps a second. A bare bar that is faster goes through data
_DATE_LENGTH = len("2027-01-01 ")
# tqdm's counts and times. A bar that counts bytes has a letter after each count, and is none of ours.
_BAR = re.compile(
    r"(?<![^\s|])(?P<step>\d{1,12})(?:/(?:(?P<total>\d{1,12})|\?)|[a-z]{2,8}) "
    r"\[(?P<elapsed>(?:\d{1,5}:)?\d\d:\d\d)(?:<[\d:?]{1,12})?"
    r"(?:, +(?:(?P<rate>\d{1,9}\.\d\d)|\?) ?(?:s/(?P<slow_unit>[A-Za-z ]{1,12})|(?P<unit>[A-Za-z ]{1,12})/s))?"
)
_BAR_PICTURE = re.compile(r" *\d{1,3}%(?:\|[^|]*\|)? *$")
_POSTFIX = re.compile(r"((?:[^\[\]]|\[[^\[\]]*\])*)\]")
_EPOCH_BAR = re.compile(r"\bepochs?\W*$", re.IGNORECASE)
_WAITING = re.compile(
    r"(?:still waiting|(?<!time )(?<!spent )waiting (?:for|in|on|to) |no available [\w ]{1,40} found in ).*",
    re.IGNORECASE,
)
_BOXED_FIGURE = re.compile(r"[|│] +([A-Za-z][\w/]*) +[|│] +(\S+) +[|│] *$")
_IN_THOUSANDS = re.compile(r"(\d{1,3}\.?\d{0,2})kit/(\d{1,3}\.?\d{0,2})kit\b")  # as tqdm abbreviates counts
_PLANNED = re.compile(r"(?:(?:Start|Begin)\w* t|T)raining(?: on [\w ]{1,40})? for (\d{1,9}) (epochs|steps)\W*$")
_COUNT_FIRST = re.compile(r"(?<=[Aa]fter )(\d+) (?:training )?(step|iteration|epoch)s\b")
_VALIDATION_HEADING = re.compile(
    r"(?:\b(?:validating|evaluating|testing)(?: [a-z]+){0,4}|\b(?:validation|evaluation|running prediction)"
    r"|\b(?:validation|evaluation|eval|test) (?:results|performance|metrics))[ *=#.:-]*$",
    re.IGNORECASE,
)
_TRAINING_HEADING = re.compile(
    r"\b(?:running|start|starting|begin|beginning)(?: the| of| to)?(?: model)? (?:train|training|fine-?tuning)\b"
    r"|\btraining (?:start|begin)|\btotal (?:optimization|training|train) steps|(?<![a-z] )training (?:for|on|with) \d"
    r"|^(?:.*(?:[-:\]>*=] |[*=]))?training(?: the)?(?: model| network)?[ .:*=-]*$",
    re.IGNORECASE,
)
# A bar that is drawn as a rule, with its rate before its times: `16% ━━──── 5/30 1.2s/it 6.0s<30.0s`.
_RULED_BAR = re.compile(
    r"(?<=%) [━─╸]+ (?P<count>\d+/\d+)(?: (?P<rate>[\d.]+)(?P<unit>it/s|s/it))? (?P<elapsed>[\d:]+)(?:\.\ds)?(?:<\S+)?$"
)
_BAR_RATE = Figure("it/s", "step rate")


class StepLine(NamedTuple):
    """What one line says: a Sample without its place in the log."""

    form: Form
    step: int | None
    total: int | None
    epoch: float | None
    epochs: int | None
    clock: float | None
    values: tuple[float | None, ...]


def read_line(text: str, *, whole: bool = True) -> list[StepLine]:
    """A bar and a message printed straight after it are two readings. Unless `whole`, more of the text may follow."""
    text = _in_usual_spelling(text[:_LONGEST])
    bar = _BAR.search(text) if " [" in text else None
    if bar is None:
        reading = None if "%|" in text else _read_message(text)
        return [reading] if reading else []
    postfix = _POSTFIX.match(text, bar.end())
    if postfix is None:  # the terminal's width has cut the bar, perhaps within a number
        return [_read_bar(bar, text[bar.end() :].rpartition(",")[0])] if whole else []
    rest = text[postfix.end() :].strip()
    message = _read_message(rest) if rest and whole and "%|" not in rest else None
    readings = [_read_bar(bar, postfix[1])]
    if message:
        readings.append(message)
    return readings


def counter_of(text: str) -> tuple[tuple[str, int | None], tuple[float, int]] | None:
    """Which counter a line shows (its name and total), and how far it has got (the epoch and the step)."""
    for reading in read_line(text.rstrip("\r\n").rpartition("\r")[2]):
        if reading.step is not None or reading.epoch is not None:
            return (reading.form.counter, reading.total), (reading.epoch or 0, reading.step or 0)
    return None


def starts_training(text: str) -> bool:
    """Whether a line announces it. The test for parts of words spares most lines a search."""
    lowered = text.lower()
    return ("train" in lowered or "tuning" in lowered or "total" in lowered) and bool(_TRAINING_HEADING.search(text))


def _in_usual_spelling(text: str) -> str:
    """Rewrite the rarer ways to print a figure. The tests for parts of words spare most lines a search."""
    text = text.replace("\b", "").replace("nanxxx", "nan")  # PaddleOCR pads its NaN so
    text = text.replace("\N{FULLWIDTH COLON}", ": ").replace("\N{FULLWIDTH COMMA}", ", ")
    if "% ━" in text or "% ─" in text or "% ╸" in text:
        text = _RULED_BAR.sub(_as_tqdm, text.rstrip())
    if "kit/" in text:
        text = _IN_THOUSANDS.sub(lambda found: "/".join(f"{float(each) * 1000:.0f}" for each in found.groups()), text)
    if " for " in text and (planned := _PLANNED.search(text)):
        text += f", max_{planned[2]}={planned[1]}"
    if "fter " in text:
        text = _COUNT_FIRST.sub(r"\2 \1", text)
    if text.rstrip().endswith(("|", "│")):
        text = _BOXED_FIGURE.sub(r"\1: \2", text)
    return text


def _as_tqdm(bar: re.Match[str]) -> str:
    minutes, seconds = divmod(int(_seconds(bar["elapsed"])), 60)
    rate = f"{float(bar['rate']):.2f}{bar['unit']}" if bar["rate"] else "?it/s"
    return f"| | {bar['count']} [{minutes // 60}:{minutes % 60:02}:{seconds:02}<?, {rate}]"


def _read_message(text: str) -> StepLine | None:
    layout = layout_of(text)
    form = layout.form
    clock = _clock(text, layout.clock) if layout.clock else None
    if ("aiting" in text or "o available " in text) and not any(figure.kind == "loss" for figure in form.figures):
        waiting = _WAITING.search(text)
        if waiting:
            return StepLine(Form("", None, (), waiting=waiting[0][:200].rstrip()), None, None, None, None, clock, ())
    if not (layout.epoch or any(each.kind in LOSSES for each in form.figures)) and starts_training(text):
        is_setting = all(figure.kind in TOTALS for figure in form.figures)
        figures, values = (form.figures, _values(text, layout)) if is_setting else ((), ())
        return StepLine(Form("", "training", figures), None, None, None, None, clock, values)
    if not (form.figures or form.overflow or layout.step or layout.epoch):
        if _VALIDATION_HEADING.search(text):
            return StepLine(Form("", "validation", ()), None, None, None, None, clock, ())
        return None
    step, total = _count(text, layout.step)
    epoch, epochs = _count(text, layout.epoch)
    if step is not None and total is not None and step > total + 1:
        total = None
    return StepLine(form, None if step is None else int(step), total, epoch, epochs, clock, _values(text, layout))


def _read_bar(bar: re.Match[str], postfix: str) -> StepLine:
    label = _BAR_PICTURE.sub("", bar.string[max(0, bar.start() - 1000) : bar.start()])
    text = f"{label} | {postfix}"
    layout = layout_of(text)
    step = int(bar["step"])
    total = int(bar["total"]) if bar["total"] else None
    # The row of a table whose header was not seen. Its first column is the epoch: `3/100  2.1G  1.48  640:`
    is_row = layout.form.counter == "count" and not layout.epoch and not layout.values
    epoch, epochs = _count(text, layout.step if is_row else layout.epoch)
    if total is None and layout.step and layout.step[1] and not is_row:  # the label has the count, and its total
        counted, total = _count(text, layout.step)
        step = int(counted or 0)
    rate = float(bar["rate"]) if bar["rate"] else None
    if rate and bar["slow_unit"]:
        rate = 1 / rate
    values = _values(text, layout)
    counter = "epoch bar" if _EPOCH_BAR.search(label) else "bar"
    form = _bar_form(layout.form, counter, bar["unit"] or bar["slow_unit"] or "it", has_rate=bool(rate))
    if (rate or 0) > _FASTEST_TRAINING and not (values or form.phase or layout.epoch or counter == "epoch bar"):
        form = form._replace(phase="other")
    return StepLine(form, step, total, epoch, epochs, _seconds(bar["elapsed"]), (*values, rate) if rate else values)


@lru_cache(maxsize=1024)
def _bar_form(form: Form, counter: str, unit: str, *, has_rate: bool) -> Form:
    phase = form.phase
    if phase != "validation" and not unit.strip().lower().startswith(("it", "step", "batch", "epoch", "update")):
        phase = "other"  # it counts files, examples or the like
    return Form(counter, phase, (*form.figures, _BAR_RATE) if has_rate else form.figures, form.epoch_last)


def _count(text: str, count: Count | None) -> tuple[float | None, int | None]:
    if count is None:
        return None, None
    value = float(text[count[0]].replace(",", "").replace("K", "e3"))
    total = int(text[count[1]].replace(",", "")) if count[1] else None
    return (value if value < 1e15 else None), total or None


def _values(text: str, layout: Layout) -> tuple[float | None, ...]:
    values = [float(text[where].replace(",", "")) * factor for where, factor in layout.values]
    return tuple([None if math.isnan(value) else value for value in values])


def _clock(text: str, time_of_day: slice) -> float:
    """With its day of the year, if a date stands before it."""
    return _day_start(text[max(0, time_of_day.start - _DATE_LENGTH) : time_of_day.start]) + _seconds(text[time_of_day])


@lru_cache(maxsize=256)
def _day_start(date: str) -> float:
    return clock_in(f"{date}00:00:00") or 0


def _seconds(clock: str) -> float:
    seconds = 0.0
    for part in clock.replace(",", ".").split(":"):
        seconds = seconds * 60 + float(part)
    return seconds
