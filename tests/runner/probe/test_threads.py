"""Reading other threads' stacks."""

import subprocess

from job_kit import script

# A new frame object sets off the collector, and freeing a threading.local takes the lock that _current_frames holds.
JOB = """
    import faulthandler, gc, threading
    from inductop.runner.probe.inductop_probe import threads

    faulthandler.dump_traceback_later(60, exit=True)
    threads.reset()
    for threshold in range(1, 40):
        done = threading.Event()
        for _ in range(10):
            threading.Thread(target=done.wait).start()
        gc.collect(0)
        garbage = [threading.local()]
        garbage.append(garbage)
        del garbage
        gc.set_threshold(threshold)
        assert threading.get_ident() in threads.calls_by_thread() and gc.isenabled()
        gc.set_threshold(700)
        done.set()
    gc.disable()
    threads.calls_by_thread()
    assert not gc.isenabled()
"""


def test_the_collector_never_runs_while_stacks_are_taken_and_is_left_as_it_was(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert subprocess.run(script(JOB)).returncode == 0
