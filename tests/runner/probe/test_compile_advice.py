"""Each fix for a recompile or a graph break, applied to a real job. One process runs every case, before and after."""

import textwrap
from pathlib import Path

import pytest
from job_kit import isolate, launch, reopen, script

from inductop.analysis import graph_breaks, guards
from inductop.analysis.compile_todo import compile_todo

# By name: words of the advice; the recompiles that may remain; and the job, in which FIXED applies the advice.
CASES = {
    "parameter": ("force_nn_module_property_static_shapes", 1, """
        if FIXED:
            config.force_parameter_static_shapes = config.force_nn_module_property_static_shapes = False
        f = compile(lambda layer, x: layer(x))
        for width in range(4, 8):
            f(torch.nn.Linear(3, width, bias=False), torch.ones(2, 3))"""),
    "size_one": ("sizes 0 and 1", 0, """
        f = compile(lambda x: x + 1)
        for rows in (1, 5):
            f(torch.ones(8 if FIXED else rows))"""),
    "size": ("maybe_mark_dynamic(tensor, 1)", 0, """
        f = compile(lambda x: x + 1)
        for rows in range(4, 8):
            x = torch.ones(2, rows)
            if FIXED:
                torch._dynamo.maybe_mark_dynamic(x, 1)
            f(x)"""),
    "size_static": ("remove dynamic=False", 1, """
        f = compile(lambda x: x + 1, dynamic=None if FIXED else False)
        for rows in range(4, 8):
            f(torch.ones(rows))"""),
    "size_specialised": ("pad it to one size, since", 0, """
        f = compile(lambda x: sum(x[row] for row in range(len(x))))
        for rows in range(2, 5):
            f(torch.ones(4 if FIXED else rows))"""),
    "size_range": ("mark_dynamic cannot widen", 0, """
        f = compile(lambda x: x + 1 if len(x) < 320 else x - 1, dynamic=True)
        for rows in (200, 400):
            f(torch.ones(512 if FIXED else rows))"""),
    "size_one_after_dynamic": ("sizes 0 and 1", 0, """
        f = compile(lambda x: x + 1, dynamic=True)
        for rows in (5, 1):
            f(torch.ones(8 if FIXED else rows))"""),
    "strides": (".contiguous()", 0, """
        f = compile(lambda x: x + 1)
        for x in (torch.ones(3, 3), torch.ones(3, 3).t()):
            f(x.contiguous() if FIXED else x)"""),
    "dimensions": ("reshape", 0, """
        f = compile(lambda x: x + 1)
        for x in (torch.ones(2, 3), torch.ones(6)):
            f(x.reshape(2, 3) if FIXED else x)"""),
    "dtype": ("cast", 0, """
        f = compile(lambda x: x + 1)
        for x in (torch.ones(2), torch.ones(2).double()):
            f(x.float() if FIXED else x)"""),
    "requires_grad": ("the same on every call", 0, """
        f = compile(lambda x: x + 1)
        for needs in (True, False):
            f(torch.ones(2, requires_grad=FIXED or needs))"""),
    "inference_mode": ("one device and mode", 0, """
        f = compile(lambda x: x + 1)
        for infers in (True, False):
            with torch.inference_mode(FIXED or infers):
                x = torch.ones(2)
            f(x)"""),
    "setting": ("before the first call", 0, """
        f = compile(lambda x: x + 1)
        for precision in ("high", "highest"):
            torch.set_float32_matmul_precision("highest" if FIXED else precision)
            f(torch.ones(2))"""),
    "carried": ("remove the graph break", 0, """
        names = iter("abc")
        name = torch.compiler.disable(lambda: next(names))
        f = compile((lambda x: x + 1) if FIXED else lambda x: x + 1 + (name() == "z"))
        for _ in range(3):
            f(torch.ones(2))"""),
    "list": ("pad the list", 0, """
        f = compile(lambda xs: torch.stack(xs))
        for length in (2, 3):
            f([torch.ones(2) for _ in range(4 if FIXED else length)])"""),
    "attribute_in_buffer": ("keep it in a buffer", 0, """
        class Net(torch.nn.Module):
            def forward(self, x):
                self.calls += 1
                return x * self.calls
        net = Net()
        net.register_buffer("calls", torch.tensor(0)) if FIXED else setattr(net, "calls", 0)
        f = compile(net)
        for _ in range(4):
            f(torch.ones(2))"""),
    "attribute_unspecialised": ("allow_unspec_int_on_nn_module", 1, """
        class Net(torch.nn.Module):
            def forward(self, x):
                return x * self.calls
        if FIXED:
            config.allow_unspec_int_on_nn_module = True
        net = Net()
        f = compile(net)
        for net.calls in range(2, 6):
            f(torch.ones(2))"""),
    "length": ("dynamic=True", 0, """
        f = compile(lambda x, length: x[:length].sum(), dynamic=FIXED or None)
        for length in range(4, 8):
            f(torch.ones(16), length)"""),
    "length_static": ("remove dynamic=False", 1, """
        f = compile(lambda x, packed: x[: packed["longest"]].sum(), dynamic=None if FIXED else False)
        for length in range(4, 8):
            f(torch.ones(16), {"longest": length})"""),
    "count_specialised": ("round a length or a count", 0, """
        f = compile(lambda x, count: sum(x for _ in range(count)))
        for count in range(2, 5):
            f(torch.ones(2), 4 if FIXED else count)"""),
    "global_number": ("only arithmetic as a tensor", 0, """
        f = compile(lambda x: x * int(step) if type(step) is int else x * step)
        for value in range(2, 5):
            step = torch.tensor(value) if FIXED else value
            f(torch.ones(2))"""),
    "float": ("as a tensor", 0, """
        f = compile(lambda x, rate: x * rate)
        for rate in (0.5, 0.25, 1e-05):
            f(torch.ones(2), torch.tensor(rate) if FIXED else rate)"""),
    "number_range": ("branch on it outside", 0, """
        f = compile(lambda x, step: x + 1 if step > 5 else x, dynamic=True)
        g = compile(lambda x: x + 1)
        for step in (9, 3):
            (g(torch.ones(2)) if step > 5 else None) if FIXED else f(torch.ones(2), step)"""),
    "string": ("branch on it outside", 0, """
        f = compile(lambda x, how: x.sin() if how == "sin" else x.cos())
        sin, cos = compile(lambda x: x.sin()), compile(lambda x: x.cos())
        for how in ("sin", "cos"):
            (sin if how == "sin" else cos)(torch.ones(2)) if FIXED else f(torch.ones(2), how)"""),
    "flag": ("branch on it outside", 0, """
        f = compile(lambda x, negate: -x if negate else x + 1)
        minus, plus = compile(lambda x: -x), compile(lambda x: x + 1)
        for negate in (True, False):
            (minus if negate else plus)(torch.ones(2)) if FIXED else f(torch.ones(2), negate)"""),
    "type": ("the same type", 0, """
        f = compile(lambda xs: xs[0] + 1)
        for kind in (list, tuple):
            f((list if FIXED else kind)([torch.ones(2)]))"""),
    "object": ("create it once", 0, """
        import enum
        f = compile(lambda x, mode: x + mode.value)
        made = [enum.Enum("Mode", "ON").ON for _ in range(2)]
        for mode in made:
            f(torch.ones(2), made[0] if FIXED else mode)"""),
    "break_branch": ("torch.where", 0, """
        compile(lambda x: torch.where(x.sum() > 0, x, -x) if FIXED else x if x.sum() > 0 else -x)(torch.ones(2))"""),
    "break_item": ("capture_scalar_outputs", 0, """
        config.capture_scalar_outputs = FIXED
        compile(lambda x: x * x.sum().item())(torch.ones(2))"""),
    "break_print": ("reorderable_logging_functions", 0, """
        config.reorderable_logging_functions = {print} if FIXED else set()
        def f(x):
            print(x + 1)
            return x * 2
        compile(f)(torch.ones(2))"""),
    "break_shape": ("capture_dynamic_output_shape_ops", 0, """
        config.capture_dynamic_output_shape_ops = FIXED
        compile(lambda x: (x + 1).nonzero())(torch.ones(2))"""),
}  # fmt: skip

