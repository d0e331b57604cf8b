"""The `?` screen."""

import textwrap
from operator import attrgetter

from ..analysis.units import listed
from ..model.run import Run
from ..views.panes import ON_DASHBOARD, QUESTIONS
from ..views.sheet.cells import Row, Sheet, Span, ViewOptions

_MEANING_WIDTH = 59  # so that it fits 80 columns
_SECTIONS = {
    "Move": {
        "j k ↓ ↑": "a row; g G the ends; ctrl-d ctrl-u half a page",
        "tab": "the next pane",
        "digits": listed(
            [*(f"{pane.key}\xa0{pane.title}" for pane in sorted(ON_DASHBOARD, key=attrgetter("key"))), "0 Output"], 20
        ),
        "] [": "the next or previous failure",
    },
    "Look": {
        "enter esc": "open the row; back to the same row",
        "l L": "the raw log at this row; at its end, following",
        "z s a": "zoom; sort; show harmless errors and library frames",
        "i d r": "the shortlist, and was tuning worth it; diff with another run; only this rank",
    },
    "Act": {
        "y Y": "copy a config, command or traceback; save that to a file",
        "e": "open your frame or the generated kernel in $EDITOR",
        "ctrl-p": "commands and themes",
        "q ctrl-k": "quit; stop a launched job, and again to kill it (both ask first)",
        "A": "answer a job that asks: input(), a debugger, a login",
    },
    "Ask a launched job": {question.key: question.meaning for question in QUESTIONS},
    "In the list of jobs": {
        "enter esc": "open the job; back to the list",
        "/ d y": "filter; compare two (d on each); copy its target",
    },
    "In the log": {
        "/ n N": "search; next and previous match",
        "& : w F": "filter; go to line; wrap; follow",
        "] [ a < >": "problems; the harmless too; previous and next file",
    },
    "Reading it": {
        "✗ ? ·": "failed the run or a test; outcome unknown; harmless",
        "~ – ≈": "provisional count; no figure; within 3% or 1 µs",
        "64×64×32 s3": "BLOCK_M×N×K and num_stages; w4 is num_warps",
        "Tri/ATen 2nd": "best Triton's speed-up over ATen; the runner-up's gap",
    },
}


def help_sheet(_run: Run, _options: ViewOptions) -> Sheet:
    rows: list[Row] = []
    for section, keys in _SECTIONS.items():
        rows.append(Row(section, [Span(section, "strong")]))
        for key, meaning in keys.items():
            first, *more = textwrap.wrap(meaning, _MEANING_WIDTH)
            under = [f"  {'':<14}{text}" for text in more]
            rows.append(Row(key, [[Span(f"  {key:<14}", "accent"), Span(first)]], under))
    return Sheet("Help", rows=rows, wraps=True, noun="lines")
