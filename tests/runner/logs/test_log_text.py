"""Lines by number, and search, against the plainest possible model of both."""

import random

import pytest
from following_kit import append, eventually, finished, following

from inductop.runner.logs import run_reader, search, text
from inductop.runner.logs.search import Search
from inductop.runner.logs.text import MAX_LINE, LineText


def searched(log, needle):
    found = Search(log, needle)
    while found.advance():
        pass
    return found


@pytest.mark.parametrize("seed", range(20))
def test_lines_and_matches_agree_with_splitting_the_whole_text(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(run_reader, "PIECE", chance.choice([7, 50, 999]))
    monkeypatch.setattr(text, "_MIN_BLOCK", chance.choice([1, 64]))
    monkeypatch.setattr(search, "_CHUNK", chance.choice([16, 100]))
    whole = "start " + "".join(chance.choices(["loss", "Loss", " ", "\n", "\n\n", "é", "\v", "x" * 40], k=400))
    (tmp_path / "run.log").write_text(whole)
    lines = whole.removesuffix("\n").split("\n")
    with finished(tmp_path / "run.log") as monitor:
        log = monitor.logs[0]
        assert log.lines == monitor.run.lines == len(lines)
        assert [log.line(number).text for number in range(1, len(lines) + 1)] == lines
        for needle, fold in [("loss", str.lower), ("Loss", str), ("s é", str.lower), ("absent", str)]:
            found, counts = searched(log, needle), [fold(line).count(needle) for line in lines]
            matching = [number for number, count in enumerate(counts, 1) if count]
            at = chance.randint(1, len(lines))
            assert found.count == sum(counts)
            assert found.count_before(at) == sum(counts[: at - 1])
            assert list(found.lines_after(0)) == matching
            assert list(found.lines_after(at)) == [number for number in matching if number > at]
            assert list(found.lines_before(at)) == [number for number in reversed(matching) if number < at]


def test_a_match_written_in_two_halves_is_counted_once(tmp_path):
    (tmp_path / "run.log").write_text("an error\nanother err")
    with following(tmp_path / "run.log") as monitor:
        eventually(lambda: monitor.logs[0].lines == 2)
        found = searched(monitor.logs[0], "error")
        assert found.count == 1
        append(tmp_path / "run.log", "or\n")
        eventually(found.advance)
        assert (found.count, list(found.lines_after(0))) == (2, [1, 2])


def test_a_huge_line_is_clipped_and_a_progress_bar_shows_its_last_state(tmp_path):
    bar = "".join(f"\r{step}/100000 steps" for step in range(100_001))
    (tmp_path / "run.log").write_bytes(f"start{'x' * 3_000_000}\n{bar}\r\nend\r".encode())
    with finished(tmp_path / "run.log") as monitor:
        huge, progress, end, beyond = map(monitor.logs[0].line, range(1, 5))
    assert huge == LineText("start".ljust(MAX_LINE, "x"), clipped=3_000_006 - MAX_LINE)
    assert (progress, end) == (LineText("100000/100000 steps"), LineText("end"))
    assert beyond.lost


def test_search_survives_a_file_truncated_under_it(tmp_path):
    (tmp_path / "run.log").write_text("a match\n" * 100_000)
    with finished(tmp_path / "run.log") as monitor:
        log, found = monitor.logs[0], searched(monitor.logs[0], "match")
        (tmp_path / "run.log").write_text("a match\n")
        assert list(found.lines_after(0)) == list(found.lines_before(log.lines)) == [1]
        assert searched(log, "match").count == 1
        assert log.line(50_000).lost
