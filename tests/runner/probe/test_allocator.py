"""The sampler, beside real torch whose CUDA allocator is played by a stand-in with the same locking."""

import pytest
from job_kit import isolate, launch, reopen, script

STAND_IN = """
    import ctypes, os, threading, time, types, torch

    with_gil, without_gil = ctypes.PyDLL(None), ctypes.CDLL(None)
    mutex = ctypes.create_string_buffer(128)
    state = {"allocated": 100, "ooms": 0, "asked": 0}

    def memory_stats(device):
        with_gil.pthread_mutex_lock(mutex)  # as torch does
        with_gil.pthread_mutex_unlock(mutex)
        state["asked"] += 1
        allocated = state["allocated"] if device == 1 else 0
        sizes = {"all": {"current": allocated, "peak": 2 * allocated}}
        return {"allocated_bytes": sizes, "reserved_bytes": sizes, "num_ooms": state["ooms"] * device}

    def start_cuda():
        torch.cuda.get_allocator_backend = lambda: "native"
        torch.cuda.device_count = lambda: 2
        torch.cuda.get_device_properties = lambda device: types.SimpleNamespace(uuid=f"card{device}")
        torch.cuda.memory_stats_as_nested_dict = memory_stats
        for call, _ in torch.cuda._queued_calls:
            if "watchers/allocator.py" in call.__code__.co_filename:
                call()
        while state["asked"] < 2:
            time.sleep(0.02)

    def hold_the_lock_and_want_the_gil():
        without_gil.pthread_mutex_lock(mutex)
        time.sleep(0.6)  # longer than the sampler's pause
        without_gil.pthread_mutex_unlock(mutex)
"""


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)
    script(STAND_IN, "stand_in.py")


def test_the_device_in_use_is_sampled_until_the_exit():
    job = """
        import gc, weakref
        from stand_in import *
        gc.disable()

        def step():
            activation = torch.ones(1)
            start_cuda()
            return weakref.ref(activation)

        print("kept alive:", step()())
        state.update(allocated=300, ooms=1)
    """
    assert launch(script(job)).stdout == "kept alive: None\n"
    job = reopen().job
    (allocator,) = job.allocators
    assert (allocator.device, allocator.gpu_uuid) == (1, "GPU-card1")
    assert [allocator.samples[0][1:], allocator.samples[-1][1:]] == [(100, 100, 200), (300, 300, 600)]
    assert [(mark.kind, mark.label) for mark in job.marks] == [("oom", "cuda:1")]
    assert job.probe_gaps == []


def test_the_probe_never_waits_with_the_gil_for_a_lock_whose_holder_wants_it():
    job = """
        import contextlib, faulthandler
        from stand_in import *
        start_cuda()
        faulthandler.dump_traceback_later(20, exit=True)

        with contextlib.suppress(RuntimeError, TypeError):  # without CUDA, torch goes no further
            torch.cuda.MemPool.__init__(None, allocator=object())
        hold_the_lock_and_want_the_gil()
        print("finished")
    """
    assert launch(script(job)).stdout == "finished\n"
    assert ["an allocator of its own" in gap for gap in reopen().job.probe_gaps] == [True]


def test_the_allocator_is_not_asked_while_empty_cache_holds_its_lock():
    job = """
        import faulthandler, sys
        faulthandler.dump_traceback_later(60, exit=True)

        class WithEmptyCache:
            '''Gives torch the native function before the probe looks for it, as a CUDA build has it.'''
            def find_spec(self, name, *_):
                if name == "torch.cuda":
                    sys.modules["torch._C"]._cuda_emptyCache = lambda: hold_the_lock_and_want_the_gil()

        sys.meta_path.insert(1, WithEmptyCache())
        from stand_in import *
        start_cuda()
        torch._C._cuda_emptyCache()
        asked = state["asked"]
        while state["asked"] == asked:
            time.sleep(0.02)
        print("asked again afterwards")
    """
    assert launch(script(job)).stdout == "asked again afterwards\n"
