"""torch.compile was given too much, or what it was given never ran."""

from collections.abc import Iterator

from ...model.compiles import EagerRun, RepeatedBlocks
from ...model.run import Run
from ..start import always_hit
from ..units import duration
from .fix import Fix

_MANY_COPIES = 8
_MANY_NODES = 100
_WORTH_SAVING_SHARE = 0.03  # of the whole run so far
_LONGEST_REFERENCE_S = 30.0  # a live job may run a model eagerly first, to compare with


def compile_scope_fixes(run: Run) -> Iterator[Fix]:
    job = run.job
    if job is None:
        return
    for eager in run.health.eager_runs.values():
        if job.ending or eager.seconds >= _LONGEST_REFERENCE_S:
            yield _never_compiled(eager)
    latest = job.ending or job.pulse
    least_s = _WORTH_SAVING_SHARE * (latest.time - job.started) if latest else 0
    by_loop: dict[object, Fix] = {}  # ranks and recompiles repeat a graph
    for blocks in run.health.repeated_blocks:
        if blocks.compilations and blocks.copies >= _MANY_COPIES and blocks.nodes >= blocks.repeats >= _MANY_NODES:
            fix = _compile_one_block(blocks, is_warm=always_hit(run))
            if (fix.seconds or 0) >= least_s:
                by_loop.setdefault((fix.user_frame, blocks.block), fix)
    yield from by_loop.values()


def _never_compiled(eager: EagerRun) -> Fix:
    why, fix = _why_eager(eager)
    frame = eager.called_at if eager.called_at and eager.method and not eager.switch else eager.compiled_at
    what = f"{eager.name} was never compiled and ran eagerly: {why}"
    return Fix("never-compiled", what, fix, (frame,), place=eager.place)


def _why_eager(eager: EagerRun) -> tuple[str, str]:
    """The reason, and the fix."""
    caller = f"{eager.called_at.path.rpartition('/')[2]}:{eager.called_at.line}" if eager.called_at else "the job"
    if eager.switch:
        return f"{eager.switch}=1 is set", f"unset {eager.switch}"
    if eager.is_generator:
        return "Dynamo does not compile a generator", "compile the work of one step, and yield outside it"
    if eager.method:
        method = "forward" if eager.calls_forward else eager.method
        return f"{eager.method}() bypasses the wrapper", _compile_attribute(method)
    if eager.submodule:
        return f"{caller} calls only its submodule `{eager.submodule}`", _compile_attribute(eager.submodule)
    if eager.wrapped and eager.in_place:
        return "Dynamo skips torch's own modules under .compile()", "use model = torch.compile(model)"
    if eager.wrapped:
        return (
            "Dynamo skipped it",
            "remove what turns Dynamo off here: set_stance, config.disable or a dispatch mode",
        )
    if eager.in_place:
        return f"{caller} bypasses .compile()", "call the compiled module itself, as model(x), and not its forward()"
    return f"{caller} calls the original", "call what torch.compile returns: it does not change its argument"


def _compile_attribute(name: str) -> str:
    return f"compile model.{name} instead: model.{name} = torch.compile(model.{name})"


def _compile_one_block(blocks: RepeatedBlocks, *, is_warm: bool) -> Fix:
    """Tracing grows with the graph. The rest of a compile also has fixed costs, so its saving is a ceiling."""
    forward, share = blocks.compilations[0], blocks.repeats / blocks.nodes
    tracing_s = (forward.total_s or 0) - (forward.backend_s or 0)
    copies = f"{blocks.copies:,} like {blocks.block} blocks" if blocks.block else f"one block {blocks.copies:,} times"
    what = f"Dynamo traces {copies}, an unrolled loop, for {duration(tracing_s)}, which no cache keeps"
    saved_s = share * tracing_s
    fix = f"compile one block, and not the loop around it: that saves about {duration(saved_s)} on every start"
    if not is_warm:
        saved_s = share * sum(each.total_s or 0 for each in blocks.compilations)
        fix += f", and up to {duration(saved_s)} on a cold one"
    return Fix("repeated-blocks", what, fix, blocks.frames, seconds=saved_s, place=blocks.place)
