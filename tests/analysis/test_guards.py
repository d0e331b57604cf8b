import pytest
from tuning_kit import shown

from inductop.analysis.compile_todo import todo_list
from inductop.analysis.fixes.fix import Fix
from inductop.analysis.fixes.recompiles import recompile_fixes
from inductop.analysis.graph_breaks import explain_break
from inductop.analysis.guards import explain_guard
from inductop.model.compiles import Note
from inductop.model.place import Place, Source
from inductop.model.run import Run
from inductop.views.fixes import fixes_pane, in_one_line
from inductop.views.health import health_pane
from inductop.views.sheet.cells import ViewOptions


@pytest.mark.parametrize(
    ("guard", "what", "fix"),
    [
        ("tensor 'L['x']' size mismatch at index 1. expected 8, actual 9", "dimension 1 of `x` changes", "pad it to one size"),
        ("tensor 'p[0]' size mismatch at index 0. expected 1, actual 2. Guard failed on a parameter, consider", "the parameter `p[0]` changes size", "force_parameter"),
        ("tensor 'L['self']._modules['fc']._parameters['weight']' size mismatch at index 0.", "the parameter `self.fc.weight` changes size", "force_parameter"),
        ("step == 0 # return loss * min(1.0, step) # job.py:13 in f", "the number `step` changes", "as a tensor"),
        ("L['lr'] == 0.001", "the number `lr` changes", "as a tensor"),
        ("self.scale == 0.5", "the number `self.scale` changes", "as a tensor"),
        ("L['self'].calls == 3", "the module attribute `self.calls` changes", "allow_unspec_int"),
        ("tag == '7'", "the string `tag` changes", "outside"),
        ("len(L['batch']) == 4", "the length of `batch` changes", "pad"),
        ("320 <= L['x'].size()[1] <= 511", "dimension 1 of `x` leaves the range that was compiled", "pad it to one size"),
        ("2 <= q.size()[1]  # job.py:3 in f", "dimension 1 of `q` is sometimes 0 or 1", "pad"),
        ("(x.size()[1] % 8) == 0", "dimension 1 of `x` leaves the range that was compiled", "pad"),
        ("___check_obj_id(g, 1400), type=<class 'function'>", "`g` is another object each time", "once"),
    ],
)  # fmt: skip
def test_a_guard_is_told_in_plain_words_with_its_fix(guard, what, fix):
    cause = explain_guard(guard)
    assert cause.what == what
    assert fix in cause.fix


@pytest.mark.parametrize("guard", ["GLOBAL_STATE changed: grad_mode", "fn._modules['1'].training == True"])
def test_what_evaluation_costs_once_gets_no_advice(guard):
    assert explain_guard(guard).fix is None


def test_a_fix_and_the_pane_give_the_same_totals():
    run = Run(sources=[Source("run.log")])
    for line, seconds in ((1, 93.0), (2, 62.0)):
        run.health.notes.append(Note(Place(0, 1), "recompile", "n == 1", path="job.py", line=line, seconds=seconds))
    assert next(recompile_fixes(run)).what == "the number `n` changes: 1 of 2 recompiles, 93 s of 2m35s"
    assert health_pane(run, ViewOptions()).summary[0].text == "2 recompiles in 2m35s"


def test_seconds_are_said_once_in_the_pane_and_in_one_line_and_a_risk_is_named():
    run = Run(sources=[Source("run.log")])
    run.health.notes.append(Note(Place(0, 1), "recompile", "n == 1", path="job.py", line=1, seconds=93.0))
    assert " ".join(shown(fixes_pane, run)).count("93 s") == 1
    assert in_one_line(next(recompile_fixes(run))) == "job.py:1, the number `n` changes: 1 recompile in 93 s"
    assert in_one_line(Fix("leak", "it grows", "free it", wrong_result=True)) == "risk: it grows"


@pytest.mark.parametrize(
    ("reasons", "advised"),
    [
        (["tensor 'x' size mismatch at index 0. expected 8, actual 5", "GLOBAL_STATE changed: grad_mode"] * 2, 0),
        (["tensor 'x' size mismatch at index 0. expected 8, actual 5", *(f"x.size()[0] <= {n}" for n in (9, 99, 999))], 1),
        ([*(f"tensor 'x' size mismatch at index {dim}. expected 8, actual 5" for dim in range(3)), *["2 <= x.size()[1]"] * 3], 0),
        (["tensor 'x' size mismatch at index 0. expected 8, actual 5"] * 3, 1),
        (["___novel_check(x)"] * 3, 1),
    ],
    ids=["last batch and evaluation", "ranges", "each size becomes dynamic, or is 1", "a size stays fixed", "unknown"],
)  # fmt: skip
def test_quick_recompiles_are_advised_on_only_when_a_function_has_several(reasons, advised):
    run = Run()
    run.health.notes = [Note(Place(0, 1), "recompile", each, compile_id="0/1", seconds=1.0) for each in reasons]
    run.health.notes.append(
        Note(Place(0, 1), "graph break", "Skip calling a disabled function", details=("Hint: remove it",))
    )
    assert len(list(recompile_fixes(run))) == advised


def test_an_unknown_guard_gets_no_advice_whatever_its_source_line_says():
    assert explain_guard("___novel_check(x) # if self.training: # job.py:3") is None


def test_an_unknown_break_keeps_torchs_own_hint():
    assert explain_break("Odd call", ("Explanation: why", "Hint: do this"))[:3] == ("Odd call", "do this", False)


def test_the_costliest_comes_first_and_ranks_do_not_add_up():
    def note(line, seconds, rank):
        return Note(Place(0, 1, rank), "recompile", f"n == {rank}", path="job.py", line=line, seconds=seconds)

    items = todo_list([*(note(1, 2.0, rank) for rank in range(8)), note(2, 3.0, 0), note(2, 4.0, 0)])
    assert [(item.notes[0].line, item.count, item.seconds) for item in items] == [(2, 2, 7.0), (1, 1, 2.0)]
