"""The last profile of kernels, and why a process gave none."""

from ...analysis.findings import Finding
from ...analysis.fixes.kernels import profile_fixes
from ...analysis.kernel_kinds import main_kind
from ...analysis.kernels import all_matmul_work, findings, idle_share, latest_profiles, seconds_by_kind, share
from ...model.kernels import KernelUse, Profile
from ...model.run import Run
from ..sheet.cells import ViewOptions
from .events import Json


def kernels_data(run: Run, options: ViewOptions) -> Json:
    profiles = [_profile(each, run) for each in latest_profiles(run) if options.rank in (None, each.rank)]
    return {"kernels": {"profiles": profiles, "refusals": refusals(run, "kernels")}}


def refusals(run: Run, subject: str) -> list[Json]:
    """Of the last request."""
    replies = [reply for request in run.requests.about(subject)[-1:] for reply in request.replies.items()]
    return [
        {"pid": process.pid, "rank": run.requests.processes[process].rank, "reason": reply.refusal}
        for process, reply in replies
        if reply.refusal
    ]


def _profile(profile: Profile, run: Run) -> Json:
    total = profile.kernel_s
    work = all_matmul_work(profile, run)
    fixes = sorted(profile_fixes(profile, run), key=lambda fix: -(fix.share or 0))
    found = [*(Finding(fix.what, fix.fix) for fix in fixes), *findings(profile, run)]
    return {
        "pid": profile.process.pid,
        "rank": profile.rank,
        "time": profile.time,
        "device": profile.device,
        "seconds": profile.seconds,
        "steps": profile.steps or None,
        "matmul_teraflops": work.teraflops if work else None,
        "matmul_share_of_peak": work.share_of_peak if work else None,
        "idle_share": idle_share(profile),
        "kinds": {kind: share(seconds, total) for kind, seconds in seconds_by_kind(profile).items()},
        "findings": [finding._asdict() for finding in found],
        "kernels": [
            {
                "name": kernel.name,
                "kind": main_kind(kernel),
                "share": share(kernel.seconds, total),
                "calls": kernel.calls,
                "seconds": kernel.seconds,
                "ms_a_step": 1000 * kernel.seconds / profile.steps if profile.steps else None,
                "ops": [_use(use) for use in kernel.uses],
                "source": {"path": kernel.source.path, "line": kernel.source.line} if kernel.source else None,
            }
            for kernel in profile.kernels
        ],
    }


def _use(use: KernelUse) -> Json:
    return {
        "op": use.op,
        "shapes": [list(shape) for shape, _ in use.tensors],
        "dtypes": [dtype for _, dtype in use.tensors],
        "within": use.within,
        "calls": use.calls,
        "seconds": use.seconds,
        "lines": [{"path": stack[-1].path, "line": stack[-1].line} for stack in use.stacks],
    }
