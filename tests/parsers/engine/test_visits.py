"""Python does not visit ordinary lines, however the log was saved."""

import pytest
from log_kit import answers, prefixed, read, table, traceback

from inductop.parsers.scanner import Scanner

CHATTER = "compiled a graph\n" * 200
SUITE = "".join(f"test_{n} (__main__.Ops.test_{n}) ... {CHATTER}ok\n" for n in range(5))


def pasted(text):
    return "".join(f"| {line} | |\n" if line else "| | |\n" for line in text.splitlines()).removesuffix(" |\n") + "\n"


@pytest.mark.parametrize(
    "save", [str, pasted, lambda text: prefixed("2027-01-01T04:44:45.2230000Z ", text), lambda text: prefixed("[é 1] ", text)]
)  # fmt: skip
def test_a_test_that_waits_for_its_verdict_skips_its_output(save, monkeypatch):
    visited, offer = [], Scanner._offer
    monkeypatch.setattr(Scanner, "_offer", lambda self, line, hits: visited.append(line) or offer(self, line, hits))
    assert answers(read(save(SUITE)))["tests"]["passed"] == 5
    assert len(visited) < 50


def test_a_paste_gives_the_same_run_however_it_is_cut():
    text = table(("mm", 0.01)) + "\n\n" + traceback("ValueError: a | b | |") + "\n" + traceback("KeyError: 'last row'")
    log = f"Save to your computer\n{pasted(text)}Sign in\n{pasted(text)}"
    assert [incident.cause.name for incident in read(log).incidents] == ["ValueError", "KeyError"] * 2
    assert read(log, range(len(log))) == read(log)
