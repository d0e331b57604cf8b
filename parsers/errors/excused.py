"""Errors that their own wording excuses or explains: dropped candidates, failed kernel compiles, eager fallbacks."""

import re

from ...model.compiles import Note
from ...model.incidents import Incident, Kind, Raised, names_gpu_fault
from ..engine.context import Context, Family, at, spellings
from ..engine.line import Line, clipped
from ..engine.margin import is_quoted, torch_record
from .chains import choose_cause
from .fate import Fates
from .traceback_block import HEADER, MLIR_ERROR_WITHIN, Announcement, TracebackReader

_CAPABILITY = re.compile(r"'cc': (\d{2,3})\b")
_FALLBACK = re.compile(r"WON'T CONVERT (\S+) (.+) line (\d{1,9})")
_DROPPED = re.compile(r"(?:Runtime|CUDA compilation) error(?: during autotuning)?: *")
_SOURCE_LINE = r"(?! *Traceback| *metadata:).*"
_NOT_SOURCE = ("Triton compilation failed: ", "'cc': ")
_LONGEST_DUMP = 20_000
_SUBPROCESS_OUTPUT = 200  # lines that a benchmarking process may print as it dies
_RETRIED_WITHIN = 400  # lines


class _KernelDump(Announcement):
    """The kernel's whole source, and then the traceback. The source is not searched for events."""

    def __init__(self, context: Context, incident: Incident, stamp: str | None) -> None:
        super().__init__(context, incident, _LONGEST_DUMP)
        self.waits_long = stamp is not None
        self._stamp = stamp
        self._fates = context.shared(Fates)
        self._progress_count = self._fates.progress_count

    def read(self, line: Line) -> bool | None:
        record = torch_record(line.text)
        over = self._progress_count != self._fates.progress_count or "Triton compilation failed: " in line.text
        if over or (record and record.stamp != self._stamp and line.stream.parent):
            self.context.close(line.stream)
            return False
        if capability := _CAPABILITY.search(line.text):
            self.context.run.capability = int(capability[1])
        if not record or record.stamp != self._stamp:
            return super().read(line) if HEADER not in line.text or not self._stamp else self._interrupted(line)
        if record.body.startswith(HEADER):
            return super().read(line)
        line.take_following(line.text[: len(line.text) - len(record.body)].rstrip(), _SOURCE_LINE, _NOT_SOURCE)
        return True

    def _interrupted(self, line: Line) -> bool:
        self.context.close(line.stream)
        return False


class _DroppedChoice(Announcement):
    """The error between "Runtime error during autotuning:" and "Ignoring this choice."."""

    def __init__(self, context: Context, incident: Incident) -> None:
        super().__init__(context, incident, 100)
        self._explained = False

    def read(self, line: Line) -> bool | None:
        text = line.text
        if " this choice" in text:
            self.patience = 1
            if self._explained:  # otherwise the error is in a traceback, which follows
                self.context.close(line.stream)
            return True
        if (
            "during autotuning:" in text
            or "CUDA compilation error" in text
            or "AUTOTUNE " in text
            or (self.patience == 1 and not torch_record(text))
        ):
            self.context.close(line.stream)
            return False
        if not self._explained and text and not text.rstrip(". ").endswith("%s"):
            self._explained = True
            _explain(self.context, self.incident, line, text)
        if self.patience > 1:
            line.incident = self.incident
        return super().read(line)