PLAYER = """
    import functools, glob, sys, types, torch
    from torch._dynamo import config
    for path in sorted(glob.glob("*-before.py") + glob.glob("*-after.py")):
        if "unspec_int" in open(path).read() and torch.__version__ < (2, 6):
            continue
        torch._dynamo.reset()
        settings = config.get_config_copy()
        case = sys.modules["case"] = types.ModuleType("case")
        case.torch, case.config, case.FIXED = torch, config, path.endswith("after.py")
        case.compile = functools.partial(torch.compile, backend="eager")
        exec(compile(open(path).read(), path, "exec"), vars(case))
        config.load_config(settings)
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        isolate(patch, tmp_path_factory.mktemp("job"))
        for name, (_, _, source) in CASES.items():
            for when in ("before", "after"):
                Path(f"{name}-{when}.py").write_text(textwrap.dedent(source))
        ended = launch(script(PLAYER))
        assert ended.returncode == 0, ended.stderr
        return reopen()


def items_of(run, file):
    kind = "graph break" if file.startswith("break") else "recompile"
    return [item for item in compile_todo(run.health) if item.notes[0].path == file and item.kind == kind]


@pytest.mark.parametrize("name", CASES)
def test_the_advice_removes_its_cause(run, name):
    if name == "attribute_unspecialised" and run.job.versions["torch"].startswith("2.5"):
        pytest.skip("the advice says that torch 2.5 lacks the setting")
    words, remaining, _ = CASES[name]
    before, after = items_of(run, f"{name}-before.py"), items_of(run, f"{name}-after.py")
    assert any(words in (item.cause.fix or "") for item in before), [item.notes[0].reason for item in before]
    assert sum(item.count for item in after) <= remaining < sum(item.count for item in before)
    assert any(each.path == f"{name}-after.py" for each in run.health.compilations)


def test_every_fix_has_a_case():
    rows = [fix for guard in guards._GUARDS for fix in (guard.fix, guard.if_specialised) if fix]
    rows += [fix for _, _, fix in graph_breaks._BREAKS]
    assert [fix for fix in rows if not any(words in fix.format(dim=1) for words, _, _ in CASES.values())] == []
