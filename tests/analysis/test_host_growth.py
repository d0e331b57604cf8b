import pytest

from inductop.analysis.fixes.ranking import find_fixes
from inductop.analysis.host_growth import host_growth
from inductop.model.job import Ending, HostMemory, HostSample, Job
from inductop.model.requests import ProcessId
from inductop.model.run import Run
from inductop.model.step_counts import CountedSteps, StepCount

GIB = 1 << 30
LIMIT = 200 * GIB


def run_at(now, gib_at, *, steps_from=None, ended=False, in_workers=False):
    levels = [(time, int(gib_at(time) * GIB)) for time in range(now + 1)]
    samples = [HostSample(time, level, level * in_workers, LIMIT - level, 1) for time, level in levels]
    job = Job([], "", 0, host_memory=HostMemory(LIMIT, True, samples), ending=Ending(now, 0) if ended else None)
    run = Run(job=job)
    if steps_from is not None and now > steps_from:
        run.counted_steps[ProcessId("", 1)] = CountedSteps(None, [StepCount(steps_from, 1), StepCount(now, 100)])
    return run


def alarms(gib_at, seconds, **options):
    return [now for now in range(0, seconds, 3) if host_growth(run_at(now, gib_at, **options))]


def test_a_leak_in_training_is_seen_in_about_half_a_minute_with_the_time_left():
    def leaking(time):
        return 2 + max(0, time - 20) / 10

    assert alarms(leaking, 90, steps_from=20)[0] == 54
    found = host_growth(run_at(120, leaking, steps_from=20))
    assert (found.bytes_per_s, found.seconds_left) == pytest.approx((GIB / 10, 1880), rel=0.02)


@pytest.mark.parametrize(
    ("gib_at", "steps_from"),
    [
        (lambda time: min(time, 200) / 10, 205),
        (lambda time: min(time, 200) / 10, None),
        (lambda time: 2 + min(time, 25) / 10, 0),
        (lambda time: 20 + time / 400, 0),
        (lambda time: 2 + time % 20 / 5, 0),
    ],
    ids=["loading data", "loading a server", "the first steps", "a creep", "workers that restart each epoch"],
)
def test_no_alarm_for(gib_at, steps_from):
    assert alarms(gib_at, 300, steps_from=steps_from) == []
    assert host_growth(run_at(300, gib_at, steps_from=steps_from, ended=True)) is None


def test_workers_are_given_longer_to_warm_up():
    assert alarms(lambda time: 1 + min(time, 50) / 50, 120, steps_from=0, in_workers=True) == []


def test_without_steps_a_rise_counts_if_it_lasts_to_the_end_or_nears_the_limit():
    assert host_growth(run_at(90, lambda time: time / 10)) is None
    assert host_growth(run_at(90, lambda time: time / 10, ended=True))
    assert host_growth(run_at(90, lambda time: time))


@pytest.mark.parametrize(("in_workers", "advice"), [(False, "a list"), (True, "Dataset")])
def test_a_leak_is_a_fix_whose_advice_fits_where_it_is(in_workers, advice):
    (fix,) = find_fixes(run_at(70, lambda time: 1 + time / 8, steps_from=0, in_workers=in_workers)).fixes
    assert (fix.kind, fix.wrong_result, advice in fix.fix) == ("host-leak", True, True)
    assert fix.what.endswith("grows by 128 MiB a second")
