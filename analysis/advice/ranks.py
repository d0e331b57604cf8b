"""How each rank stands, and where ranks chose different kernels."""

from typing import Literal, NamedTuple, get_args

from ...model.autotune import Table
from ...model.incidents import Incident
from ...model.run import RankOutput, Run
from ..stuck import explaining_round, hang_behind
from ..verdict import Verdict, ranks_listed, ranks_probed
from .speed import is_tie

State = Literal[
    "never arrived", "failed first", "failed", "silent", "quiet", "lost its peers", "waited", "ended too", "printing"
]

_WORST_FIRST = get_args(State)
_QUIET_S = 60
_QUIET_LINES_A_RANK = 50


class RankState(NamedTuple):
    rank: int
    state: State
    output: RankOutput | None  # None for a rank that only a launcher or the probe knows
    incident: Incident | None
    behind_s: float  # how much older its last line is than the newest of any rank
    behind_lines: int  # the same, within its file
    whereabouts: str | None = None  # of a rank that never arrived, as the probe saw it


class Disagreement(NamedTuple):
    tables: list[Table]  # one for each rank
    tie: bool  # their winners' times are too close to call


def rank_states(run: Run, verdict: Verdict) -> list[RankState]:
    """Worst first."""
    failures = _first_failures(run)
    newest = max((output.written or 0 for output in run.ranks.values()), default=0)
    last_lines: dict[int, int] = {}
    for output in run.ranks.values():
        last_lines[output.place.source] = max(last_lines.get(output.place.source, 0), output.place.line)
    states: list[RankState] = []
    suspects = set(verdict.suspects)
    hang = hang_behind(run, verdict.crash)
    absent = hang.ranks if hang else ()
    found = explaining_round(run) if hang else None
    waiting = set(found.waits[0].waiting if found else ())
    ended = ranks_listed(run.incidents)
    known = {*run.ranks, *ranks_probed(run), *ended, *suspects, *absent, *waiting, verdict.culprit}
    for rank in sorted(rank for rank in known if rank is not None):
        output, incident = run.ranks.get(rank), failures.get(rank)
        behind_s = newest - output.written if output and output.written else 0
        behind_lines = last_lines[output.place.source] - output.place.line if output else 0
        state: State = "printing"
        if rank in absent:
            state = "never arrived"
        elif rank in suspects and not incident:
            state = "silent"
        elif rank == verdict.culprit:
            state, incident = "failed first", verdict.root_cause
        elif incident:
            state = "lost its peers" if incident.is_consequence else "failed"
        elif rank in waiting:
            state = "waited"
        elif behind_s > _QUIET_S or behind_lines > _QUIET_LINES_A_RANK * (len(run.ranks) + 4):
            state = "quiet"
        elif rank in ended:
            state = "ended too"
        whereabouts = hang.text if hang and rank in absent else None
        states.append(RankState(rank, state, output, incident, behind_s, behind_lines, whereabouts))
    return sorted(states, key=lambda state: _WORST_FIRST.index(state.state))


def _first_failures(run: Run) -> dict[int | None, Incident]:
    by_rank: dict[int | None, Incident] = {}
    for incident in run.incidents:
        if incident.fate in ("fatal", "test") and incident.kind != "launcher" and incident.role != "ctrl-c":
            by_rank.setdefault(incident.place.rank, incident)
    return by_rank


def disagreements(run: Run) -> list[Disagreement]:
    """Ranks that run different kernels get different rounding, and wait for the slowest."""
    by_problem: dict[tuple[str, ...], dict[int, Table]] = {}
    for table in run.tables:
        if table.place.rank is not None and table.winner:
            by_problem.setdefault(table.identity, {})[table.place.rank] = table
    found: list[Disagreement] = []
    for tables in by_problem.values():
        winners = [table.choices[0] for table in tables.values()]
        if len({winner.kernel for winner in winners}) > 1:
            times = [winner.ms or 0 for winner in winners]
            found.append(Disagreement(list(tables.values()), is_tie(min(times), max(times))))
    return found
