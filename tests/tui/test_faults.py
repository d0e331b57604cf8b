"""A fault of ours costs as little of the screen as it can."""

import io
import threading

from log_kit import config, read, sample, table
from screen_kit import asynchronous, watching

from inductop.cli.reports.as_text import write_sheet
from inductop.views.sheet.cells import Column, Graph, LazyRows, Row, Sheet

FAULT = "through a fault in inductop"


def broken(*_):
    raise ValueError("on purpose")


def row_or_fault(number):
    if number == 1:
        broken()
    if number == 3:
        return Row(number, [broken])
    return Row(number, [f"row {number}"], [Graph(broken, 2)] if number == 4 else [])


def faulty_view(*_):
    return Sheet("Rows", rows=LazyRows(range(6), row_or_fault))


def one_table(tmp_path):
    (tmp_path / "run.log").write_text(table(("triton_mm_1", 0.1, config(64, 32, 16, 3))))
    return tmp_path / "run.log"


@asynchronous
async def test_a_fault_in_a_row_a_bar_or_a_graph_costs_only_that(tmp_path):
    async with watching(one_table(tmp_path)) as screen:
        await screen.app.watched.open_view(faulty_view)
        await screen.sees("row 5")
        assert screen.text.count(FAULT) == 3
        assert all(f"row {number}" in screen.text for number in (0, 2, 4))
        await screen.app.watched.open_view(broken)
        await screen.sees("row 5", gone=True)
        assert FAULT in screen.text


def test_a_report_keeps_its_other_rows_too():
    write_sheet(faulty_view(read("")), text := io.StringIO())
    assert (text.getvalue().count(FAULT), text.getvalue().count("row ")) == (3, 4)


@asynchronous
async def test_rows_are_built_near_the_cursor_and_never_on_the_screens_thread(tmp_path):
    threads = []

    def build(number):
        threads.append(threading.current_thread())
        return Row(number, [f"row {number}", ""])

    def view(*_):
        return Sheet("Rows", columns=[Column(""), Column("")], rows=LazyRows(range(100_000), build))

    async with watching(one_table(tmp_path)) as screen:
        await screen.app.watched.open_view(view)
        await screen.press("G", "k")
        assert screen.cursor == "row 99998"
        await screen.press(*["pageup"] * 6)
        assert "…" not in screen.text
    assert len(threads) < 5000
    assert threading.current_thread() not in threads


@asynchronous
async def test_paging_the_palette_on_a_tiny_terminal_ends_nothing():
    async with watching(sample("train"), size=(10, 2), until="") as screen:
        await screen.press("ctrl+p")
        while not screen.app.screen.query_one("CommandList").option_count:
            await screen.pilot.pause(0.02)
        await screen.press("down", "pageup", "pagedown", "escape")
        assert screen.app.is_running
        assert screen.app.screen is screen.app.watched.dashboard
