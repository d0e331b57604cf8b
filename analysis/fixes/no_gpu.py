"""A job that sees no GPU, since CUDA could not start."""

from collections.abc import Iterator

from ...model.run import Run
from .fix import Fix


def no_gpu_fixes(run: Run) -> Iterator[Fix]:
    if run.cuda_failure is None:
        return
    place, reason = run.cuda_failure
    if "too old" in reason:
        fix = "update the driver, or install a torch built for the CUDA version that nvidia-smi shows"
    else:
        fix = "check that nvidia-smi works where the job runs, and that CUDA_VISIBLE_DEVICES names its GPUs"
    what = f"CUDA did not start, so torch sees no GPU: {reason}"
    yield Fix("no-gpu", what, fix, rank=place.rank, wrong_result=True, place=place)
