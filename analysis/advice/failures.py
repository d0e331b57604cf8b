"""Failing tests, grouped by cause: what they have in common, and how to run just those again."""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from ...model.incidents import Incident
from ...model.suites import Failure, Suite, is_same_test
from ..causes import name_of, signature
from ..mismatch import mismatch_of

_WORD = re.compile(r"[A-Za-z0-9.]+(?:_(?:True|False|None))?")
_SETTING = re.compile(r"[A-Z][A-Z0-9_]*=[\w.,-]*")
_MOST_COMPARED = 500


@dataclass(slots=True)
class FailureGroup:
    key: tuple[str, str]
    incident: Incident | None  # the first; None while no report has been printed
    failures: list[Failure] = field(default_factory=list[Failure])
    runners: list[str] = field(default_factory=list[str])  # of each failure
    # In each process, the first test to meet a broken CUDA context.
    first_faults: list[Failure] = field(default_factory=list[Failure])


def group_failures(suites: Iterable[Suite]) -> list[FailureGroup]:
    """Largest first. What fails on a broken CUDA context is grouped with the test that first met it."""
    groups: dict[tuple[str, str], FailureGroup] = {}
    for suite in suites:
        faulted: dict[str, FailureGroup] = {}  # by worker
        for failure in suite.failures:
            incident = failure.incident
            group = faulted.get(failure.worker) if _met_broken_context(incident) else None
            if group is None:
                key = _key_of(incident)
                group = groups.get(key) or groups.setdefault(key, FailureGroup(key, incident))
                if incident and incident.is_gpu_fault:
                    faulted[failure.worker] = group
                    group.first_faults.append(failure)
            group.failures.append(failure)
            group.runners.append(suite.runner)
    _join_shortened(groups)
    return sorted(groups.values(), key=lambda group: (group.incident is None, -len(group.failures)))


def _key_of(incident: Incident | None) -> tuple[str, str]:
    if incident is None:
        return "", ""
    if mismatch := mismatch_of(incident):
        return name_of(incident), f"mismatch: {mismatch.extent}"
    return signature(incident)


def _met_broken_context(incident: Incident | None) -> bool:
    return incident is not None and (incident.is_gpu_fault or (incident.after_gpu_fault and incident.is_consequence))


def _join_shortened(groups: dict[tuple[str, str], FailureGroup]) -> None:
    """pytest's short summary cuts each message where the terminal ends, so one cause comes in several lengths."""
    if not any(text.endswith("...") for _, text in groups):
        return
    longest_first = sorted(groups, key=lambda key: (key[0], key[1].removesuffix("...")), reverse=True)
    whole = longest_first[0]
    for key in longest_first[1:]:
        name, text = key
        if name == whole[0] and text.endswith("...") and whole[1].startswith(text.removesuffix("...")):
            shortened = groups.pop(key)
            groups[whole].failures += shortened.failures
            groups[whole].runners += shortened.runners
            groups[whole].first_faults += shortened.first_faults
        else:
            whole = key


def in_common(failures: Sequence[Failure]) -> tuple[list[str], list[str]]:
    """The parts that every name has, and those that only some have."""
    names = [_WORD.findall(name.removeprefix("test")) for name in dict.fromkeys(f.name for f in failures)]
    if len(names) < 2:
        return [], []
    shared = {word for word in set(names[0]).intersection(*names[1:]) if len(word) > 1}
    phrases = "_".join(word if word in shared else " " for word in names[0]).split()
    varying = (word for words in names[:_MOST_COMPARED] for word in words if word not in shared and len(word) > 1)
    return (
        [phrase.strip("_") for phrase in phrases if phrase.strip("_")],
        list(dict.fromkeys(re.sub(r"_(?:True|False|None)$", "", word) for word in varying)),
    )


def rerun_command(group: FailureGroup, failures: Sequence[Failure] | None = None) -> str | None:
    """One shell command for the tests that share the first one's runner. Every word from the log is quoted.

    A kernel's fault often shows only in the next test, so that one is run after the test that came before it.
    """
    runner = group.runners[0]
    if not failures:
        failures = group.first_faults[:1] or [
            failure for failure, its in zip(group.failures, group.runners, strict=True) if its == runner
        ]
    chosen: list[Failure] = []
    for failure in failures:
        if failure.previous and any(failure is first for first in group.first_faults):
            chosen.append(replace(failure, test_id=_as_printed(failure.previous, failure.test_id), rerun=None))
        chosen.append(failure)
    distinct = {(failure.test_id, failure.name, failure.rerun): failure for failure in chosen}
    commands = [words for failure in distinct.values() if (words := _words(runner, failure))]
    by_program: dict[tuple[str, ...], list[str]] = {}
    for *program, test in commands:
        if not test.startswith("-") and test.isprintable():
            by_program.setdefault(tuple(program), []).append(test)
    lines: list[str] = []
    for program, tests in by_program.items():
        tests = list(dict.fromkeys(tests))
        if program[-1] == "-k":
            tests = [" or ".join(tests)]
        lines.append(shlex.join([*program, *tests]))
    return "; ".join(lines) or None


def _as_printed(test_id: str, printed: str) -> str:
    """The probe's ids start at pytest's root folder. In the same file, the path that pytest printed is surer."""
    file, colons, name = test_id.partition("::")
    printed_file = printed.partition("::")[0]
    return printed_file + colons + name if colons and is_same_test(file, printed_file) else test_id


def _words(runner: str, failure: Failure) -> list[str] | None:
    if runner == "pytest":
        if ".py" in failure.test_id:
            return ["pytest", failure.test_id]
        return ["pytest", "-k", failure.name.partition(" ")[0]]
    if runner != "unittest":
        return None
    if printed := re.fullmatch(r"((?:[^\s=]+=\S* )*)python ([\w./][\w./-]*\.py) ([\w.]+)", failure.rerun or ""):
        variables = [word for word in printed[1].split() if _SETTING.fullmatch(word) and word.startswith("PYTORCH_")]
        return [*variables, "python", printed[2], printed[3]]
    test = re.sub(r"\.(?:setUp|tearDown)(?:Class|Module)$", "", failure.test_id)
    test = test.removeprefix("unittest.loader._FailedTest.")
    if not test.startswith("__main__."):
        return ["python", "-m", "unittest", test]
    frames = failure.incident.frames if failure.incident else ()
    script = next((frame.path for frame in frames if not frame.in_library), None)
    if script is None or script.startswith("-"):  # Python would take that for an option
        return None
    return ["python", script, test.removeprefix("__main__.")]
