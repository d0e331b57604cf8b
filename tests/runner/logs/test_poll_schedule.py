import time

from following_kit import append, eventually, following, table

from inductop.runner.logs import monitor as monitor_module
from inductop.runner.logs import poll_schedule, watcher


def test_a_log_that_grows_all_the_time_is_left_to_the_poll(tmp_path, monkeypatch):
    monkeypatch.setattr(poll_schedule, "POLL_S", 1000)
    monkeypatch.setattr(poll_schedule, "IDLE_POLL_S", 1000)
    monkeypatch.setattr(watcher, "_UNWATCHED_S", 1000)
    log = tmp_path / "run.log"
    with log.open("w", buffering=1) as job, following(log) as monitor:
        written = 0

        def falls_behind():
            nonlocal written
            written += 1
            print(f"step {written} loss 0.5", file=job)
            time.sleep(0.005)
            return 0 < monitor.run.lines < written - 100

        eventually(falls_behind)
        job.write(table(1))
        monkeypatch.setattr(poll_schedule, "IDLE_POLL_S", 0.01)
        monkeypatch.setattr(poll_schedule, "POLL_S", 0.01)
        (tmp_path / "checkpoint").touch()  # ends the wait
        eventually(lambda: monitor.run.tables)


def test_steps_that_cost_too_much_to_show_wait_and_a_table_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(monitor_module, "_STEPS_SHARE", 1e-12)
    monkeypatch.setattr(monitor_module, "_LONGEST_STEPS_WAIT_S", 1000)
    log = tmp_path / "run.log"
    log.write_text("step 1 loss 0.5\n")
    with following(log) as monitor:

        def last_step():
            return monitor.run.steps and monitor.run.steps[0].newest[-1].step

        eventually(lambda: last_step() == 1 and monitor._steps_due)
        append(log, "step 2 loss 0.4\n" + table(1))
        eventually(lambda: monitor.run.tables)
        assert last_step() == 1
        monitor._steps_due = 0
        eventually(lambda: last_step() == 2)
