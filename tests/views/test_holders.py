import json
import shutil
from types import SimpleNamespace

import pytest
from inside_kit import ANSWERS, fed, text_of
from job_kit import reopen

from inductop.analysis.fixes.leaks import leak_fixes
from inductop.analysis.holders import census_at, explain, latest_censuses, rises
from inductop.analysis.outsized_step import outsized_step
from inductop.model.holders import Census
from inductop.model.job import Gpu
from inductop.model.place import Place
from inductop.runner.store.leaks import LeakWatch
from inductop.runner.store.saved import SavedRun
from inductop.views.headline import headline
from inductop.views.holders import holders_pane
from inductop.views.sheet.cells import ViewOptions

GIB = 1 << 30
AT_OOM = {"kind": "request", "id": "r", "subject": "memory", "reason": "oom"}


def recorded(name):
    return reopen(SavedRun(ANSWERS / name))


def census(role="other", size=GIB, tensors=1, shape=(8,), saved_by="", **more):
    what = {"scope": "job.py", "role": role, "size": size, "tensors": tensors}
    holders = [{**what, "name": "thing", "in_graphs": size if saved_by else 0}]
    groups = [{**what, "holder": "thing", "shape": shape, "dtype": "float32", "saved_by": saved_by, "line": None}]
    facts = {"device": "cuda:0", "complete": True, "allocated": size, "peak": size, "found": {role: size}}
    return {"kind": "holders", **facts, "holders": holders, "groups": groups, **more}


def test_an_oom_in_the_backward_pass_points_at_the_logits():
    run = recorded("oom-logits")
    head = headline(run, ViewOptions())
    assert "fp32 logits [126976, 65536] takes 31.00 GiB" in " ".join(head.facts)
    assert "in chunks" in head.advice
    shown = text_of(holders_pane(run, ViewOptions()))
    assert "117.86 GiB in tensors when LogSoftmaxBackward0 could not get 31.00 GiB" in shown
    assert "unattributed 31.00 GiB" in shown


@pytest.mark.parametrize("field", ["requested", "allocated"])
def test_the_census_of_another_oom_explains_nothing(field):
    run = recorded("oom-logits")
    assert census_at(run.ooms[0], run) is run.requests.answers(Census)[0]
    setattr(run.ooms[0], field, GIB)
    assert census_at(run.ooms[0], run) is None


def test_a_leak_is_put_down_to_its_list_and_its_line():
    run = recorded("leak-losses")
    (fix,) = leak_fixes(run)
    assert fix.what.startswith("`losses` in leak.py") and fix.user_frame[:2] == ("/job/leak.py", 8)
    assert ".detach() into `losses`" in fix.fix
    assert holders_pane(run, ViewOptions()).rows[1].edit == ("/job/leak.py", 8)


@pytest.mark.parametrize(("samples_kept", "asks"), [(None, 2), (40, 0)])
def test_the_recorder_asks_once_memory_grows_and_ever_more_rarely(tmp_path, samples_kept, asks):
    folder = shutil.copytree(ANSWERS / "leak-losses", tmp_path / "run")
    requests = folder / "records" / "requests.jsonl"
    requests.write_text("")
    (probe,) = folder.glob("records/probe-*.jsonl")
    probe.write_text("".join(probe.read_text().splitlines(keepends=True)[:samples_kept]))
    watch = LeakWatch(SavedRun(folder))
    for now in range(45):
        watch.notice(now)
    records = map(json.loads, requests.read_text().splitlines())
    assert [(each["subject"], each["reason"]) for each in records if each["kind"] == "request"] == [
        ("memory", "leak")
    ] * asks


@pytest.mark.parametrize(
    ("looks", "grows"),
    [
        ([(1, 5), (2, 6)], True),
        ([(1, 1), (2, 1)], False),  # a step's activations, caught at two moments
        ([(1, 1), (2, 1), (3, 1)], True),
        ([(3, 1), (1, 1), (2, 1)], False),
        ([(2, 5), (2, 5), (2, 5)], False),
    ],
)
def test_what_counts_as_growing(looks, grows):
    run = fed(*(census(size=gib * GIB, tensors=count, time=time) for time, (gib, count) in enumerate(looks)))
    assert bool(rises(run.requests.answers(Census)[-1], run)) == grows


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (census("parameters"), "lower precision"),
        (census("optimizer"), "8-bit"),
        (census("activations", saved_by="GeluBackward0"), "checkpointing"),
        (census("activations", tensors=400, saved_by="GeluBackward0"), ".detach() into `thing`"),
        (census("activations", shape=(8, 4096, 4096), saved_by="SoftmaxBackward0"), "scaled_dot_product_attention"),
        (census("other"), "make `thing` smaller"),
        (census("other", allocated=9 * GIB), "DDP"),
    ],
)
def test_advice_follows_from_the_split(record, words):
    run = fed(record)
    (found,) = run.requests.answers(Census)
    assert bool(explain(found, run).advice) == ("detach" in words)  # with memory to spare, only a leak gets any
    run.job.gpus = [Gpu("GPU-0", 0, "a card that it fills", GIB)]
    assert words in explain(found, run).advice


def test_a_job_that_is_sharded_is_not_told_to_use_fsdp():
    run = fed(AT_OOM, census("optimizer", sharded=True))
    assert "across more GPUs" in explain(run.requests.answers(Census)[0], run).advice


@pytest.mark.parametrize(
    ("samples_gib", "said"),
    [
        ([(6, 6), (24, 35), (24, 35), (19, 35), (60, 60)], "needed over 61.00 GiB; the earlier ones at most 17.00 GiB"),
        ([(24, 70), (30, 70), (19, 70)], None),  # the earlier steps all but filled the card too
        ([(24, 70), (24, 35), (24, 35), (19, 35)], None),  # one did, and then the job reset the peak
        ([(6, 20), (6, 20), (6, 20), (18, 22)], None),  # the optimizer has only just made its state
    ],
)
def test_an_oom_in_a_step_unlike_the_others_says_so(samples_gib, said):
    samples = [
        {"kind": "memory", "time": time, "device": 0, "bytes": [allocated * GIB, peak * GIB, peak * GIB]}
        for time, (allocated, peak) in enumerate(samples_gib)
    ]
    found = {"parameters": 6 * GIB, "optimizer": 12 * GIB, "activations": 60 * GIB}
    at_oom = census("activations", 78 * GIB, shape=(8, 4096, 2048), found=found, requested=GIB, time=9)
    run = fed(*samples, AT_OOM, at_oom)
    step = outsized_step(SimpleNamespace(place=Place(0, 1, None), backend="CUDA", requested=GIB, allocated=None), run)
    assert (step and step.fact) == (said and f"this step, with activations of [8, 4096, 2048], {said}")


def test_the_fullest_rank_is_shown_and_the_others_open():
    run = fed(census(pid=1, rank=0), census(size=2 * GIB, pid=2, rank=1), census(size=99, pid=3, device="cpu"))
    assert [each.rank for each in latest_censuses(run)] == [1, 0]
    other = holders_pane(run, ViewOptions()).rows[-1]
    assert text_of(other.open(run, ViewOptions())).startswith("rank 0 · cuda:0 1.00 GiB in tensors")
