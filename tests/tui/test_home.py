import asyncio
import os
from contextlib import asynccontextmanager

import pytest
from screen_kit import Driver, asynchronous

from inductop.runner.listing.job_list import JobList
from inductop.tui.app import Inductop
from inductop.views.summary import summarise


def steps(first, last, loss="0.5"):
    return "".join(f"step {n}/40 loss {loss}\n" for n in range(first, last + 1))


@pytest.fixture
def logs(tmp_path):
    for age, (name, text) in enumerate(
        {"good": steps(1, 40), "diverged": steps(1, 40, "nan"), "other": steps(1, 40)}.items()
    ):
        (tmp_path / f"{name}.log").write_text(text)
        os.utime(tmp_path / f"{name}.log", (1e9 - age, 1e9 - age))
    return tmp_path


@asynccontextmanager
async def listing(folder, until):
    with JobList([str(folder)], summarise, most_seconds_a_job=60) as job_list:
        async with Inductop(job_list).run_test(size=(100, 24), notifications=True) as pilot:
            driver = Driver(pilot)
            await driver.sees(until)
            await driver.sees("to read", gone=True)
            yield driver
            pilot.app.exit()
            while pilot.app.is_running:
                await asyncio.sleep(0.001)


@asynchronous
async def test_enter_opens_a_job_and_escape_returns_to_its_row(logs):
    async with listing(logs, "1 of 3 failed") as screen:
        assert "diverged.log" in screen.cursor
        assert "NaN" in screen.text
        for _ in range(2):
            await screen.press("j", "enter")
            await screen.sees("esc jobs")
            await screen.sees("7 Steps")
            await screen.press("escape")
            await screen.sees("1 of 3 failed")
        assert "other.log" in screen.cursor
        await screen.press("question_mark")
        await screen.sees("Help")


@asynchronous
async def test_a_filter_keeps_the_jobs_with_its_words(logs):
    async with listing(logs, "1 of 3 failed") as screen:
        await screen.press("slash", "g", "o", "o", "d", "enter")
        await screen.sees("diverged.log", gone=True)
        assert "good.log" in screen.cursor
        await screen.press("escape")
        await screen.sees("diverged.log")


@asynchronous
async def test_d_on_two_jobs_compares_them(logs):
    async with listing(logs, "1 of 3 failed") as screen:
        await screen.press("j", "d")
        await screen.sees("A good.log")
        await screen.press("k", "d")
        await screen.sees("B is worse")


@asynchronous
async def test_rows_follow_their_logs(tmp_path):
    async with listing(tmp_path, "no logs in") as screen:
        with (tmp_path / "a.log").open("w", buffering=1) as log:
            log.write(steps(1, 10))
            await screen.sees("step 10 of 40")
            log.write(steps(11, 30, "nan"))
            await screen.sees("1 of 1 failed")
