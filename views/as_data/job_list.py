"""`inductop list --json`."""

from collections.abc import Sequence

from ...model.listing import ListedJob
from ..job_list import in_order, tally
from .events import Json


def jobs_data(jobs: Sequence[ListedJob]) -> Json:
    return {"summary": tally(jobs), "jobs": [_job(job) for job in in_order(jobs)]}


def _job(job: ListedJob) -> Json:
    summary = job.summary
    return {
        "target": job.target,
        "pid": job.pid,
        "status": summary.status if summary else None,
        "headline": summary.headline if summary else None,
        "name": job.name,
        "live": job.live,
        "cause": summary.cause if summary else None,
        "fix": summary.best_fix if summary else None,
        "not_read": job.trouble,
    }
