import pytest
from log_kit import prefixed, read, sample, traceback

from inductop.analysis.verdict import judge

VERBOSE = "V0304 10:11:12.345000 42 torch/_dynamo/symbolic_convert.py:9] [0/0] [__graph_breaks] "
OLD = "[2023-03-04 10:11:12,345] [0/0] torch._dynamo.symbolic_convert.__graph_breaks: [DEBUG] "
STACK = '  File "/job/model.py", line 44, in forward\n    print(x)\n'


def notes(log):
    return [(note.kind, note.function, note.line, note.reason) for note in read(log).health.notes]


def test_a_real_log_has_breaks_recompiles_the_limit_and_a_cudagraph_skip():
    found = notes(sample("graphs"))
    last_guard = "tensor 'x' size mismatch at index 0. expected 9, actual 10"
    assert found[:2] == [
        ("graph break", "noisy", 5, "Failed to trace builtin operator"),
        ("graph break", "noisy", 6, "Data-dependent branching"),
    ]
    assert [kind for kind, *_ in found[2:10]] == ["recompile"] * 8
    assert found[10:] == [
        ("recompile limit", "scale", 8, last_guard),
        ("cudagraph skip", "mutate", 15, "mutated inputs (1 instances)"),
    ]


@pytest.mark.parametrize(
    "log",
    [
        prefixed(OLD, "Graph break: call_function print from user code at:\n" + STACK),
        prefixed(VERBOSE, "Graph break: from user code at:\n" + STACK + traceback("torch._dynamo.exc.Unsupported: call_function print", "step", "/lib/torch/a.py")),
        prefixed(VERBOSE, "Graph break in user code at /job/model.py:44\nReason: Unsupported: call_function print\nUser code traceback:\n" + STACK),
    ],
    ids=["2.1", "2.4", "2.6"],
)  # fmt: skip
def test_a_graph_break_of_any_version_has_its_reason_and_line_and_fails_nothing(log):
    assert notes(log) == [("graph break", "forward", 44, "call_function print")]
    assert judge(read(log)).status == "no-failure-seen"


def test_a_bare_cudagraph_skip_ends_with_its_stack():
    log = (
        "skipping cudagraphs due to skipping cudagraphs due to cpu device. Found from : \n"
        + STACK
        + traceback("ValueError: bad")
    )
    assert notes(log) == [("cudagraph skip", "forward", 44, "cpu device")]
    assert judge(read(log)).status == "failed"


def test_compile_ids_and_test_counters_tell_of_recompiles_and_caches():
    log = VERBOSE.replace("[0/0]", "[2/3]") + "x\ninductor [('fxgraph_cache_miss', 2), ('fxgraph_cache_hit', 1)]\n"
    health = read(log * 2).health
    assert (health.compiles_by_frame[2][0], health.caches["FX graph"].outcomes) == (4, {"miss": 4, "hit": 2})


def test_the_warning_about_item_is_one_break_with_its_reason_and_line():
    warning = "Graph break from `Tensor.item()`, consider setting:\n    torch._dynamo.config.capture_scalar_outputs = True\nor:\n\n"
    log = "train:  0%|  | 0/9 [00:00<?, ?it/s]" + prefixed(
        VERBOSE, f"{warning}Graph break: from user code at:\n{STACK}"
    )
    assert notes(log) == [("graph break", "forward", 44, "Tensor.item()")]


def test_a_cudagraph_skip_may_be_in_the_singular():
    assert notes("skipping cudagraph due to ops not supported\n") == [
        ("cudagraph skip", None, None, "ops not supported")
    ]


def test_a_message_may_be_split_from_its_prefix():
    bodies = ("   \nfunction: 'forward' (/job/net.py:72)", "   \nlast reason: 3/63: n == 1")
    log = f"{VERBOSE}torch._dynamo hit config.recompile_limit (64)\n\n" + "".join(
        f"{VERBOSE}{body}\n\n" for body in bodies
    )
    assert notes(log) == [("recompile limit", "forward", 72, "n == 1")]


def test_a_cudagraph_skip_may_hold_a_list_or_the_start_of_its_stack():
    log = (
        "skipping cudagraphs due to ['mutated inputs', 'non-Tensor inputs']\n"
        'skipping cudagraphs due to an incompatible op Found from   File "/job/net.py", line 4, in mask\n    x[m] = 0\n'
    )
    assert notes(log) == [
        ("cudagraph skip", None, None, "mutated inputs, non-Tensor inputs"),
        ("cudagraph skip", "mask", 4, "an incompatible op"),
    ]


def test_the_guard_that_most_cached_versions_fail_is_the_reason():
    log = (
        "Recompiling function forward in /job/model.py:42\n"
        "    triggered by the following guard failure(s):\n"
        "    - 0/1: tensor 'x' requires_grad mismatch. expected requires_grad=1\n"
        "    - 0/2: self.stage == 'two'\n"
        "    - 0/0: self.stage == 'one'\n"
    )
    assert notes(log) == [("recompile", "forward", 42, "self.stage == 'two'")]
