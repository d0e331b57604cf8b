"""For the memory and kernel answers. One real job runs many scenes, each a function, so torch is imported once."""

import json
import os
import textwrap
from contextlib import contextmanager
from pathlib import Path

import pytest
from job_kit import detach, isolate, script, until, until_over

from inductop.model.job import Job
from inductop.model.run import Run
from inductop.parsers.records.parser import RecordParser
from inductop.runner.store.follower import RecordFollower
from inductop.runner.store.requests import ask, is_answered
from inductop.views.sheet.layout import plain

ANSWERS = Path(__file__).with_name("answers")

_PLAYER = """
import os, pathlib, sys, time, traceback
import torch

def playing():
    '''A scene calls this once it is ready, and goes on for as long as it is true.'''
    if not os.path.exists("ready"):
        open("ready", "w").close()
    return os.path.exists("scene")

def wait():
    while playing():
        time.sleep(0.005)

def probe_module(name):
    '''The probe keeps its modules out of sys.modules.'''
    load = type(sys.meta_path[0]).find_spec.__globals__["__builtins__"]["__import__"]
    return load(name, {"__name__": "probe.hooks"}, level=1)

{scenes}

while not os.path.exists("end"):
    if os.path.exists("scene"):
        pathlib.Path("result.new").write_text(repr(globals()[pathlib.Path("scene").read_text()]()))
        os.rename("result.new", "result")
    time.sleep(0.005)
"""


class Stage:
    def __init__(self, folder, saved, environment):
        self.folder, self.saved, self.environment = folder, saved, environment
        self.run = Run()
        self.result = None  # what the last scene returned, as its repr
        self._records = RecordFollower(saved, self.run)

    @contextmanager
    def scene(self, name):
        (self.folder / "scene.new").write_text(name)
        (self.folder / "scene.new").rename(self.folder / "scene")
        try:
            self.until_file("ready")
            yield
        finally:
            (self.folder / "scene").unlink()
        self.result = self.until_file("result").read_text()
        for name in ("ready", "result"):
            (self.folder / name).unlink()

    def until_file(self, name):
        path = self.folder / name
        until(lambda: path.exists() or not self.saved.is_live())
        assert path.exists(), self.saved.log_path.read_text()
        return path

    def ask(self, subject, **options):
        return self.until_answered(ask(self.saved, subject, **options))

    def until_answered(self, request_id):
        def has_answer():
            self._records.poll()
            return is_answered(self.run.requests, request_id)

        until(has_answer)
        return self.run.requests.by_id[request_id]

    def refusals(self, request):
        return [reply.refusal for reply in request.replies.values() if reply.refusal]


@contextmanager
def staged(scenes, folder: Path, on_gpu=False, gaps=None):
    """The job must end well, and the probe may report no gap but one with the words in `gaps`."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        isolate(monkeypatch, folder)
        monkeypatch.setenv("OMP_NUM_THREADS", "1")
        if not on_gpu:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        environment = dict(os.environ)
        saved = detach(script(_PLAYER.replace("{scenes}", textwrap.dedent(scenes))))
    try:
        yield Stage(folder, saved, environment)
    finally:
        (folder / "end").touch()
    run = until_over(saved)
    unexpected = [gap for gap in run.job.probe_gaps if not (gaps and gaps in gap)]
    assert (run.job.ending.code, unexpected, run.faults) == (0, [], 0)


def fed(*records, run=None):
    """A live job's Run, after these records."""
    run = run or Run(job=Job(["python"], "/job", 0, probe="loaded"))
    parser = RecordParser(run, run.job, lambda _: 1)
    filled = ({"time": 1, "pid": 1, "rank": None, "request": "r", **record} for record in records)
    parser.feed("probe-1.jsonl", "".join(json.dumps(record) + "\n" for record in filled).encode())
    assert run.faults == 0
    return run


def text_of(sheet):
    lines = [*sheet.above, *(cell for row in sheet.rows for cell in row.cells)]
    return " ".join(plain(cell) for cell in [sheet.summary, *lines]).replace("\xa0", " ")
