"""The recorder's regular look at a job: its GPUs, its use of the host, and whether its processes are working."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from itertools import count

from ..store.journal import Journal
from ..store.leaks import LeakWatch
from ..store.quiet import QuietWatch
from .gpu import GpuSampler
from .host import HostSampler
from .processes import ProcessTree

_SAMPLES_A_PULSE = 2


def record_vitals(journal: Journal, tree: ProcessTree, over: threading.Event) -> Iterator[float]:
    """Records until `over` is set. After each look it yields the seconds since the job used a CPU or GPU."""
    sampler = GpuSampler(os.environ.get("CUDA_VISIBLE_DEVICES"))
    facts = ("uuid", "index", "name", "total", "capability", "card_uuid")
    gpus = [{fact: getattr(gpu, fact) for fact in facts} for gpu in sampler.gpus]
    journal.record("gpus", gpus=gpus, unavailable=sampler.unavailable)
    host = HostSampler(journal) if sys.platform == "linux" else None
    quiet_watch = QuietWatch(journal.saved) if journal.has_probe else None
    leak_watch = LeakWatch(journal.saved) if journal.has_probe else None
    started = last_busy = time.time()
    pids: set[int] | None = None
    for tick in count():
        now = time.time()
        if tick % _SAMPLES_A_PULSE == 0:
            look = tree.look()
            pids = None if look.elsewhere else look.pids  # unseen workers may hold any of the GPUs' memory
            if look.busy:
                last_busy = now
            if look.exited:
                journal.record("exited", pids=sorted(look.exited))
            quiet_s = round(max(0, time.time() - journal.last_output), 3)
            if quiet_watch and not journal.records_are_full:
                quiet_watch.notice(quiet_s)
            journal.record(
                "pulse",
                quiet_s=quiet_s,
                idle_s=round(now - last_busy, 1),
                compilers=look.compilers,
                log_bytes=journal.log_bytes,
                processes=len(look.pids),
                elsewhere=look.elsewhere,
                host=host.sample(look.pids) if host else None,
            )
        if sampler.gpus:
            sampler.sample(pids)
            samples = [gpu.samples.pop() for gpu in sampler.gpus]
            journal.record("sample", gpus=[sample[1:] for sample in samples])
            if any(sample.busy_percent and sample.own != 0 for sample in samples):
                last_busy = now
        if leak_watch:
            leak_watch.notice(now)
        yield now - last_busy
        # Closely at first, to catch a leak of seconds; then sparsely, to keep a day's run small.
        if over.wait(0.5 if now - started < 600 else 2):
            break
    sampler.close()
