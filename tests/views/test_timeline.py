"""The memory graph and the card's state, for a launched job."""

from inductop.model.job import Allocator, AllocatorSample, Ending, Gpu, GpuSample, HostMemory, HostSample, Job
from inductop.model.place import Source
from inductop.model.run import Run
from inductop.views.headline import headline
from inductop.views.memory import memory_pane
from inductop.views.sheet.cells import Graph, ViewOptions
from inductop.views.sheet.layout import Grid, plain

GIB = 1 << 30


def job_holding(level, *, others=0, ended=True, **card):
    seconds = range(1, 121)
    gpu = Gpu(
        "GPU-1",
        0,
        "NVIDIA H200",
        140 * GIB,
        samples=[GpuSample(t, level(t) + others, level(t), **card) for t in seconds],
    )
    allocator = Allocator(1, None, 0, "GPU-1", [AllocatorSample(t, level(t), level(t), level(t)) for t in seconds])
    job = Job(["python"], "/job", 0, gpus=[gpu], allocators=[allocator], ending=Ending(121, 0) if ended else None)
    return Run(sources=[Source("output.log", lines=1)], job=job)


def drawn(run):
    grid = Grid((), (), 100)
    return [plain(line) for row in memory_pane(run, ViewOptions()).rows for line in grid.lines(row)]


def test_a_small_leak_fills_the_graph_and_stays_in_the_final_verdict():
    run = job_holding(lambda t: t * GIB // 16)
    top = drawn(run)[1]
    assert top.startswith("8 GiB ┤")
    assert top.rstrip()[-1] != "┤"
    head = headline(run, ViewOptions())
    assert head.label.text == "✓ PASSED"
    assert head.warnings == ["tensor memory on GPU 0 grew steadily until the end, by 64 MiB a second"]


def test_growth_that_levelled_off_is_no_leak_at_the_end():
    assert headline(job_holding(lambda t: min(t, 70) * GIB // 16), ViewOptions()).warnings == []


def test_the_title_gives_the_jobs_own_memory_and_not_anothers():
    assert "job: at most 512 MiB of 140.00 GiB" in drawn(job_holding(lambda _: GIB // 2, others=120 * GIB))[0]


def test_load_power_and_temperature_show_and_throttling_is_named():
    card = {"busy_percent": 97, "power_w": 540.2, "temperature_c": 61}
    capped = headline(job_holding(lambda _: GIB, ended=False, throttles=("power cap",), **card), ViewOptions(now=120))
    assert (capped.setting, capped.warnings) == ("H200 · 97% busy · 540 W · 61 °C · throttled: power cap", [])
    hot = headline(job_holding(lambda _: GIB, ended=False, throttles=("thermal",), **card), ViewOptions(now=120))
    assert hot.warnings == ["GPU 0 throttled: thermal"]


def test_a_flat_chart_gives_up_its_room_until_the_pane_is_zoomed():
    def has_graph(run, **options):
        rows = memory_pane(run, ViewOptions(**options)).rows
        return any(isinstance(cell, Graph) for row in rows for cell in row.under)

    flat = job_holding(lambda t: min(t, 30) * GIB if t < 118 else 0)
    assert (has_graph(flat), has_graph(flat, roomy=True)) == (False, True)
    assert has_graph(job_holding(lambda t: (5 if 20 < t < 30 else 1) * GIB))


def test_the_hosts_memory_and_cores_are_shown_without_a_gpu():
    host = HostMemory(16 * GIB, True, [HostSample(t, 3 * GIB, GIB, 12 * GIB, 3.9) for t in range(1, 60)])
    run = Run(job=Job(["python"], "/job", 0, host_memory=host, cores_allowed=4))
    assert drawn(run) == ["Host job: 3.00 GiB of 16.00 GiB allowed  3.9 of 4 cores · 12.00 GiB free"]
