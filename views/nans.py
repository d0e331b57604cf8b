"""Where a NaN began: in words for the verdict, and as a pane."""

from collections.abc import Iterator
from functools import partial

from ..analysis.advice.nans import nan_advice
from ..analysis.nans import NanEvent, nan_events
from ..analysis.units import counted, joined, number, on_ranks, short_dtype
from ..model.nans import BadValue, NanOrigin, TensorSummary
from ..model.run import Run
from .frames import stack_rows
from .phrases import at_frame, glyph, labelled, nothing, where
from .sheet.cells import Cell, Row, Sheet, Span, Spans, ViewOptions

TITLE = "NaN"

_PHASES = {
    "batch": "the batch",
    "forward": "the forward pass",
    "loss": "the loss",
    "backward": "the backward pass",
    "optimizer": "the optimizer",
}
_INDENT = "    "
_MOST_IN_VERDICT = 2
_MOST_OTHERS = 500


def origin_words(event: NanEvent) -> str:
    """As "NaN began at step 30, in the forward pass of blocks.3: log, model.py:30"."""
    origin, start = event.origin, event.origin.start
    when = "" if origin.step is None else f" at step {origin.step:,}"
    when += f" on {on_ranks(event.ranks)}" if event.ranks else ""
    part = _PHASES[origin.phase]
    if origin.only_compiled:
        part += " of compiled code, and is finite in eager mode"
    elif module := _module(start):
        part += f"{', for' if origin.phase == 'optimizer' else ' of'} {module}"
    detail = ", ".join(filter(None, [start.op, start.frame and at_frame(start.frame)]))
    return f"NaN began{when}{',' if when else ''} in {part}{': ' if detail else ''}{detail}"


def origin_facts(origin: NanOrigin) -> list[str]:
    """The least of the evidence, for a verdict."""
    start, facts = origin.start, list[str]()
    if start.op and start.inputs and origin.phase != "optimizer":
        ranges = (f"{short_dtype(each.dtype)} {_range(each, ', ')}" for each in start.inputs[:_MOST_IN_VERDICT])
        facts.append(f"its {'inputs' if start.inputs[1:] else 'input'}: {'; '.join(ranges)}")
    if (overflow := origin.overflow) and overflow.frame:
        facts.append(f"before it, {_what_happened(overflow)}, {at_frame(overflow.frame)}")
    return facts


def nan_pane(run: Run, options: ViewOptions) -> Sheet:
    events = options.once(nan_events, run)
    if not events:
        return nothing(TITLE, "none found")
    first, others = events[0], events[1 : 1 + _MOST_OTHERS]
    rows = [*_evidence(first), *(_other_row(index, event) for index, event in enumerate(others))]
    summary = [Span(joined(_when(first), _fate(run, first), f"{len(events) - 1:,} more" if others else None))]
    return Sheet(TITLE, summary, rows=rows, wraps=True, noun="rows")


def _when(event: NanEvent) -> str:
    step = event.origin.step
    return joined(None if step is None else f"step {step:,}", on_ranks(event.ranks), _PHASES[event.origin.phase])


def _fate(run: Run, event: NanEvent) -> str | None:
    recovered = event.origin.recovered
    return f"finite again by {where(run, recovered)}" if recovered and not event.lasts else None


def _other_row(index: int, event: NanEvent) -> Row:
    frame = event.origin.start.frame
    return Row(
        ("other", index),
        [[glyph("fatal" if event.is_fatal else "survived"), Span(f" also: {origin_words(event)}")]],
        place=event.origin.place,
        open=partial(_event_sheet, event, event.origin.start),
        copy=origin_words(event),
        edit=frame[:2] if frame else None,
    )


def _event_sheet(event: NanEvent, opened: BadValue, run: Run, options: ViewOptions) -> Sheet:
    """The evidence, and the calls that led to one part of it."""
    rows = list(_evidence(event, can_open=False))
    if advice := nan_advice(event.origin):
        rows.append(Row("advice", [labelled("next:", advice, "accent")], copy=advice))
    rows += [Row("gap", [""]), *stack_rows(opened.frames, options)]
    frame = opened.frame
    return Sheet(
        f"{TITLE} › {_when(event)}",
        [Span(_fate(run, event) or "")],
        rows=rows,
        wraps=True,
        noun="rows",
        place=event.origin.place,
        copy=origin_words(event),
        edit=frame[:2] if frame else None,
    )


