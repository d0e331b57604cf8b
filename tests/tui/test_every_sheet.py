"""Every pane and drill-down of every sample log, at every size."""

import pytest
from log_kit import SAMPLES

from inductop.runner.demo import RECORDING
from inductop.runner.history import read_run
from inductop.tui.window import Window
from inductop.views.panes import PANES
from inductop.views.sheet.cells import ViewOptions
from inductop.views.sheet.layout import width_of


def sheets(run, view, depth=0):
    sheet = view(run, ViewOptions(everything=depth > 0, roomy=depth > 0))
    yield sheet
    for row in sheet.rows if depth < 2 else ():
        yield from sheets(run, row.open, depth + 1) if row.open else ()


@pytest.mark.parametrize("path", [*SAMPLES, RECORDING], ids=lambda path: path.stem)
def test_a_sheet_fits_its_window_and_points_into_the_log(path):
    run = read_run(str(path))
    for sheet in (sheet for pane in PANES for sheet in sheets(run, pane.view)):
        assert all(1 <= row.place.line <= run.lines for row in sheet.rows if row.place)
        window = Window(sheet)
        for width, height in [(235, 66), (75, 20), (35, 3), (1, 1)]:
            window.move_to(len(sheet.rows))
            lines = window.view(width, height)
            assert len(lines) <= height
            assert not any("a fault in inductop" in span.text for _, line in lines for span in line)
            assert all(width_of(line) <= width for _, line in lines)
            assert not sheet.rows or height <= sheet.overview_lines or window.cursor in dict(lines)
