"""Logs made from a seed number, with the mix and density of real ones."""

import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count

_POOL = 4  # variants of the text that holds no tables; making all of it afresh would outlast the measurements
_LIBRARY = "/opt/env/lib/python3.12/site-packages"
_TOO_BIG = (
    "No valid triton configs. OutOfResources: out of resource: shared memory, Required: {}, Hardware limit: 101376. "
    "Reducing block sizes or `num_stages` may help.."
)
_OOM = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 5.25 GiB. GPU 0 has a total capacity of 23.55 GiB "
    "of which 3.12 GiB is free. Including non-PyTorch memory, this process has 20.40 GiB memory in use. Of the "
    "allocated memory 16.90 GiB is allocated by PyTorch, and 3.05 GiB is reserved by PyTorch but unallocated."
)
_OPS = ["softmax", "layer_norm", "cumsum", "scatter_add", "avg_pool2d", "embedding_bag", "index_put", "upsample"]
_OPENING = "Reading the recipe from recipes/base.toml\nUsing bfloat16 on 8 devices\n"
_START = datetime(2027, 3, 4)
_LINES_AN_HOUR = 16_000
_EPOCH_STEPS = 2000


def _in_ci(text: str) -> str:
    return "".join(f"2027-03-04T10:11:12.1234567Z {line}\n" for line in text.splitlines())


