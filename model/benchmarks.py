"""What the job's own calls of `triton.testing.do_bench` returned."""

from dataclasses import dataclass

from .place import Place


@dataclass(slots=True)
class Benchmark:
    place: Place
    timer: str  # "do_bench", "do_bench_cudagraph"
    name: str  # of the function that was timed, or of perf_report's plot and line
    shapes: str  # of the tensors that it uses: "512x64 float16, 64x64 float16"
    values: str  # the numbers and short names that it uses: "BLOCK=64, provider='torch'"
    point: str  # perf_report's x values: "N=4096"
    code: int  # a digest of its bytecode, which tells two lambdas apart
    ms: float
    low: float  # the fastest launch
    high: float  # the 80th percentile, or `ms` if that is more
    path: str | None = None  # the user's call
    line: int | None = None

    @property
    def problem(self) -> str:
        """What must be equal for two times to be comparable."""
        return self.point or self.shapes or self.values
