"""The job's own calls of `triton.testing.do_bench`."""

from collections.abc import Mapping

from ...model.benchmarks import Benchmark
from ...model.text import printable
from .reader import Handler, Reader, Record


class BenchmarksReader(Reader):
    def handlers(self) -> Mapping[str, Handler]:
        return {"benchmark": self._benchmark}

    def _benchmark(self, record: Record, _: str) -> None:
        if not record["ms"]:
            return
        ms = float(record["ms"])
        benchmark = Benchmark(
            self.recording.place(record),
            printable(record.get("timer", "do_bench")),
            printable(record["name"]),
            printable(record["shapes"]),
            printable(record["values"]),
            printable(record.get("point", "")),
            int(record["code"]),
            ms,
            float(record["low"] or ms),
            float(record["high"] or ms),
        )
        for path, line, _function in record["stack"][-1:]:
            benchmark.path, benchmark.line = printable(path), int(line)
        self.run.keep(self.run.benchmarks, benchmark, "benchmarks")
