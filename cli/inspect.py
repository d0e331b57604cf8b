"""`inductop inspect`: asks a live job and prints its answer, or prints what an ended one answered."""

import argparse
import sys
import time

from ..model.run import Run
from ..runner.errors import InputError
from ..runner.store.follower import RecordFollower
from ..runner.store.requests import ask, is_answered
from ..runner.store.saved import SavedRun, find_saved
from ..views.panes import QUESTIONS
from ..views.sheet.cells import ViewOptions
from .notices import say

_POLL_S = 0.03


def inspect(parser: argparse.ArgumentParser, arguments: list[str]) -> int:
    parser.description = "Ask a live job, and print its answer. For a run that has ended, print what it last answered."
    questions = {question.subject: question for question in QUESTIONS}
    parser.epilog = "\n".join(f"{subject:9}{question.meaning}" for subject, question in questions.items())
    parser.epilog += "\n\nexit codes: 0 answered, 2 bad usage or input, 3 no answer"
    parser.add_argument("subject", choices=questions)
    parser.add_argument("run", nargs="?", default="last", metavar="RUN", help="a saved run's id or folder (the last)")
    parser.add_argument("--json", action="store_true", help="every field, for programs")
    parser.add_argument("--all", action="store_true", help="every row, and libraries' frames")
    parser.add_argument("--rank", type=int, metavar="N", help="show only this rank")
    options = parser.parse_intermixed_args(arguments)
    question = questions[options.subject]
    saved = _saved_run(options.run)
    run, request_id = _answers(saved, options.subject, question.patience_s)
    if question.needs_log:
        from ..runner.logs.monitor import Monitor

        with Monitor([str(saved.folder)], follow=False) as monitor:
            run = monitor.read_all()
    view_options = ViewOptions(rank=options.rank, everything=options.all, roomy=True, awaited=request_id)
    sheet = question.view(run, view_options)
    if options.json:
        from .reports.as_json import VERSION, write_json

        write_json({"version": VERSION, **question.data(run, view_options)}, sys.stdout)
    else:
        from .reports.as_text import write_sheet

        write_sheet(sheet, sys.stdout)
    return 3 if sheet.empty else 0


def _saved_run(name: str) -> SavedRun:
    saved = find_saved(name)
    if saved is None:
        what = "there is no saved run" if name == "last" else f"{name} is no saved run"
        raise InputError(f"{what}: inspect needs a job that was launched with inductop run")
    if saved.notice:
        say(saved.notice)
    return saved


def _answers(saved: SavedRun, subject: str, patience_s: float) -> tuple[Run, str | None]:
    """The run's records, and the id of the request if one was made. The log may be large, and holds no answer."""
    run = Run()
    can_answer = saved.is_live() and saved.read_header().probe != "off"
    request_id = ask(saved, subject) if can_answer else None
    records = RecordFollower(saved, run)
    records.poll()
    deadline = time.monotonic() + patience_s  # from here, since that takes seconds in a long run
    while request_id and not (is_answered(run.requests, request_id) or records.ended or time.monotonic() > deadline):
        time.sleep(_POLL_S)
        records.poll()
    return run, request_id
