"""What only a real GPU shows: kernels, CUPTI, CUDA graphs and the allocator."""

import pytest
from inside_kit import staged
from job_kit import until

from inductop.analysis.fixes.kernels import kernel_fixes
from inductop.analysis.kernels import all_matmul_work, uses

pytestmark = pytest.mark.gpu

SCENES = """
    import contextlib
    from torch import nn
    from torch.utils._python_dispatch import TorchDispatchMode

    def training():
        model = nn.Sequential(nn.Linear(4096, 4096), nn.Linear(4096, 4096)).cuda()
        optimizer = torch.optim.AdamW(model.parameters(), foreach=False)
        batch = torch.randn(1024, 4096, device="cuda")
        for number in range(10**9):
            loss = model(batch).square().mean()
            loss.backward()
            optimizer.step()
            loss.item()
            if number > 20 and not playing():
                return torch.autograd._profiler_enabled()

    def out_of_memory_in_a_mode():
        class Listing(TorchDispatchMode):
            def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
                seen.append(op.__name__)
                return op(*arguments, **keywords or {})
        seen, kept = [], torch.ones(1 << 20, device="cuda", requires_grad=True).sin()
        with Listing(), contextlib.suppress(torch.cuda.OutOfMemoryError):
            torch.empty(1 << 50, device="cuda")
        wait()
        return seen

    def capturing():
        x, results = torch.ones(256, 256, device="cuda"), set()
        while playing():
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                y = x * 3
            for _ in range(30):
                graph.replay()
                results.add(y.sum().item())
                time.sleep(0.01)
        return results
"""


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with staged(SCENES, tmp_path_factory.mktemp("gpu"), on_gpu=True, gaps="left attached") as stage:
        yield stage


def test_a_profile_ties_kernels_to_operators_and_gives_the_fixes_their_gains(stage):
    def unmeasured():
        stage.ask("stacks")
        return {fix.kind for fix in kernel_fixes(stage.run) if fix.share is None}

    with stage.scene("training"):
        until(lambda: unmeasured() == {"float32", "optimizer"})
        profiles = [stage.ask("kernels").answers[0] for _ in range(2)]  # the second attaches CUPTI again
    for profile in profiles:
        assert profile.steps >= 1
        assert sum(use.seconds for _, use in uses(profile) if use.op) > 0.98 * profile.kernel_s
        assert all_matmul_work(profile, stage.run).flops == profile.steps * 5 * 2 * 1024 * 4096 * 4096
    best = max(kernel_fixes(stage.run), key=lambda fix: fix.share)
    assert (best.kind, best.user_frame.function) == ("float32", "training")
    assert (stage.result, stage.run.job.probe_gaps) == ("False", [])


def test_a_real_oom_inside_a_dispatch_mode_is_looked_at_unseen(stage):
    with stage.scene("out_of_memory_in_a_mode"):
        stage.ask("stacks")
    (look,) = [each for each in stage.run.requests.by_id.values() if each.reason == "oom"]
    assert stage.refusals(look) == []
    assert "kept" in [holder.name for holder in look.answers[0].holders]
    assert stage.result == "['empty.memory_format']"


def test_captures_and_replays_survive_profiles(stage):
    with stage.scene("capturing"):
        refusals = {reason for _ in range(4) for reason in stage.refusals(stage.ask("kernels"))}
    assert refusals <= {"the job is capturing a CUDA graph"}
    assert stage.result == repr({3.0 * 256 * 256})
