"""The Pythons that a script started, and how each ended."""

from collections.abc import Mapping

from ...model.job import Command
from ...model.requests import ProcessId
from ...model.text import printable
from .reader import Handler, Reader, Record


class ScriptsReader(Reader):
    def handlers(self) -> Mapping[str, Handler]:
        return {
            "command": self._command,
            "printed": self._printed,
            "ended": self._ended,
            "ran tests": self._ran_tests,
            "worker died": self._worker_died,
        }

    def _command(self, record: Record, host: str) -> None:
        command = self._named(record, host)
        command.ancestors = tuple(map(int, record["ancestors"]))
        command.programs = tuple(map(printable, record.get("programs", ())))
        command.script_kills = bool(record.get("script_kills"))
        command.environment = int(record["environment"])
        command.in_background, command.silent = bool(record["in_background"]), bool(record["silent"])

    def _printed(self, record: Record, host: str) -> None:
        if command := self.job.commands.get(_process_id(record, host)):  # a forked child's output is not counted
            command.silent = False

    def _ended(self, record: Record, host: str) -> None:
        """The probe and the recorder each tell what they know."""
        command = self._named(record, str(record.get("host", host)))
        if record["status"] is not None:
            command.status = int(record["status"])
        if record.get("seen_alive") is not None:
            command.seen_alive = float(record["seen_alive"])

    def _ran_tests(self, record: Record, host: str) -> None:
        self.job.test_runners.add(_process_id(record, host))

    def _worker_died(self, record: Record, host: str) -> None:
        self.job.dead_workers[_process_id(record, host)] = printable(record["exception"])

    def _named(self, record: Record, host: str) -> Command:
        return self.job.commands.setdefault(_process_id(record, host), Command())


def _process_id(record: Record, host: str) -> ProcessId:
    return ProcessId(host, int(record["pid"]))
