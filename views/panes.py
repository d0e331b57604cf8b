"""Every pane, and every question that a live job can be asked. The screen, the help and the commands read these."""

from collections.abc import Callable
from dataclasses import dataclass

from ..analysis.stacks import TIME_TO_ANSWER_S
from ..model.holders import Census
from ..model.kernels import Profile
from ..model.run import Run
from ..model.stacks import ProcessStacks
from ..model.time_samples import CloseLook
from .as_data.compiles import health_data
from .as_data.events import Json
from .as_data.fixes import fixes_data
from .as_data.holders import holders_data
from .as_data.kernels import kernels_data
from .as_data.memory import memory_data
from .as_data.nans import nan_data
from .as_data.ranks import ranks_data
from .as_data.stacks import stacks_data
from .as_data.steps import steps_data
from .as_data.tests import tests_data
from .as_data.time import close_look_data, time_data
from .as_data.tuning import autotune_data, resources_data
from .asking import PATIENCE_S
from .autotune import autotune_pane
from .fixes import fixes_pane
from .health import health_pane
from .holders import holders_pane
from .insights import insights_sheet, payoff_line
from .kernels import kernels_pane
from .memory import memory_pane
from .nans import nan_pane
from .ranks import ranks_pane
from .resources import resources_pane
from .sheet.cells import View, ViewOptions
from .stacks import stacks_pane
from .steps.pane import steps_pane
from .tests import tests_pane
from .time import lines_sheet, time_pane

Data = Callable[[Run, ViewOptions], Json]


@dataclass(frozen=True, slots=True)
class Pane:
    key: str
    name: str
    title: str
    view: View
    data: Data  # its fields in `report --json`
    report_rows: int  # without --all
    least_width: int | None  # the columns that it needs to stand beside another; None keeps it off the dashboard
    optional: bool = False  # it is not mentioned while it has nothing to say
    minor: bool = False  # on a crowded screen it shrinks to its title before the others give up room
    about_speed: bool = False  # it is minor once the run has failed
    closing_line: Callable[[Run], str | None] | None = None  # under it in a short report
    appendix: View | None = None  # a sheet that follows it with --all, if that has rows


@dataclass(frozen=True, slots=True)
class Question:
    """What a key or `inductop inspect` asks a live job."""

    subject: str  # as the command, the probe and the footer name it
    key: str
    meaning: str  # in the help
    view: View  # shows the answer
    data: Data  # its fields in `inspect --json`
    pane: str | None = None  # the pane of the dashboard that shows the answer, if one does
    patience_s: float = PATIENCE_S  # how long the command waits for a process that does not answer
    needs_log: bool = False  # the view uses more than the probe's records


# In their order on the dashboard and in reports.
PANES = (
    Pane("n", "nan", "NaN", nan_pane, nan_data, report_rows=8, least_width=95, optional=True),
    Pane(
        "9", "fixes", "Fixes", fixes_pane, fixes_data, report_rows=5, least_width=125, optional=True, about_speed=True
    ),
    Pane(
        "1",
        "autotune",
        "Autotune",
        autotune_pane,
        autotune_data,
        report_rows=4,
        least_width=95,
        closing_line=payoff_line,
        appendix=insights_sheet,
    ),
    Pane("2", "resources", "Resource errors", resources_pane, resources_data, report_rows=5, least_width=55),
    Pane("7", "steps", "Steps", steps_pane, steps_data, report_rows=8, least_width=55, optional=True),
    Pane("3", "memory", "Memory", memory_pane, memory_data, report_rows=4, least_width=55),
    Pane("4", "tests", "Tests", tests_pane, tests_data, report_rows=8, least_width=95),
    Pane(
        "5",
        "health",
        "Compile health",
        health_pane,
        health_data,
        report_rows=5,
        least_width=55,
        optional=True,
        minor=True,
    ),
    Pane("6", "ranks", "Ranks", ranks_pane, ranks_data, report_rows=6, least_width=55, optional=True, minor=True),
    Pane("8", "time", "Time", time_pane, time_data, report_rows=8, least_width=70, optional=True, about_speed=True),
    Pane(
        "m",
        "holders",
        "Who holds the memory",
        holders_pane,
        holders_data,
        report_rows=8,
        least_width=None,
        optional=True,
    ),
    Pane("w", "stacks", "Stacks", stacks_pane, stacks_data, report_rows=5, least_width=None, optional=True),
)
ON_DASHBOARD = tuple(pane for pane in PANES if pane.least_width)

QUESTIONS = (
    Question(
        ProcessStacks.subject,
        "w",
        "where each process is, and who missed a collective",
        stacks_pane,
        stacks_data,
        patience_s=TIME_TO_ANSWER_S,
    ),
    Question(Census.subject, "m", "who holds the memory, and which holder grows", holders_pane, holders_data),
    Question(Profile.subject, "p", "which kernels take the time", kernels_pane, kernels_data, pane="time"),
    Question(
        CloseLook.subject, "t", "which lines take the time, and the fixes", lines_sheet, close_look_data, needs_log=True
    ),
)
