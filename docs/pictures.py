"""Draws the manual's pictures from real saved runs, and films the demo for the README. Run it with `make pictures`."""

import asyncio
import os
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from html import escape
from pathlib import Path
from typing import NamedTuple

from rich.cells import cell_len

from inductop.runner.demo import RECORDING
from inductop.runner.demo.replay import replaying
from inductop.runner.listing.job_list import JobList
from inductop.runner.logs.monitor import Monitor
from inductop.runner.store.saved import SavedRun
from inductop.tui.app import Inductop
from inductop.tui.themes import DARK
from inductop.views.summary import summarise

TESTS = Path(__file__).parents[1] / "tests"
PICTURES = Path(__file__).with_name("pictures")


class Still(NamedTuple):
    run: str  # its folder, under tests
    rows: int
    keys: tuple[str, ...] = ()


STILLS = {
    "failed": Still("saved/v1/kernel-tests", 32),
    "fixes": Still("saved/time/sft", 12, ("9", "z")),
    "faster": Still("saved/time/sft", 40),
    "kernels": Still("saved/time/sft", 22, ("p", "z")),
    "compiling": Still("saved/v1/cache-miss/after", 36),
    "stuck": Still("saved/v1/hang", 19, ("w",)),
    "memory": Still("answers/oom-logits", 22, ("m",)),
    "nan": Still("saved/nan", 28),
    "tuning": Still("saved/v1/matmul-search", 36),
}
STILL_COLUMNS = 120
FILM_COLUMNS, FILM_ROWS = 150, 50
CELL_WIDTH, CELL_HEIGHT = 9, 19
FRAME_S = 0.8  # a frame is taken each second, so the film is a little faster than the replay
SETTLING_S = 1.5
CLOSING_FRAMES = 4  # for each of the screens that are shown once the job has ended
CLOSING_KEYS = ([], ["9", "z"], ["z", "m"], ["escape", "1", "enter"])


async def film() -> list[list[str]]:
    """Each frame's lines, as SVG."""
    with replaying(SavedRun(RECORDING)) as saved, Monitor([str(saved.folder)], follow=True) as monitor:
        app = Inductop(monitor, replay=True)
        async with app.run_test(size=(FILM_COLUMNS, FILM_ROWS)) as pilot:
            frames, began = [], time.monotonic()
            while not monitor.ended:
                await asyncio.sleep(began + len(frames) + 1 - time.monotonic())
                frames.append(frame_of(app))
            for keys in CLOSING_KEYS:
                await pilot.press(*keys)
                await pilot.pause(SETTLING_S)
                frames += [frame_of(app)] * CLOSING_FRAMES
    return frames


async def still(picture: Still) -> str:
    with Monitor([str(TESTS / picture.run)], follow=True) as monitor:
        return await photograph(Inductop(monitor), picture.rows, picture.keys)


async def home_screen() -> str:
    """The runs of the other pictures, as a folder of jobs."""
    with tempfile.TemporaryDirectory() as folder:
        for name, picture in STILLS.items():
            if name not in ("fixes", "kernels"):
                shutil.copytree(TESTS / picture.run, Path(folder, name))
        with JobList([folder], summarise, most_seconds_a_job=60) as job_list:
            return await photograph(Inductop(job_list), 18, ())


async def photograph(app: Inductop, rows: int, keys: tuple[str, ...]) -> str:
    async with app.run_test(size=(STILL_COLUMNS, rows)) as pilot:
        await pilot.pause(SETTLING_S)
        for key in keys:
            await pilot.press(key)
            await pilot.pause(SETTLING_S)
        return svg(frame_of(app), STILL_COLUMNS, rows)


def frame_of(app: Inductop) -> list[str]:
    return [line_of(strip, y) for y, strip in enumerate(app.screen._compositor.render_strips())]


def line_of(strip, y: int) -> str:
    """Each run of text is stretched to its cells, since the reader's fonts differ in width."""
    parts, x = [], 0
    for text, style, _ in strip.simplify():
        width, background = cell_len(text), style.bgcolor.get_truecolor().hex
        if background != DARK.background:
            size = f'width="{width * CELL_WIDTH}" height="{CELL_HEIGHT}"'
            parts.append(f'<rect x="{x * CELL_WIDTH}" y="{y * CELL_HEIGHT}" {size} fill="{background}"/>')
        if shown := text.strip():
            left = (x + len(text) - len(text.lstrip())) * CELL_WIDTH
            place = f'x="{left}" y="{y * CELL_HEIGHT + 14}" textLength="{cell_len(shown) * CELL_WIDTH}"'
            bold = ' class="b"' if style.bold else ""
            parts.append(f'<text {place} fill="{style.color.get_truecolor().hex}"{bold}>{escape(shown)}</text>')
        x += width
    return "".join(parts)


def animated(frames: list[list[str]]) -> str:
    """A line is written once, with the frames in which it is seen. Without animation, the ended run shows."""
    seen_in = defaultdict(set)
    for number, lines in enumerate(frames):
        for line in filter(None, lines):
            seen_in[line].add(number)
    lines_by_frames = defaultdict(list)
    for line, numbers in seen_in.items():
        lines_by_frames[frozenset(numbers)].append(line)
    ended = len(frames) - CLOSING_FRAMES * len(CLOSING_KEYS)
    groups = []
    for numbers, lines in lines_by_frames.items():
        changes = [n for n in range(len(frames)) if n == 0 or (n in numbers) != (n - 1 in numbers)]
        values = ";".join("inline" if n in numbers else "none" for n in changes)
        times = ";".join(f"{n / len(frames):.4f}" for n in changes)
        timing = f'dur="{len(frames) * FRAME_S:.1f}s" repeatCount="indefinite" calcMode="discrete"'
        animation = f'<animate attributeName="display" values="{values}" keyTimes="{times}" {timing}/>'
        groups.append(f'<g display="{"inline" if ended in numbers else "none"}">{animation}{"".join(lines)}</g>')
    return svg(groups, FILM_COLUMNS, FILM_ROWS)


def svg(parts: list[str], columns: int, rows: int) -> str:
    width, height = columns * CELL_WIDTH + 20, rows * CELL_HEIGHT + 20
    font = 'font: 15px "DejaVu Sans Mono", Menlo, Consolas, monospace; white-space: pre'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="-10 -10 {width} {height}" xml:space="preserve">',
            f"<style>text {{ {font} }} .b {{ font-weight: bold }}</style>",
            f'<rect x="-10" y="-10" width="{width}" height="{height}" rx="8" fill="{DARK.background}"/>',
            *parts,
            "</svg>\n",
        ]
    )


async def draw(name: str) -> str:
    if name == "demo":
        return animated(await film())
    return await (home_screen() if name == "jobs" else still(STILLS[name]))


if __name__ == "__main__":
    os.environ["TEXTUAL_THEME"] = DARK.name
    for name in sys.argv[1:] or [*STILLS, "jobs", "demo"]:
        (PICTURES / f"{name}.svg").write_text(asyncio.run(draw(name)), encoding="utf-8")
