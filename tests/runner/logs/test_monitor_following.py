"""One path, followed through everything that happens to files."""

import gzip
import lzma
import os
import random
import shutil
import threading
import time

import pytest
from following_kit import append, eventually, finished, following, lines_of, names_of, table

from inductop.runner.logs import disk, poll_schedule, readers, watcher
from inductop.runner.logs import monitor as monitor_module
from inductop.runner.logs.fair_lock import FairLock
from inductop.runner.logs.inputs import Inputs
from inductop.runner.logs.monitor import Monitor

CRASH = 'Traceback (most recent call last):\n  File "train.py", line 1, in <module>\n    main()\nValueError: bad sha'


@pytest.fixture
def log(tmp_path):
    return tmp_path / "run.log"


@pytest.fixture(autouse=True, params=["events", "poll"])
def mechanism(request, monkeypatch):
    """Each of the two must do the whole job: a shared file system sends no events."""
    if request.param == "poll":
        monkeypatch.setattr(watcher, "MAX_FOLDERS", 0)
        monkeypatch.setattr(poll_schedule, "POLL_S", 0.01)
        monkeypatch.setattr(poll_schedule, "IDLE_POLL_S", 0.01)
    return request.param


only_events = pytest.mark.parametrize("mechanism", ["events"], indirect=True)
only_poll = pytest.mark.parametrize("mechanism", ["poll"], indirect=True)


@only_events
def test_an_event_brings_news_without_the_poll(log, monkeypatch):
    monkeypatch.setattr(poll_schedule, "POLL_S", 1000)
    monkeypatch.setattr(poll_schedule, "IDLE_POLL_S", 1000)
    log.write_text(table(1))
    changed = threading.Event()
    with Monitor([str(log)], follow=True) as monitor:
        monitor.start(changed.set)
        for count in range(2, 6):
            eventually(changed.is_set)
            changed.clear()
            append(log, table(count))
            eventually(lambda count=count: len(monitor.run.tables) == count)
        assert monitor.run.sources[0].modified == log.stat().st_mtime


@only_poll
def test_an_idle_log_reports_no_change(log):
    log.write_text(table(1))
    calls = []
    with Monitor([str(log)], follow=True) as monitor:
        monitor.start(lambda: calls.append(monitor.run.lines))
        eventually(lambda: calls)
        time.sleep(0.1)
    assert calls == [4]


def test_it_waits_for_a_file_in_a_folder_that_does_not_exist_yet(tmp_path):
    log = tmp_path / "later" / "run.log"
    with following(log) as monitor:
        assert monitor.waiting == [str(log)]
        log.parent.mkdir()
        log.write_text(table(1))
        eventually(lambda: monitor.run.tables and not monitor.waiting)


def test_a_symlink_is_followed_to_another_folder(tmp_path, log):
    (tmp_path / "links").mkdir()
    (tmp_path / "links" / "latest").symlink_to(log)
    log.touch()
    with following(tmp_path / "links" / "latest") as monitor:
        append(log, "one\n")
        eventually(lambda: lines_of(monitor) == ["one"])


def test_a_rename_is_the_same_run_and_its_lines_outlive_the_file(log):
    log.write_text("one\n")
    with following(log) as monitor:
        old = log.rename(log.with_suffix(".1"))
        log.touch()
        append(old, "two\n")
        eventually(lambda: lines_of(monitor) == ["one", "two"])
        append(log, "three\n")
        eventually(lambda: monitor.run.lines == 3)
        old.write_text("")
        assert lines_of(monitor) == ["one", "two", "three"]
        assert (monitor.previous, monitor.notices) == (None, [])


def test_a_deleted_and_recreated_file_is_a_new_run_even_with_the_same_text(log):
    log.write_text(table(1))
    with following(log) as monitor:
        eventually(lambda: monitor.run.tables)
        log.unlink()
        log.write_text(table(1))
        eventually(lambda: monitor.previous and monitor.run.tables)
        assert (len(monitor.previous.tables), len(monitor.run.tables)) == (1, 1)
        assert monitor.notices == ["run.log was deleted and started again: this is a new run"]


