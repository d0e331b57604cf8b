"""`inductop shortlist RUN`."""

from ..analysis.tuning.payoff import needless_tuning
from ..analysis.tuning.shortlist import shortlists
from ..model.run import Run
from ..runner.errors import InputError
from ..views.tuning.shortlist_text import as_python
from .notices import say
from .reading import read_whole


def print_shortlist(targets: list[str], *, within_percent: float) -> int:
    if not 0 <= within_percent < float("inf"):
        raise InputError("--within needs a percentage of 0 or more, such as 3")
    with read_whole(targets) as monitor:
        run = monitor.run
    kernels, needless = shortlists(run, within_percent / 100), needless_tuning(run.tables)
    if not kernels and not needless:
        raise InputError(f"{monitor.title} has no finished @triton.autotune search: {_why_none(run)}")
    if run.job and run.job.ending is None:
        say("the job has not ended, so this covers only the keys that it has tuned so far")
    print(as_python(kernels.values(), needless))
    return 0


def _why_none(run: Run) -> str:
    if run.tables:
        return "its tables are Inductor's, and do not show that any of that tuning could be skipped"
    if run.job:
        return "Triton tunes only a kernel with two or more configs"
    return "launch the job with inductop run, which times every config"
