"""What the probe watches and answers. Each file in watchers/ is loaded only when it is first needed."""

import os

# Once the job has imported a module: the functions that are called with it, each under the name by which a failure
# is reported.
WATCHERS: dict[str, dict[str, str]] = {
    "torch": {
        "torch's version": "versions.watch",
        "steps": "steps.watch",
        "allocator figures": "allocator.watch",
        "holders at an OOM": "holders.watch",
        "kernel profiles": "kernels.watch",
        "the training's setup": "training_setup.watch",
        "time by line": "time_samples.watch",
    },
    "torch._dynamo.callback": {"compiles under way": "compiles.watch_compiling"},
    "torch._dynamo.convert_frame": {"failed guards": "compile_causes.watch_guards"},
    "torch._dynamo.eval_frame": {
        "hiding from Dynamo": "compiles.hide_from_dynamo",
        "calls of torch.compile": "compile_calls.watch",
    },
    "torch._dynamo.output_graph": {"repeated blocks": "repeated_blocks.watch"},
    "torch._dynamo.symbolic_convert": {"calls of torch.compile": "never_compiled.watch_inlining"},
    "torch._dynamo.utils": {"compile times": "compiles.watch_times", "compile phases": "compile_phases.watch"},
    "torch._functorch._aot_autograd.autograd_cache": {"cache keys": "cache_keys.watch_aot"},
    "torch._inductor.codecache": {"cache keys": "cache_keys.watch_fx"},
    "torch._inductor.compile_fx": {
        "backward compiles": "compiles.watch_backward",
        "cache keys": "cache_keys.watch_switches",
    },
    "torch._inductor.cudagraph_trees": {"compile phases": "compile_phases.watch_cuda_graphs"},
    "torch._inductor.output_code": {"Inductor's mode": "tables.watch_mode"},
    "torch._inductor.runtime.triton_heuristics": {"registers of Inductor's candidates": "tables.watch_usage"},
    "torch._inductor.select_algorithm": {
        "full tables": "tables.watch",
        "tuning under way": "tables.watch_tuning",
        "why a candidate did not run": "tables.watch_failures",
    },
    "torch.cuda._sanitizer": {"allocator figures": "allocator.watch_sanitizer"},
    "torch.distributed.distributed_c10d": {"collectives": "collectives.watch"},
    "triton": {"Triton's version": "versions.watch"},
    "triton.compiler.compiler": {"compile phases": "compile_phases.watch_triton_builds"},
    "triton.runtime.autotuner": {"Triton leaderboards": "searches.watch"},
    "triton.testing": {"do_bench's results": "benchmarks.watch"},
    "multiprocessing.process": {"workers' exceptions": "workers.watch"},
    "_pytest.runner": {"pytest's tests": "tests.watch_pytest"},
    "unittest.result": {"unittest's tests": "tests.watch_unittest"},
}

if os.environ.get("INDUCTOP_FIND_NAN"):
    WATCHERS["torch"]["finding NaNs"] = "nan.watch"
    WATCHERS["torch._dynamo.eval_frame"]["finding NaNs in compiled functions"] = "nan.watch_compiled_functions"

# By the subject of a request: the function that is called with it, on a thread of its own.
ANSWERS: dict[str, str] = {
    "stacks": "stacks.answer",
    "memory": "holders.answer",
    "kernels": "kernels.answer",
    "time": "time_samples.answer",
    "workers": "time_workers.answer",
}