def _bar(label: str, step: int, total: int, postfix: str) -> str:
    """One redraw of tqdm's, at five steps a second."""
    done, left = ("{:02}:{:02}".format(*divmod(steps // 5, 60)) for steps in (step, total - step))
    picture = "█" * (10 * step // total)
    return f"\r{label}: {step / total:4.0%}|{picture:10}| {step}/{total} [{done}<{left},  5.00it/s{postfix}]"


def _only_if(wanted: bool, text: str) -> str:
    return text if wanted else ""


class LogMaker:
    def __init__(self, seed: int) -> None:
        self.tables = 0  # made so far
        self._random = random.Random(seed)
        sizes = (16, 32, 64, 128)
        self._configs = [
            f"ACC_TYPE='tl.float32', ALLOW_TF32=True, BLOCK_K={k}, BLOCK_M={m}, BLOCK_N={n}, EVEN_K=True, GROUP_M=8, "
            f"num_stages={self._random.randint(1, 5)}, num_warps={self._random.choice((2, 4, 8))}"
            for k in sizes
            for m in sizes
            for n in sizes
        ]

    def table(self, rows: int = 7, m: int | None = None) -> str:
        chance = self._random
        m, n, k = m or 8 * chance.randint(1, 600), 64 << chance.randrange(6), 64 << chance.randrange(4)
        best = time = chance.uniform(0.005, 2)
        lines = [f"AUTOTUNE mm({m}x{k}, {k}x{n})"]
        aten = chance.randrange(4 * rows)
        for row, config in enumerate(chance.sample(self._configs, rows)):
            name, config = ("mm", "") if row == aten else (f"triton_mm_{self.tables % 200 * 20 + row}", config)
            lines.append(f"  {name} {time:.4f} ms {100 * best / time:.1f}% {config}")
            time *= 1 + chance.random() / 8
        lines.append(
            f"SingleProcess AUTOTUNE benchmarking takes {chance.random():.4f} seconds and {chance.random():.4f} "
            f"seconds precompiling for {rows if rows < 10 else 20} choices\n"
        )
        self.tables += 1
        return "\n".join(lines)

    def dense(self) -> Iterator[str]:
        """Rounds of two Inductor test suites: about 9,000 lines, 0.73 MB, 89 tables and 10 errors each."""
        pool = [(self._between_tables(), self._verbose_tests()) for _ in range(_POOL)]
        while True:
            dots, verbose = self._random.choice(pool)
            yield "".join(text + self.table() for text in dots[:-1]) + dots[-1] + verbose

    def sparse(self, lines_a_step: int = 1) -> Iterator[str]:
        """Eight ranks' training steps, with a compile every 2 MB. A round is 16,000 lines and takes an hour."""
        pool, thousands = [self._steps(lines_a_step) for _ in range(_POOL)], _LINES_AN_HOUR // lines_a_step // 1000
        yield _OPENING
        for hour in count():
            how_many = self._random.randint(3, 5)
            tables = "".join(_only_if(at % 2 == 1, self._too_big()) + self.table(10) for at in range(how_many))
            clock = f"{_START + timedelta(hours=hour):%Y-%m-%d %H}"
            steps = (
                lines.replace("HOUR", clock).replace("THOUSAND", str(1 + hour * thousands + at))
                for at, lines in enumerate(self._random.choice(pool))
            )
            yield "".join(steps) + tables

    def suite(self) -> Iterator[str]:
        """One endless `pytest -v -s` in CI, which puts a clock before each line. A test in fifty logs a traceback."""
        pool = ["".join(map(self._pytest_case, range(1000))) for _ in range(_POOL)]
        yield _in_ci(f"{'=' * 29} test session starts {'=' * 30}\ncollecting ... collected 9000000 items\n\n")
        for part in count():
            yield _in_ci(self.table()) + self._random.choice(pool).replace("PART", str(part))

    def bars(self) -> Iterator[str]:
        """Epochs under a redrawn bar, with four kinds of line for losses and scores, and some handled tracebacks."""
        chance = self._random
        yield _OPENING + self.table()
        for epoch in count(1):
            parts: list[str] = []
            for step in range(1, _EPOCH_STEPS + 1):
                loss = 1 + 9 / (epoch + step / _EPOCH_STEPS) + chance.random() / 9
                parts.append(_bar(f"Epoch {epoch}", step, _EPOCH_STEPS, f", loss={loss:.4f}"))
                if step % 20 == 0:
                    figures = {"loss": round(loss, 4), "grad_norm": chance.random(), "learning_rate": 1e-4 / epoch}
                    parts.append(f"\r{' ' * 80}\r{figures | {'epoch': round(epoch - 1 + step / _EPOCH_STEPS, 2)}}\n")
                if step % 500 == 250:
                    skipped = self.traceback(5, "OSError: image file is truncated (7 bytes not processed)")
                    parts.append(f"\nWARNING:data:Skipping a sample that cannot be read\n{skipped}")
            parts += ["\n", *(_bar("Validation", step, 100, "") for step in range(1, 101))]
            parts.append(f"\nEpoch [{epoch}] val_loss: {1.1 + 9 / epoch:.4f}, top1: {90 - 50 / epoch:.2f}%\n")
            yield "".join(parts) + f"Saved checkpoints/epoch_{epoch}.pt in {chance.uniform(1, 3):.1f} s\n"

    def compile(self, tables: int) -> str:
        """What one model prints before it trains."""
        tuning = "".join(_only_if(at % 5 == 0, self._too_big()) + self.table(10) for at in range(tables))
        return tuning + self._counters()

    def step(self, number: int, rank: int) -> str:
        chance = self._random
        return (
            f"[rank{rank}]:2027-03-04 {number // 3600 % 24:02}:{number // 60 % 60:02}:{number % 60:02},"
            f"{chance.randrange(1000):03} INFO trainer: step {number} | loss {chance.uniform(1, 9):.4f} | "
            f"lr {chance.random() / 1e3:.2e} | {chance.randrange(4000, 9000):,} tok/s"
        )

    def traceback(self, frames: int, error: str) -> str:
        lines = ["Traceback (most recent call last):"]
        for depth in range(frames):
            path = f"{_LIBRARY}/torch/_inductor/stage_{depth}.py" if depth else "/home/me/project/test_kernels.py"
            lines.append(f'  File "{path}", line {self._random.randint(20, 2000)}, in lower_{depth}')
            lines.append(f"    return lower_{depth + 1}(graph, inputs)")
            if depth % 3:
                lines.append("           " + "^" * 24)
        return "\n".join([*lines, error, ""])

    def _steps(self, lines_a_step: int) -> list[str]:
        """Each thousand steps of one hour, with places for the hour and for that thousand."""
        chance, lines = self._random, list[str]()
        for number in range(_LINES_AN_HOUR):
            step = number // lines_a_step
            minutes, seconds = divmod(3600 * step * lines_a_step / _LINES_AN_HOUR, 60)
            lines.append(
                f"[rank{number % 8}]:HOUR:{minutes:02.0f}:{seconds:06.3f} INFO trainer: "
                f"step THOUSAND{step % 1000:03} | loss {chance.uniform(2, 2.2):.4f} | "
                f"lr {chance.random() / 1e3:.2e} | grad_norm {chance.random():.3f} | "
                f"{chance.randrange(4000, 9000):,} tok/s\n"
            )
        size = 1000 * lines_a_step
        return ["".join(lines[start : start + size]) for start in range(0, len(lines), size)]

    def _pytest_case(self, test: int) -> str:
        name = f"test/inductor/test_ops_PART.py::Kernels::test_{self._random.choice(_OPS)}_variant_{test}_cuda "
        output = _only_if(test % 3 == 0, self._counters())
        if test % 50 == 7:
            error = self.traceback(12, "RuntimeError: this operator has no kernel for 'Long'")
            output += self._logged("_subclasses/fake_tensor.py:2400", f"the meta kernel failed\n{error}")
        return _in_ci(f"{name}{output}{'SKIPPED (needs two GPUs)' if test % 36 == 0 else 'PASSED'}\n")

    def _logged(self, where: str, message: str) -> str:
        stamp = f"E0304 10:{self._random.randrange(60):02}:{self._random.randrange(60):02}.125000 5150 torch/{where}] "
        return "".join(f"{stamp}{line}\n" for line in message.splitlines())

    def _too_big(self) -> str:
        error = _TOO_BIG.format(8192 * self._random.randint(13, 30))
        message = f"[0/0] Runtime error during autotuning: \n[0/0] {error} \n[0/0] Ignoring this choice."
        return self._logged("_inductor/select_algorithm.py:2100", message)

    def _compile_failure(self) -> str:
        source = "".join(f"    offset_{line} = tl.arange(0, BLOCK) + {line} * stride\n" for line in range(125))
        error = self.traceback(6, "FileNotFoundError: [Errno 2] No such file or directory: '/tmp/cache/kernel.json'")
        message = f"Triton compilation failed: triton_tem_fused_0\ndef triton_tem_fused_0(x, out):\n{source}{error}"
        return self._logged("_inductor/runtime/triton_heuristics.py:539", message)

    def _counters(self) -> str:
        some = self._random.randint
        return (
            f"frames [('total', {some(1, 4)}), ('ok', 1)]\n"
            f"stats [('calls_captured', {some(1, 9)}), ('unique_graphs', 1)]\n"
            "aot_autograd [('total', 1), ('autograd_cache_miss', 1), ('autograd_cache_saved', 1), ('ok', 1)]\n"
            f"inductor [('triton_bundler_save_kernel', {7 * some(1, 20)}), ('async_compile_cache_miss', {some(1, 9)}), "
            "('fxgraph_cache_miss', 1), ('triton_bundler_save_static_autotuner', 1)]\n"
            "graph_break []\naten_mm_info []\n"
        )

    def _between_tables(self) -> list[str]:
        """A suite of dots, cut at the 89 places where a table goes."""
        pieces: list[str] = []
        for test in range(89):
            piece = ""
            if test:
                piece += self._counters() + (".E" if test % 9 == 1 else ".")
            piece += _only_if(test % 15 == 7, self._compile_failure())
            piece += _only_if(test % 8 == 3, self._too_big() * 9)
            pieces.append(piece)
        errors = [*["TypeError: a launcher argument is no integer"] * 8, _OOM, "RuntimeError: expected one kernel"]
        reports = "".join(
            f"{'=' * 70}\nERROR: test_fused_{at} (__main__.Tuning.test_fused_{at})\n{'-' * 70}\n"
            f"{self.traceback(24, error)}\n"
            for at, error in enumerate(errors)
        )
        return [*pieces, f".sss\n{reports}{'-' * 70}\nRan 102 tests in 140.512s\n\nFAILED (errors=10, skipped=3)\n"]

    def _verbose_tests(self) -> str:
        tests: list[str] = []
        for test in range(835):
            name = f"test_{self._random.choice(_OPS)}_variant_{test}_dynamic_shapes_cuda"
            if test % 36 == 0:
                output = "skipped 'needs two GPUs'"
            elif test % 12 == 0:
                output = "ok"
            else:
                output = self._counters() + "ok"
            if test % 64 == 5:
                survived = self.traceback(7, "RuntimeError: this operator has no kernel for 'Long'")
                output = self._logged("_subclasses/fake_tensor.py:2400", f"the meta kernel failed\n{survived}") + output
            tests.append(f"{name} (__main__.Kernels.{name}) ... {output}\n")
        return f"{''.join(tests)}\n{'-' * 70}\nRan 835 tests in 901.204s\n\nOK (skipped=24)\n"
