"""Why real torch recompiles and breaks graphs, with no logging turned on."""

import re
from importlib.metadata import version

import pytest
from job_kit import isolate, last, launch, reopen, script
from tuning_kit import shown

from inductop.analysis.compile_todo import compile_todo, distinct_notes
from inductop.views.fixes import in_one_line, ranked_fixes
from inductop.views.health import health_pane
from inductop.views.sheet.cells import ViewOptions

IS_TORCH_2_5 = version("torch").startswith("2.5.")
needs_the_limit = pytest.mark.skipif(IS_TORCH_2_5, reason="the job does not reach the recompile limit there")

JOB = """\
import torch, torch._dynamo
torch._dynamo.config.log_compilation_metrics = False  # as PyTorch's own test classes do
torch._dynamo.config.cache_size_limit = 3  # recompile_limit, by the name that every release has
class Net(torch.nn.Module):
    def __init__(self): super().__init__(); self.calls = 0
    def forward(self, x):
        self.calls += 1
        print(x.sum().item())
        return x * 2
net = torch.compile(Net(), backend="eager")
for _ in range(5):
    net(torch.ones(2))
stock = torch.compile(torch.nn.Linear(4, 4), backend="aot_eager")
for rows in (2, 3):
    stock(torch.ones(rows, 4)).sum().backward()
@torch.compile(backend="eager")
def looped(x):
    for _ in range(2):
        if x.sum() > 0:
            x = x + 1
    return x
looped(torch.ones(2))
torch._logging.set_logs(recompiles=True)
named = torch.compile(lambda x, tag: x + (tag == "z"), backend="eager")
named(torch.ones(2), "a"), named(torch.ones(2), "b")
torch._logging.set_logs()
@torch.compile(backend="eager")
def private(x, word, words):
    if word == "hunter2" or words == ("hunter2", 1):  # hunter2
        return x
    torch._dynamo.graph_break(), open(__file__).name.count("hunter2")
    __import__("logging").getLogger().debug("hunter2")
    return x + 1
for word, words in (("hunter2 # a", ("hunter2", 2)), ("hunter2 b", ("hunter2", 2)), ("hunter2 b", ("hunter2", 3))):
    private(torch.ones(2), word, words)
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        isolate(patch, tmp_path_factory.mktemp("job"))
        assert launch(script(JOB)).returncode == 0
        records = (line for path in last().records_folder.glob("probe-*") for line in path.read_text().splitlines())
        return reopen(), [line for line in records if re.match(r'{"kind":"(recompile|graph break|compiled)"', line)]


@pytest.fixture
def run(saved):
    return saved[0]


@pytest.fixture
def todo(run):
    return {(item.kind, item.notes[0].line, item.cause.what): item for item in compile_todo(run.health)}


@needs_the_limit
def test_a_recompile_names_its_guard_its_line_its_cost_and_the_fix(todo):
    item = todo["recompile", 7, "the module attribute `self.calls` changes"]
    assert item.count == 2
    assert item.seconds > 0
    assert "allow_unspec_int_on_nn_module" in item.cause.fix


@needs_the_limit
def test_the_limit_leads_the_list_and_the_fixes(run, todo):
    assert next(iter(todo)) == ("recompile limit", 7, "the module attribute `self.calls` changes")
    assert next(iter(todo.values())).count == 1  # though both the probe and the log tell of it
    limit, *others = ranked_fixes(run, ViewOptions())
    assert in_one_line(limit).startswith("job.py:7, recompile limit reached after 2 recompiles in ")
    assert "allow_unspec_int_on_nn_module" in limit.fix
    assert {fix.kind for fix in others} == {"graph-break"}  # a single quick recompile is healthy
    assert not any("allow_unspec" in line for line in shown(health_pane, run))


def test_a_stock_module_is_located_at_the_users_call_and_never_in_torch(run, todo):
    assert ("recompile", 15, "dimension 0 of `args[0]` changes") in todo
    located = [*distinct_notes(run.health), *(each for each in run.health.compilations if each.path)]
    assert {each.path.rpartition("/")[2] for each in located} == {"job.py"}


@pytest.mark.skipif(IS_TORCH_2_5, reason="the break of a skipped frame is not recorded there")
def test_graph_breaks_have_their_reasons_also_where_a_whole_frame_is_skipped(todo):
    breaks = {key[1:] for key in todo if key[0] == "graph break" and key[1] < 26}
    assert breaks == {(8, "Tensor.item()"), (8, "print()"), (19, "a branch on a tensor's value")}


def test_a_recompile_that_is_also_logged_counts_once(todo):
    assert todo["recompile", 24, "the string `tag` changes"].count == 1


def test_guards_and_breaks_are_saved_without_source_or_strings(saved, todo):
    assert "the string `word` changes" in {what for _, _, what in todo}
    assert [record for record in saved[1] if "hunter2" in record] == []


@pytest.mark.skipif(IS_TORCH_2_5, reason="only Inductor's backward compiles are seen there")
def test_a_backward_compile_is_named_as_it_begins(run):
    assert "the backward of a module (job.py:15)" in [mark.label for mark in run.job.marks]
