"""What it takes to show that a job got past an error."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest
from log_kit import oom, prefixed, read, read_files, status_and_cause, step_lines, table, torchrun_failed, traceback

from inductop.analysis.verdict import judge
from inductop.model.job import Ending, Job
from inductop.model.place import Place, Source
from inductop.model.run import RankOutput
from inductop.parsers.errors.fate import conclude_fates

UNCAUGHT = traceback("ValueError: bad")
WORKER = "Process Process-2:\n" + traceback(
    "ValueError: bad", "_bootstrap", "/usr/lib/python3.11/multiprocessing/process.py"
)
TORCHRUN = torchrun_failed(1, 1)
GAVE_UP = traceback("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ", path="/venv/bin/torchrun")
REQUEUED = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2027-01-01T00:00:00 DUE TO JOB REQUEUE ***\n"
PASSING = "=== test session starts ===\n%s=== 1 passed in 0.10s ===\n"


def bar(first, stop):
    return "".join(f"\r 10%|#  | {step}/900 [00:01<00:09, 9.00it/s]" for step in range(first, stop)) + "\n"


def candidates(first, stop, result="correct, runtime 2.5"):
    return "".join(f"kernel {number}: {result}\n" for number in range(first, stop))


def harness(first, stop, result="correct=True runtime=2.5"):
    return "".join(f"{n}0%|# | {n}/8 [00:01<00:09, 9.00it/s]\nkernel {n}: {result}\n" for n in range(first, stop))


def fenced(text):
    return f"```\n{text}```\n"


HANDLED = step_lines(0, 5) + traceback("ValueError: bad", "evaluate")
DURING = "\nDuring handling of the above exception, another exception occurred:\n\n"
FAULT = traceback("RuntimeError: CUDA error: an illegal memory access was encountered", "check") + "\n"
FAULTED, UNSURE = ("failed", "RuntimeError"), ("incomplete", None)
WRONG = "correct=False runtime=-1.0"
OUTPUT = "Loading model\nModel loaded\nServing\n"
NO_LIBRARY = "Could not load: libx.so is missing\n" + traceback(
    "OSError: libx.so is missing", path="/v/site-packages/q/native.py"
)
NO_APEX = traceback("ModuleNotFoundError: No module named 'apex'")
IMPORT_FAILED = "failed", "ModuleNotFoundError"
CRASHED, WENT_ON = ("failed", "ValueError"), ("no-failure-seen", None)
CASES = {
    "buffered steps": (step_lines(0, 50) + UNCAUGHT + step_lines(50, 300), CRASHED),
    "buffered steps under a long prefix": (prefixed("2027-01-01T04:44:45.2230000Z ", step_lines(0, 50) + UNCAUGHT + step_lines(50, 300)), CRASHED),
    "each rank's buffered steps": (step_lines(0, 50) + UNCAUGHT + step_lines(50, 250) * 4, CRASHED),
    "the same counter goes on": (step_lines(0, 50) + UNCAUGHT + step_lines(50, 500), WENT_ON),
    "it goes on, and its start is not in the log": (UNCAUGHT + step_lines(7000, 7500), WENT_ON),
    "the next command": (step_lines(0, 50) + UNCAUGHT + step_lines(0, 2000), CRASHED),
    "the next command, after buffered steps": (UNCAUGHT + step_lines(0, 50) + step_lines(0, 2000), CRASHED),
    "the next command logs every 100": (UNCAUGHT + step_lines(100, 90_000, 100), CRASHED),
    "the same bar goes on": (bar(0, 50) + UNCAUGHT + bar(49, 400), ("incomplete", None)),
    "the next command's bar": (bar(0, 50) + UNCAUGHT + bar(0, 400), CRASHED),
    "the next command's table": (UNCAUGHT + table(("mm", 0.01)), CRASHED),
    "the next command's tests": (UNCAUGHT + PASSING % "", CRASHED),
    "an exit hook's farewell": (UNCAUGHT + "Saved checkpoint at step 100\nTraining complete.\n", CRASHED),
    "a server's requests": (UNCAUGHT + 'INFO: 10.0.0.1:5 - "POST /generate HTTP/1.1" 200 OK\n' * 1200, CRASHED),
    "a worker": (step_lines(0, 5) + WORKER + step_lines(5, 20), CRASHED),
    "a logger announced it": ("ERROR:root:no plugin\n" + UNCAUGHT + step_lines(0, 2), WENT_ON),
    "a print announced it": ("Failed to load the kernel, falling back\n" + UNCAUGHT + step_lines(0, 2), WENT_ON),
    "an unrelated warning above it": ("WARNING:root:using the default seed\n" + UNCAUGHT + step_lines(0, 2), CRASHED),
    "a library's own import": (traceback("ValueError: bad", path="/venv/site-packages/apex/ops.py").replace("step(batch)", "import amp_C") + step_lines(0, 2), WENT_ON),
    "a handler that exits": ("Error executing job with overrides: []\n" + traceback("ValueError: bad", "main") + step_lines(0, 9), CRASHED),
    "a handler that says so only afterwards": (traceback("ValueError: bad", "main") + "\nSet the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.\n" + step_lines(0, 9), CRASHED),
    "a thread": ("Exception in thread Thread-1:\n" + traceback("ValueError: bad", "_bootstrap_inner") + step_lines(0, 2), WENT_ON),
    "a passing test's child": (PASSING % UNCAUGHT, ("passed", None)),
    "an autotuner's child": (WORKER + "Failed to benchmark choice 'triton_mm_1'. It will be ignored.\n", WENT_ON),
    "Ray retries the task": ("(f pid=7) Fatal Python error: Aborted\n(raylet) Task f failed. There are 1 retries remaining, so the task will be retried.\n", WENT_ON),
    "torchrun starts new workers": (UNCAUGHT + TORCHRUN + step_lines(0, 2), WENT_ON),
    "torchrun gives up": (UNCAUGHT + TORCHRUN + GAVE_UP + step_lines(0, 900), CRASHED),
    "another node steps before it gives up": (UNCAUGHT + TORCHRUN + step_lines(5, 8) + GAVE_UP, CRASHED),
    "the new workers fail for another reason": (traceback("OSError: x") + TORCHRUN + step_lines(0, 3) + UNCAUGHT + TORCHRUN + GAVE_UP, CRASHED),
    "a requeued job runs again": (step_lines(0, 50) + REQUEUED + step_lines(40, 600), WENT_ON),
    "a requeued job's last steps": (step_lines(0, 50) + REQUEUED + step_lines(50, 55), ("failed", "cancelled")),
    "a model's sample quotes it": (step_lines(0, 5) + fenced("x = 1\n") + fenced(UNCAUGHT) + step_lines(5, 8), WENT_ON),
    "the job ends at such a sample": (step_lines(0, 5) + fenced(UNCAUGHT), CRASHED),
    "a bug report fences it": (fenced(step_lines(0, 5)) + fenced(UNCAUGHT) + "step 1: install\nstep 2: run\n", CRASHED),
    "a buffered sample follows it": (step_lines(0, 5) + UNCAUGHT + fenced("x = 1\n") + step_lines(5, 8), CRASHED),
    "pip quotes it, and tests pass": (prefixed("      ", UNCAUGHT + "[end of output]\n") + PASSING % "", ("passed", None)),
    "pip quotes it, and the log ends": (prefixed("      ", UNCAUGHT + "[end of output]\n"), CRASHED),
    "its handler does without the module": (NO_APEX + "Apex is missing, falling back\n" + step_lines(0, 3), WENT_ON),
    "its handler says so, and the log ends": (NO_APEX + "Apex is missing, falling back\n", IMPORT_FAILED),
    "a buffered line does without another module": (NO_APEX + "no xformers, falling back\n" + step_lines(0, 3), IMPORT_FAILED),
    "steps whose figure is named like an error": (HANDLED + "step 5 top1_error 0.31 fail_rate 0.1\n", WENT_ON),
    "steps under an alarming logger": (HANDLED + prefixed("[ERROR] cleanrl: ", step_lines(5, 7)), WENT_ON),
    "a handler's last words name a step": (HANDLED + "Training failed at step 5, loss 0.51\n", CRASHED),
    "a tracker's summary": (HANDLED + "wandb: epoch 3\nwandb: step 5\nwandb: loss 0.51\n", CRASHED),
    "later candidates work between the moves of a bar": (harness(1, 3) + FAULT + harness(3, 4, WRONG) + harness(4, 9), WENT_ON),
    "their results share the bar's lines": (FAULT + (harness(3, 4, WRONG) + harness(4, 9)).replace("]\n", "]"), WENT_ON),
    "they work after several wrong ones": (harness(1, 3) + FAULT + harness(3, 7, WRONG) + harness(7, 9), WENT_ON),
    "they work after faults in a row": (FAULT + harness(3, 4, WRONG) + FAULT + harness(4, 5, WRONG) + harness(5, 9), WENT_ON),
    "they work for more text than a buffer holds": (FAULT + candidates(3, 300), WENT_ON),
    "a few work, which may be earlier ones": (FAULT + candidates(3, 5), UNSURE),
    "a bar moves, with no results": (bar(1, 3) + FAULT + bar(3, 6), UNSURE),
    "they fail in silence": (harness(1, 3) + FAULT + harness(3, 9, WRONG), FAULTED),
    "they fail, and a tally follows": (harness(1, 3) + FAULT + harness(3, 9, WRONG) + "correct: 2/8\n", FAULTED),
    "they fail, and a summary lists the first": (FAULT + candidates(3, 300, WRONG) + "Summary\n" + candidates(1, 3), FAULTED),
    "they fail, below buffered results": (bar(1, 3) + FAULT + bar(3, 9) + candidates(1, 3) + candidates(3, 9, WRONG), FAULTED),
    "every later candidate has the fault": (FAULT + candidates(3, 4) + FAULT + candidates(4, 5), FAULTED),
    "later candidates name it in a line": (FAULT + candidates(3, 7, "CUDA error: an illegal memory access"), FAULTED),
    "faults in a row, then buffered results": (FAULT + FAULT + candidates(0, 9), FAULTED),
    "the bar is redrawn and ends the faulty candidate": (bar(1, 3) + FAULT + bar(2, 4), FAULTED),
    "buffered steps after a fault": (FAULT + step_lines(0, 50).replace("lr", "took 5 ms lr"), FAULTED),
    "an uncaught fault, then another command": (FAULT.replace("check", "<module>") + candidates(0, 9), FAULTED),
    "a library logs a failed import": (NO_LIBRARY + OUTPUT, WENT_ON),
    "it logs that, and the log ends": (NO_LIBRARY, ("failed", "OSError")),
    "it logs that, and the job crashes at once": (NO_LIBRARY + UNCAUGHT, CRASHED),
    "it logs that, and raises another error": (NO_LIBRARY + DURING + UNCAUGHT, CRASHED),
    "the line above it says something else": (NO_LIBRARY.replace("load: libx", "load: liby") + OUTPUT, ("failed", "OSError")),
    "a client is closed after its event loop": (traceback("RuntimeError: Event loop is closed", "aclose", "/v/site-packages/httpx/_client.py"), WENT_ON),
    "a pasted message of several sentences": ("ValueError: bad input\n" + "The layer has weights that were not used for the loss, so it got no gradient.\n" * 2 + "Indices: 3 4\n", CRASHED),
    "a paste after a space": (" ValueError: bad input\n", CRASHED),
    "a pasted HTTP status": ("hub.errors.GatedRepoError: 401 Client Error.\n", ("failed", "GatedRepoError")),
    "a paste starts at a logger's exception": ("ERROR 01-02 03:04:05 [core.py:7] " + oom() + "\n", ("failed", "OutOfMemoryError")),
    "a line that only names an error": ("ImportError: no apex\nLoading model\nModel loaded\nServing\n", WENT_ON),
}  # fmt: skip


@pytest.mark.parametrize(("log", "wanted"), CASES.values(), ids=CASES)
def test_getting_past_an_error_takes_evidence(log, wanted):
    run = read(log)
    assert status_and_cause(run) == wanted
    assert read(log, range(0, len(log), 701)) == run


SCRIPT = """
import ctypes, logging, sys
def main():
    {fails}