def test_a_rotation_that_compresses_and_deletes_the_old_file_is_the_same_run(log):
    log.write_text("one\n")
    with Monitor([str(log)], follow=True) as monitor:
        log.with_name("run.log.1.gz").write_bytes(gzip.compress(b"one\n"))
        log.unlink()
        log.write_text("two\n")
        monitor.start(lambda: None)
        eventually(lambda: lines_of(monitor) == ["one", "two"])
        assert monitor.previous is None


@pytest.mark.parametrize("whole_folder", [False, True])
@pytest.mark.parametrize("mode", ["wb", "ab"], ids=["leaves a hole", "appends"])
def test_copytruncate_is_the_same_run_with_every_line_once(log, mode, whole_folder):
    written = []
    with log.open(mode, buffering=0) as job, following(log.parent if whole_folder else log) as monitor:
        for turn in range(3):
            written += [f"{turn} line {number}" for number in range(50)]
            job.write("".join(line + "\n" for line in written[-50:]).encode())
            eventually(lambda written=written: lines_of(monitor) == written)
            shutil.copyfile(log, log.with_name(f"run.log.{turn}"))
            time.sleep(0.03)  # for the copy to be seen on its own
            os.truncate(log, 0)
        job.write(b"end\n")
        eventually(lambda: lines_of(monitor) == [*written, "end"])
        assert (monitor.run.lines, monitor.previous, monitor.notices) == (151, None, [])


@only_poll
def test_a_search_of_the_folder_between_two_polls_does_not_hide_a_refill_of_the_same_size(log):
    log.write_text("one\n")
    inputs = Inputs([str(log.parent)], follow=True, wake=lambda _: None)
    [feed] = inputs.discover()
    feed.poll()
    shutil.copyfile(log, log.with_name("run.log.1"))
    log.write_text("two\n")
    os.utime(log, (time.time() + 1,) * 2)
    inputs.discover()
    feed.poll()
    assert feed.content.read(0, 100) == b"one\ntwo\n"
    inputs.close()


@pytest.mark.parametrize(("suffix", "pack"), [("gz", gzip.compress), ("xz", lzma.compress)])
def test_a_rotated_log_that_is_then_compressed_is_read_once(log, suffix, pack):
    def put_archive(name, text):
        draft = log.with_name(".draft")
        draft.write_bytes(pack(text.encode()))
        os.utime(draft, (0, 0))
        draft.rename(log.with_name(f"{name}.{suffix}"))

    banner = "the same in every part\n" * 20
    log.write_text(banner + table(1))
    with following(log.parent) as monitor:
        eventually(lambda: monitor.run.tables)
        rotated = log.rename(log.with_name("run.log.1"))
        log.write_text(table(2))
        eventually(lambda: len(monitor.run.tables) == 2)
        put_archive("run.log.2", rotated.read_text())
        rotated.unlink()
        put_archive("run.log.3", banner + table(3))
        eventually(lambda: len(monitor.run.tables) >= 3)
        assert names_of(monitor) == ["run.log", f"run.log.3.{suffix}"]
        assert (monitor.previous, monitor.notices) == (None, [])


def test_a_writer_that_kept_its_place_in_an_emptied_file_is_the_same_run(log):
    with log.open("wb", buffering=0) as job, following(log) as monitor:
        job.write(table(1).encode())
        eventually(lambda: monitor.run.tables)
        os.truncate(log, 0)
        time.sleep(0.05)
        job.write(table(2).encode())
        eventually(lambda: len(monitor.run.tables) == 2)
        assert (monitor.previous, monitor.partial) == (None, False)
        assert monitor.logs[0].line(1).lost
        assert lines_of(monitor)[4:] == table(2).splitlines()