def _evidence(event: NanEvent, *, can_open: bool = True) -> Iterator[Row]:
    origin = event.origin

    def row(key: str, lead: Span, bad: BadValue, words: str) -> Row:
        frame = bad.frame
        first: Spans = [lead, Span(" "), Span(f"{at_frame(frame)}  " if frame else "", "strong"), Span(words)]
        under: list[Cell] = [Span(_INDENT + frame.code, "accent")] if frame and frame.code else []
        return Row(
            key,
            [first],
            [*under, *_input_lines(bad, origin)],
            place=origin.place,
            open=partial(_event_sheet, event, bad) if can_open else None,
            copy=origin_words(event),
            edit=frame[:2] if frame else None,
            problem=key == "start" and event.is_fatal,
        )

    yield row("start", glyph("fatal" if event.is_fatal else "survived"), origin.start, _start_words(origin))
    if origin.overflow:
        yield row("overflow", Span("  before it,", "dim"), origin.overflow, _what_happened(origin.overflow))
    if origin.then:
        yield row("then", Span("  then", "dim"), origin.then, _what_happened(origin.then))
    if note := _replay_note(origin):
        yield Row("replay", [Span(f"  {note}", "dim")], place=origin.place, indent=2)


def _start_words(origin: NanOrigin) -> str:
    start = origin.start
    if origin.phase == "optimizer":
        settings = ", ".join(f"{name}={value}" for name, value in origin.settings)
        return f"after {start.op}({settings}) stepped, a weight held {_value(start)}, though no bad gradient was seen"
    if origin.phase == "batch":
        return f"a tensor that was passed in here already held {_value(start)}"
    if start.op or start.source != "op":
        masked = origin.phase == "backward" and not start.in_backward
        return _what_happened(start) + (", which was kept out of the loss but not of its gradient" if masked else "")
    if origin.bad_gradients is not None:
        last = f"; the last in the model is {origin.last_bad_gradient}" if origin.last_bad_gradient else ""
        return f"the loss held no NaN, but {counted(origin.bad_gradients, 'weight')} got a bad gradient{last}"
    if origin.phase == "backward":
        return "the gradient through this call is not finite"
    if origin.phase == "loss":
        return "the model's outputs were finite, but the loss was NaN"
    if start.module:
        return f"{_module(start, with_class=True)} was the first sharded module to return NaN"
    return "this call gave NaN" if start.frames else "the loss was NaN"


def _what_happened(bad: BadValue) -> str:
    inside = f" in {module}" if (module := _module(bad, with_class=True)) else ""
    if bad.source == "kernel":
        return f"a kernel that is no op of torch's wrote {_value(bad)} to a tensor{inside}"
    if bad.source == "unrecorded":
        return "a tensor that was passed in here held NaN, from code that could not be replayed"
    if bad.source == "outside":
        holder = bad.inputs[0].name if bad.inputs and bad.inputs[0].name else "an input"
        return f"{holder} is a mask with infinities" if bad.value == "mask" else f"{holder} already held {_value(bad)}"
    if bad.value == "mask":
        return f"{bad.op}{inside} put in a mask's infinities"
    return f"{'the gradient of ' if bad.in_backward else ''}{bad.op}{inside} gave {_value(bad)}"


def _value(bad: BadValue) -> str:
    return "NaN" if bad.value == "NaN" else "an infinity"


def _module(bad: BadValue, *, with_class: bool = False) -> str | None:
    if bad.module and (with_class or bad.module.isdecimal()):
        return f"{bad.module} ({bad.module_class})"
    return bad.module or bad.module_class


def _input_lines(bad: BadValue, origin: NanOrigin) -> list[Cell]:
    unnamed = "input" if bad.source == "op" and origin.phase != "batch" else "tensor"
    table = [(each.name or unnamed, _type_and_shape(each), _range(each)) for each in bad.inputs]
    name_width, type_width = (max((len(line[column]) for line in table), default=0) for column in (0, 1))
    return [
        [Span(f"{_INDENT}{name:<{name_width}}  {kind:<{type_width}}  ", "dim"), Span(values)]
        for name, kind, values in table
    ]


def _type_and_shape(tensor: TensorSummary) -> str:
    return f"{short_dtype(tensor.dtype)} {'×'.join(map(str, tensor.shape))}".strip()


def _range(tensor: TensorSummary, separator: str = " · ") -> str:
    finite = None
    if tensor.low is not None and tensor.high is not None:
        low, high = number(tensor.low or 0), number(tensor.high or 0)  # never -0
        finite = f"{low} to {high}" if tensor.low != tensor.high else f"all {low}" if tensor.shape else low
    counts = [f"{count:,} {what}" for count, what in ((tensor.nans, "NaN"), (tensor.infs, "inf")) if count]
    return separator.join(filter(None, (finite, *counts)))


def _replay_note(origin: NanOrigin) -> str | None:
    if origin.only_compiled:
        return "replayed from the same inputs and state, it was not finite when compiled, and finite in eager mode"
    if origin.replay == "finite":
        return "a replay in eager mode was finite, but nothing shows that it was like the original"
    if origin.replay == "stopped":
        return f"no op can be named, since the replay did not finish: {origin.why_stopped}"
    if origin.replay == "under way":
        return "its replay has not finished"
    if origin.replay == "other seed":
        return "compiled code draws its own random numbers, so this was found with others than the step's"
    return None