for step in range(9):
    print("step", step, "loss 0.5")
try:
    {call}
except Exception as error:
    {tells}
"""
TELLINGS = (
    "print(error, file=sys.stderr); raise",
    "logging.error(error); raise",
    "logging.exception(error); sys.exit(1)",
)
NO_DATA, NO_CODE = "raise ValueError('no such dataset')", "ctypes.CDLL('libmissing.so')"


@pytest.mark.parametrize("tells", TELLINGS)
@pytest.mark.parametrize(("call", "fails"), [("main()", NO_DATA), ("sys.exit(main())", NO_CODE)])
@pytest.mark.parametrize("folder", ["site-packages", "job"])
def test_a_script_that_tells_of_its_error_and_gives_up_has_crashed(tmp_path, folder, call, fails, tells):
    script = tmp_path / folder / "start.py"
    script.parent.mkdir()
    script.write_text(SCRIPT.format(fails=fails, call=call, tells=tells))
    job = subprocess.run([sys.executable, "-ES", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    assert job.returncode == 1
    next_command = (OUTPUT + step_lines(0, 9)).encode()
    assert judge(read(job.stdout + next_command)).status == "failed"


INTERRUPT = traceback("KeyboardInterrupt")


@pytest.mark.parametrize(
    ("log", "wanted"),
    [
        (step_lines(0, 3) + "^C" + INTERRUPT, ("incomplete", None)),
        (INTERRUPT + DURING + traceback("AttributeError: half closed"), ("incomplete", None)),
        (INTERRUPT + traceback("OSError: handle is closed", "_bootstrap_inner"), ("incomplete", None)),
        ("Detected KeyboardInterrupt, attempting graceful shutdown ...\n", ("incomplete", None)),
        ("make: *** [Makefile:2: train] Error 130\n", ("incomplete", None)),
        (WORKER + INTERRUPT, CRASHED),
    ],
    ids=["plain", "error-in-clean-up", "thread-in-shutdown", "lightning", "exit-code", "after-a-crash"],
)
def test_ctrl_c_is_no_crash_and_hides_none(log, wanted):
    assert status_and_cause(read(log)) == wanted


@pytest.mark.parametrize(
    ("log", "command", "ending", "status", "has_cause"),
    [
        (UNCAUGHT, "python train.py", Ending(1, 0), "passed", False),  # so a handler printed it
        (UNCAUGHT, "python sweep.py", Ending(1, 0), "failed", True),  # it is train.py's
        (UNCAUGHT, "bash", Ending(1, 0), "failed", True),  # the exit code may be tee's
        (UNCAUGHT, "./sweep", Ending(1, 0), "failed", True),
        (WORKER, "python train.py", Ending(1, 0), "failed", True),
        (prefixed("[rank1]: ", UNCAUGHT) + TORCHRUN, "bash go.sh", Ending(1, 0), "passed", False),
        (step_lines(0, 5) + UNCAUGHT + step_lines(5, 500), "python", Ending(1, 1), "failed", True),
        (FAULT + candidates(3, 5), "python", Ending(1, 0), "passed", False),
        (FAULT + candidates(3, 9, WRONG), "python", Ending(1, 0), "failed", True),
        (FAULT + FAULT, "python", Ending(1, 0), "failed", True),
        ("", "python", Ending(1, None, "SIGKILL"), "failed", False),
        ("", "python", Ending(1, None, "SIGINT"), "incomplete", False),
        (INTERRUPT, "python", Ending(1, 1), "incomplete", False),
        ("", "python", Ending(1, 0, cancelled_by="SIGTERM"), "incomplete", False),
        (traceback("torch.distributed.elastic.SignalException: got 15"), "torchrun", Ending(1, 1, stopped=True), "incomplete", False),
        ("", "python", None, "incomplete", False),
    ],
    ids=["handler", "child-script", "shell", "unknown-program", "worker", "restarted", "blamed-after-all",
         "harness", "harness-fails-in-silence", "harness-faults-again", "killed", "sigint",
         "ctrl-c", "cancelled", "stopped", "running"],
)  # fmt: skip
def test_what_the_end_of_a_job_shows(log, command, ending, status, has_cause):
    run = read(log)
    run.job = Job(command.split(), "/job", 0, ending=ending)
    conclude_fates(run)
    assert (judge(run).status, judge(run).root_cause is not None) == (status, has_cause)


def test_an_empty_log_is_incomplete():
    assert judge(read_files({"a.log": "", "b.log": ""})).status == "incomplete"


def test_a_log_that_could_not_all_be_read_never_passes():
    run = read(PASSING % "")
    assert judge(run).status == "passed"
    run.partial = True
    assert judge(run).status == "incomplete"


@pytest.mark.parametrize(("later", "status"), [(1, "failed"), (600, "no-failure-seen")])
def test_a_caught_error_is_survived_if_its_rank_goes_on_in_another_file(later, status):
    run = read("[rank0]:ERROR " + traceback("ValueError: bad", "load"))
    run.sources[0].modified = 1000
    run.sources.append(Source("stdout.log", 0, 1, modified=1000 + later))
    run.ranks[0] = RankOutput(Place(1, 1, 0), "step 9", 1000 + later)
    conclude_fates(run)
    assert judge(run).status == status


def assigns_fate(node):
    if isinstance(node, ast.Attribute):
        return node.attr == "fate" and isinstance(node.ctx, ast.Store)
    return isinstance(node, ast.keyword) and node.arg == "fate"


def test_only_one_file_assigns_a_fate():
    root = Path(__file__).parents[3]
    layers = ("model", "analysis", "views", "parsers", "runner", "tui", "cli")
    assigning = {
        path.relative_to(root).as_posix()
        for layer in layers
        for path in (root / layer).rglob("*.py")
        if "fate" in (source := path.read_text()) and any(map(assigns_fate, ast.walk(ast.parse(source))))
    }
    assert assigning == {"parsers/errors/fate.py"}