@only_poll
def test_lines_that_a_truncation_took_unread_are_said_to_be_missing(log):
    with log.open("wb", buffering=0) as job:
        job.write(b"one\n")
        with Monitor([str(log)], follow=True) as monitor:
            job.write(b"two\n")
            os.truncate(log, 0)
            job.write(table(1).encode())
            monitor.start(lambda: None)
            eventually(lambda: monitor.run.tables and monitor.partial)
            assert monitor.notices == ["Part of run.log was gone before it could be read"]


def test_a_file_replaced_by_a_longer_copy_is_not_counted_twice(log):
    text = "".join(map(table, range(1, 31)))
    log.write_text(text)
    with following(log) as monitor:
        eventually(lambda: len(monitor.run.tables) == 30)
        log.with_suffix(".part").write_text(text + table(31) + "end\n")
        log.with_suffix(".part").rename(log)
        eventually(lambda: lines_of(monitor)[-1] == "end")
        assert len(monitor.run.tables) == 31
        assert (monitor.previous, monitor.notices) == (None, [])


@pytest.mark.parametrize("tables", [1, 2, 9], ids=["shorter", "as long", "longer"])
def test_a_rewritten_file_is_a_new_run(log, tables):
    log.write_text("same start\n" * 50 + table(1) + table(2))
    with following(log) as monitor:
        eventually(lambda: len(monitor.run.tables) == 2)
        first, old_text = monitor.run, monitor.logs[0]
        text = "same start\n" * 50 + table(7) * tables
        with log.open("r+") as file:
            file.write(text)
            file.truncate()
        eventually(lambda: monitor.previous and lines_of(monitor) == text.splitlines())
        assert len(monitor.run.tables) == tables
        assert monitor.previous is first
        assert len(first.tables) == 2
        assert monitor.notices == ["run.log was rewritten: this is a new run"]
        log.write_text("")
        assert old_text.line(58).lost


@only_poll
def test_ranks_rewritten_one_by_one_keep_the_whole_previous_run(tmp_path):
    logs = [tmp_path / f"rank{rank}.log" for rank in range(3)]
    for log in logs:
        log.write_text(table(1))
    with following(tmp_path) as monitor:
        eventually(lambda: len(monitor.run.tables) == 3)
        for rank, log in enumerate(logs):
            log.write_text("again\n")
            eventually(lambda rank=rank: lines_of(monitor, rank) == ["again"])
        assert (len(monitor.previous.tables), len(monitor.run.tables)) == (3, 0)
        assert len(monitor.notices) == 1


def test_a_thousand_appends_and_renames_lose_and_repeat_nothing(log):
    chance, written = random.Random(5), []
    log.touch()
    with following(log) as monitor:
        for step in range(1000):
            written.append(f"line {step}")
            append(log, f"line {step}\n")
            roll = chance.random()
            if roll < 0.2:
                eventually(lambda: monitor.run.lines == len(written))  # a file that nobody saw cannot be read
                written.append(f"last of {step}")
                append(log, f"last of {step}\n")
                log.rename(log.with_suffix(f".{step}"))
        eventually(lambda: monitor.run.lines >= len(written))
        assert lines_of(monitor) == written
        assert (monitor.previous, monitor.notices) == (None, [])


@only_events
@pytest.mark.parametrize("whole_folder", [False, True])
def test_files_rotated_faster_than_they_are_polled_are_all_read_once(log, whole_folder):
    log.write_text("start\n")
    with following(log.parent if whole_folder else log) as monitor:
        eventually(lambda: monitor.run.lines == 1)
        time.sleep(0.3)  # for the watch
        for step in range(200):
            log.rename(log.with_name(f"run.log.{step}"))
            log.write_text(f"line {step}\n")
        eventually(lambda: monitor.run.lines >= 201)
        time.sleep(0.1)
        seen = [line for source in range(len(monitor.logs)) for line in lines_of(monitor, source)]
        assert sorted(seen) == sorted(["start", *(f"line {step}" for step in range(200))])


