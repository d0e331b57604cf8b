"""Turns the live Run into plain values for a screen. This runs off the UI thread, under the monitor's lock."""

import gc
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ..analysis.tuning.payoff import is_warm
from ..analysis.units import counted, in_short, joined, listed
from ..model.run import Run
from ..runner.history import last_tuned
from ..runner.logs.monitor import Monitor
from ..views.headline import headline
from ..views.headline.words import Headline
from ..views.panes import QUESTIONS
from ..views.sheet.cells import Sheet, Span, Spans, View, ViewOptions, fault, guarded
from .local_gpus import LocalGpus
from .window import Position, near_cursor

_LONGEST_NAME = 36


class Wanted(NamedTuple):
    """A sheet that a screen shows, and where its cursor is."""

    view: View
    options: ViewOptions
    position: Position | None = None  # None until the user has moved the cursor


class Offers(NamedTuple):
    """What the footer offers of the keys that speak to the job."""

    subjects: frozenset[str] = frozenset()  # that it can be asked about, or has answered
    answer: bool = False


class Snapshot(NamedTuple):
    head: Headline
    status: Spans
    sheets: dict[str, Sheet]
    offers: Offers


class Snapshots:
    def __init__(
        self, monitor: Monitor, local_gpus: LocalGpus, *, replay: bool, has_writer: Callable[[], bool]
    ) -> None:
        self.rank: int | None = None
        self.cost_s = 0.0  # of the last snapshot
        self._monitor = monitor
        self._local_gpus = local_gpus
        self._replay = replay
        self._has_writer = has_writer
        self._earlier: tuple[str, Run] | None = None
        self._sought_earlier = False
        self._opened = time.time()
        self._live_sheets: dict[str, tuple[View, Sheet]] = {}  # of the last snapshot, to build more rows from

    def take(self, wanted: dict[str, Wanted]) -> Snapshot:
        monitor = self._monitor
        _pause_gc_while(loading=monitor.progress is not None)
        if monitor.saved and not self._sought_earlier and is_warm(monitor.run):
            self._sought_earlier, self._earlier = True, last_tuned(monitor.saved)
        with monitor.lock:
            run, began = monitor.run, time.thread_time()
            moment = ViewOptions(
                rank=self.rank,
                live=not monitor.ended,
                has_keys=True,
                has_writer=self._has_writer(),
                grew=any((source.modified or 0) > self._opened for source in run.sources),
                now=time.time(),
                earlier=self._earlier,
                local_gpus=self._local_gpus.latest,
            )
            sheets: dict[str, Sheet] = {}
            for name, (view, chosen, position) in wanted.items():
                options = replace(moment, sort=chosen.sort, everything=chosen.everything, roomy=chosen.roomy)
                sheet = guarded(view, run, options)
                self._live_sheets[name] = view, sheet
                sheets[name] = near_cursor(sheet, position)
            snapshot = Snapshot(self._headline(run, moment), self._status(run), sheets, self._offers(run))
        self.cost_s = time.thread_time() - began
        return snapshot

    def scrolled(self, wanted: dict[str, Wanted]) -> dict[str, Sheet]:
        """The last snapshot's sheets, with the rows around each cursor. This spares a big run's sorting."""
        sheets: dict[str, Sheet] = {}
        with self._monitor.lock:
            for name, (view, sheet) in self._live_sheets.items():
                if name in wanted and wanted[name].view is view:
                    sheets[name] = near_cursor(sheet, wanted[name].position)
        return sheets

    def _headline(self, run: Run, options: ViewOptions) -> Headline:
        monitor = self._monitor
        if monitor.waiting and not run.lines:
            return Headline(Span("◌ WAITING", "warn"), f"for {listed(monitor.waiting)} to appear")
        try:
            head = headline(run, options)
        except Exception as error:  # the panes are still of use
            return Headline(Span("? NO VERDICT", "warn"), fault(error).text)
        if monitor.progress is not None:  # the rest of the log may say otherwise
            return Headline(Span("◌ READING", "accent"), f"so far: {head.text}", head.facts)
        if monitor.waiting:
            head.warnings.append(f"waiting for {listed(monitor.waiting)}")
        if monitor.partial:
            head.warnings += monitor.notices[-1:]
        return head

    def _offers(self, run: Run) -> Offers:
        job = run.job
        if job and job.probe != "off" and not (self._monitor.ended or self._replay):
            return Offers(frozenset(question.subject for question in QUESTIONS), job.prompt is not None)
        answered = (request.subject for request in run.requests.by_id.values() if request.answers)
        return Offers(frozenset(answered), job is not None and job.prompt is not None)

    def _status(self, run: Run) -> Spans:
        monitor = self._monitor
        name = in_short(run.job.command) if run.job else monitor.title
        name = name if len(name) <= _LONGEST_NAME else "…" + name[-_LONGEST_NAME:]
        lines = sum(log.lines for log in monitor.logs)  # as the pager counts, with an unfinished last one
        amount = counted(lines, "line") if monitor.progress is None else f"reading {monitor.progress:.0%}"
        return [
            Span("" if self.rank is None else f"rank {self.rank} only (esc) · ", "accent"),
            Span("replay of a real GPU run, compiling sped up · " if self._replay else "", "warn"),
            Span(joined(None if self._replay else name, "ended" if monitor.ended else None, amount), "dim"),
        ]


def _pause_gc_while(*, loading: bool) -> None:
    """Nearly all that loading allocates is kept, and walking it would only hold up the keys."""
    if loading:
        gc.disable()
    elif not gc.isenabled():
        gc.freeze()
        gc.enable()
