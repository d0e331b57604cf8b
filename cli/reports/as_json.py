"""The report for programs. docs/reference/reports.md describes its fields."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import TextIO, cast

from ...analysis.launches import earlier_runs
from ...analysis.verdict import Verdict, judge
from ...model.job import Ending, Job
from ...model.run import Run
from ...views.as_data.events import Json, incident_data
from ...views.headline import headline
from ...views.panes import PANES
from ...views.sheet.cells import ViewOptions

VERSION = 1

_BATCH = 200


def write_json(report: Json, stream: TextIO) -> None:
    """A field may be an iterator, which is written as a list. Only for a terminal is that in memory whole."""
    if stream.isatty():
        stream.write(json.dumps(report, indent=2, default=list) + "\n")
        return
    stream.write("{")
    for index, (name, value) in enumerate(report.items()):
        stream.write(f"{', ' if index else ''}{json.dumps(name)}: ")
        if isinstance(value, Iterator):
            _write_list(cast(Iterator[Json], value), stream)
        else:
            stream.write(json.dumps(value, check_circular=False))
    stream.write("}\n")


def _write_list(items: Iterator[Json], stream: TextIO) -> None:
    separator = ""
    stream.write("[")
    while batch := list(islice(items, _BATCH)):
        stream.write(separator + json.dumps(batch, check_circular=False)[1:-1])
        separator = ", "
    stream.write("]")


def report_data(run: Run, options: ViewOptions) -> Json:
    verdict, head = options.once(judge, run), headline(run, options)
    report: Json = {
        "version": VERSION,
        "status": verdict.status,
        "headline": head.text,
        "advice": head.advice,
        "warnings": head.warnings,
        "root_cause": _root_cause(verdict) if verdict.status == "failed" else None,
        "logs": [{"name": source.name, "lines": source.lines} for source in run.sources],
        "earlier_runs": earlier_runs(run)._asdict(),
        "skipped_files": run.skipped,
        "job": _job(run.job) if run.job else None,
    }
    for pane in PANES:
        try:
            report |= pane.data(run, options)
        except Exception as error:  # a script still needs the status
            head.warnings.append(f"the fields of {pane.title} are missing, through a fault in inductop: {error!r}")
    return report


def _root_cause(verdict: Verdict) -> Json:
    cause: Json = incident_data(verdict.root_cause) if verdict.root_cause else {"chain": []}
    if hang := verdict.hang:
        cause |= {"message": hang.text, "user_frame": hang.frame._asdict() if hang.frame else None}
    return {**cause, "rank": verdict.culprit}


def _job(job: Job) -> Json:
    return {
        "command": job.command,
        "started": job.started,
        "ending": _ending(job.ending) if job.ending else None,
        "versions": job.versions,
        "gpus": [{"name": gpu.name, "total": gpu.total} for gpu in job.gpus],
        "probe": job.probe,
        "prompt": job.prompt.text if job.prompt else None,
    }


def _ending(ending: Ending) -> Json:
    return {"time": ending.time, "code": ending.code, "signal": ending.signal, "stopped": ending.stopped}
