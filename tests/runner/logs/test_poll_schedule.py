import time

from following_kit import eventually, following, table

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