@only_poll
def test_a_file_that_is_not_kept_open_is_found_again_after_a_rename(log, monkeypatch):
    monkeypatch.setattr(disk, "MAX_HELD", 0)
    log.write_text("one\n")
    with Monitor([str(log)], follow=True) as monitor:
        append(log, "two\n")
        log.rename(log.with_suffix(".old"))
        log.write_text("three\n")
        monitor.start(lambda: None)
        eventually(lambda: lines_of(monitor) == ["one", "two", "three"])


@only_poll
def test_what_was_deleted_unread_is_said_to_be_missing(tmp_path, log, monkeypatch):
    monkeypatch.setattr(disk, "MAX_HELD", 0)
    log.write_text("one\n")
    with Monitor([str(log)], follow=True) as monitor:
        (tmp_path / "next").write_text(table(1))
        (tmp_path / "run.log.1.gz").touch()  # shows a rotation
        (tmp_path / "next").rename(log)
        monitor.start(lambda: None)
        eventually(lambda: monitor.run.tables and monitor.partial)
        assert monitor.notices == ["Part of run.log was gone before it could be read"]


@only_poll
def test_a_file_that_becomes_unreadable_is_reported_and_resumed(tmp_path, log):
    log.write_text("one\n")
    link = tmp_path / "link"
    link.symlink_to(log)

    def point_at(target):  # permissions would not stop root
        (tmp_path / "new").symlink_to(target)
        (tmp_path / "new").rename(link)

    with following(link) as monitor:
        point_at(link)
        eventually(lambda: monitor.partial)
        assert monitor.notices[0].startswith("link cannot be read: ")
        append(log, "two\n")
        point_at(log)
        eventually(lambda: lines_of(monitor) == ["one", "two"] and not monitor.partial)


@only_poll
def test_a_saved_log_without_its_last_newline_reads_as_in_a_report(log):
    log.write_text(CRASH)
    os.utime(log, (0, 0))
    with finished(log) as report, following(log) as monitor:
        assert report.run.incidents[0].cause
        eventually(lambda: monitor.run == report.run)
        assert not monitor.ended


@only_poll
def test_a_line_that_goes_on_after_a_pause_is_read_whole_without_a_new_run(log, monkeypatch):
    monkeypatch.setattr(readers, "QUIET_S", 0.02)
    log.write_text(table(1) + CRASH)
    with following(log) as monitor:
        eventually(lambda: monitor.run.lines == 8)
        append(log, "pe\n" + table(2))
        eventually(lambda: len(monitor.run.tables) == 2)
        with finished(log) as report:
            assert monitor.run.incidents[0].chain == report.run.incidents[0].chain
        assert "bad shape" in repr(monitor.run.incidents[0].chain)
        assert (monitor.previous, monitor.notices) == (None, [])


@only_poll
def test_a_big_file_shows_progress_until_it_is_read(log, monkeypatch):
    monkeypatch.setattr(monitor_module, "_SLICE_S", 0.001)
    log.write_text("step 1 loss 2.5\n" * 1_000_000)
    seen = []
    with Monitor([str(log)], follow=True) as monitor:
        assert monitor.progress == 0
        monitor.start(lambda: seen.append(monitor.progress))
        eventually(lambda: seen and seen[-1] is None)
        assert monitor.run.lines == 1_000_000
    assert len(seen) > 2
    assert seen[:-1] == sorted(seen[:-1])


@only_events
def test_a_flood_of_small_writes_is_read_to_its_end(log):
    with log.open("wb", buffering=0) as file, following(log) as monitor:
        file.write(b"first\n")
        eventually(lambda: monitor.run.lines == 1)
        for step in range(50_000):
            file.write(b"step %d\n" % step)
        eventually(lambda: monitor.run.lines == 50_001)


@only_poll
def test_a_waiter_gets_the_lock_before_its_holder_has_it_again():
    lock, order = FairLock(), []

    def wait():
        with lock:
            order.append("waiter")

    waiter = threading.Thread(target=wait)
    with lock, lock:
        waiter.start()
        eventually(lock._next_in_line.locked)
    with lock:
        order.append("holder")
    waiter.join()
    assert order == ["waiter", "holder"]