class ExcusedErrors(Family):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._fates = context.shared(Fates)
        self._reader = context.shared(TracebackReader)

    @at("error during autotuning:", "CUDA compilation error: ")
    def during_benchmark(self, line: Line) -> None:
        found = _DROPPED.search(line.text)
        if found and not is_quoted(line.text, found.start()) and line.incident is None:
            incident = self._skipped_choice(line)
            self.context.open(line.stream, _DroppedChoice(self.context, incident), line)

    @at(" for benchmark choice ")
    def during_precompile(self, line: Line) -> None:
        incident = self._skipped_choice(line)
        _explain(self.context, incident, line, line.text.partition(" for benchmark choice")[0])
        self.context.open(line.stream, Announcement(self.context, incident, 1), line)

    @at("Failed to benchmark choice '", "Timed out benchmarking choice", "warning: failed to autoquant ")
    def in_subprocess(self, line: Line) -> None:
        found = re.search(r"(?:Failed to benchmark|Timed out benchmarking|failed to autoquant) .*", line.text)
        if found and not is_quoted(line.text, found.start()):
            line.incident = self._incident(line, "traceback", clipped(found[0], 300))
            self._fates.excused(line.incident, line)
            self._fates.child_outlived(line.stream, line.number - _SUBPROCESS_OUTPUT)

    @at("so the task will be retried")
    def ray_retry(self, line: Line) -> None:
        self._fates.child_outlived(self.context.streams.root, line.number - _RETRIED_WITHIN)

    @at("Triton compilation failed: ")
    def kernel(self, line: Line) -> bool:
        position = line.text.find("Triton compilation failed: ")
        if position < 0 or is_quoted(line.text, position):
            return False
        incident = self._incident(line, "compile", clipped(line.text[position:], 300))
        self._fates.compile_failed(incident, line)
        record = torch_record(line.text)
        self.context.open(line.stream, _KernelDump(self.context, incident, record.stamp if record else None), line)
        return True

    @at(*spellings(["ptxas", "ptxas-blackwell"], [" fatal ", " error "]), "; error  ")
    def ptxas(self, line: Line) -> None:
        """Triton prints ptxas's complaint even when an autotuner then swallows the error."""
        found = re.search(r"ptxas(?:-\w+)? (?:fatal +|error +|\S+, line \d+; error +): (.*)", line.text[:2000])
        if not found or line.incident or "assembly aborted" in found[1]:
            return
        latest = self._fates.latest_pending(line.stream)
        if latest and latest is self._reader.compile_error:  # one compile prints several lines
            return
        incident = self._incident(line, "compile", "ptxas failed")
        incident.cause = Raised("ptxas", found[1], line.number)
        incident.chain, self._reader.compile_error = [incident.cause], incident
        self._fates.compile_failed(incident, line)

    @at("note: Pipeline failed while executing [")
    def mlir(self, line: Line) -> None:
        """As with ptxas, an autotuner may swallow the error. Triton's own exception will not name the pass."""
        found = re.search(r"executing \[`(\w+)`", line.text)
        if not found or line.incident:
            return
        incident = self._incident(line, "compile", "an MLIR pass failed")
        incident.cause = Raised("compiler error", f"the MLIR pass {found[1]} failed", line.number)
        incident.chain = [incident.cause]
        self._fates.compile_failed(incident, line)
        reader = self._reader
        reader.compile_error = incident
        if reader.tool_error is None or line.number - reader.tool_error.line > MLIR_ERROR_WITHIN:
            reader.tool_error = incident.cause

    @at("WON'T CONVERT ")
    def eager_fallback(self, line: Line) -> None:
        if found := _FALLBACK.search(line.text[:2000]):
            note = Note(self.context.place(line), "eager fallback", "an error was suppressed", found[1], found[2])
            note.line = int(found[3])
            self.run.keep(self.run.health.notes, note, "compile notes")
            self._announce(line, f"{found[1]} was not compiled and runs eagerly", 3)

    @at("Exception ignored ", "--- Logging error ---", "Error in atexit._run_exitfuncs")
    def ignored_by_python(self, line: Line) -> None:
        if found := re.search(r"Exception ignored.*|Logging error|Error in atexit", line.text):
            self._announce(line, clipped(found[0], 300), 1)

    def _announce(self, line: Line, title: str, patience: int) -> None:
        incident = self._incident(line, "traceback", title)
        self._fates.excused(incident, line)
        self.context.open(line.stream, Announcement(self.context, incident, patience), line)

    def _skipped_choice(self, line: Line) -> Incident:
        """It is listed once its reason is known, unless that is a resource error, which has an event of its own."""
        incident = self._incident(line, "traceback", "autotuning skipped a choice")
        self._fates.excused(incident, line, listed=False)
        return incident

    def _incident(self, line: Line, kind: Kind, title: str) -> Incident:
        return Incident(self.context.place(line), kind, title)


def _explain(context: Context, incident: Incident, line: Line, text: str) -> None:
    """Record why a choice was dropped, unless a resource error will say so."""
    if "out of resource: " in text:
        return
    record = torch_record(text)
    reason = clipped((record.body if record else text).removeprefix("Exception ").strip())
    incident.evidence += ((line.number, reason),)
    if names_gpu_fault(reason):  # the autotuner carries on, but the CUDA context is broken
        incident.kind = "device"
        incident.chain.append(Raised("CUDA error", reason.removeprefix("CUDA error: "), line.number))
        choose_cause(incident)
        context.shared(Fates).gpu_faulted(incident, line)
    else:
        context.shared(Fates).excused(incident, line)
