"""Autotuners other than Inductor's tables: Triton's, torchao's, and Inductor's pointwise and collective ones."""

import re
from dataclasses import dataclass, field

from ...model.autotune import Choice, Tuning, fastest_first
from ..engine.context import Block, Context, Family, at
from ..engine.line import Line, clipped
from ..engine.streams import Stream
from ..errors.fate import Fates
from ..quoting import search_unquoted
from .resources import Resources
from .tables import milliseconds

_TRITON_OPENING = re.compile(r"Triton autotuning for function ([\w.]+)")
_SECONDS = re.compile(r"finished after (\d{1,9}\.\d{1,24})s")
_TIMED_CONFIG = r"(\w+: .*?): (\d{1,12}\.\d{6}|inf), nreg "
_POINTWISE_BEST = re.compile(rf"(\w+): {_TIMED_CONFIG}")
_POINTWISE_ROW = re.compile(rf"\b(?=[A-Z]\w*BLOCK: |num_warps: ){_TIMED_CONFIG}")
_DESCENT = re.compile(r"(?:(\w+): )?Improve from .* -> (.+) (\d{1,12}\.\d{6}), [\d.]+x")
_QUANT_TIME = re.compile(
    r">time(?: \(all shapes\))?: (\d{1,12}\.\d{1,24})ms for <class '(?:\w+\.)*(\w+)'>(?:,| interpolated)"
)
_COLLECTIVE_ROW = re.compile(r"- (\S+): (\d{1,12}\.\d{6}) ms")
_MOST_CANDIDATES = 2000


@dataclass(slots=True)
class _Search:
    """What has been printed so far of a search that is under way."""

    kernel: str | None = None
    key: str = ""
    seconds: float | None = None
    candidates: list[Choice] = field(default_factory=list[Choice])
    result: Tuning | None = None


class _CollectiveRows(Block):
    def __init__(self, context: Context, tuning: Tuning) -> None:
        self._context = context
        self._tuning = tuning

    def read(self, line: Line) -> bool:
        if row := _COLLECTIVE_ROW.search(line.text[:2000]):
            _enter(self._tuning, Choice(row[1], float(row[2]), f"choice: {row[1]}"))
        else:
            self._context.close(line.stream)
        return bool(row)


class Tunings(Family):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._searches: dict[tuple[Stream, str], _Search] = {}  # by stream and autotuner
        self._torchao: dict[tuple[Stream, str], Tuning] = {}  # by stream and config
        self._trials: dict[Stream, int] = {}  # since the stream's last result

    @at("Autotuning kernel ")
    def triton_trial(self, line: Line) -> None:
        kernel, _, config = line.text.rpartition("Autotuning kernel ")[2].partition(" with config ")
        self.context.shared(Resources).trying(line.stream, kernel, config)
        if config:
            self._trials[line.stream] = self._trials.get(line.stream, 0) + 1

    @at("Triton autotuning for function ", "with key as (", "finished after ", "best config selected: ")
    def triton_result(self, line: Line) -> None:
        text, name = line.text, (line.stream, "triton")
        if opening := search_unquoted(_TRITON_OPENING, text):
            self._searches[name] = _Search(opening[1])
        if not (search := self._searches.get(name)):
            return
        if "with key as (" in text:
            search.key = text.partition("with key as ")[2].rstrip(",")
        if seconds := _SECONDS.search(text):
            search.seconds = float(seconds[1])
        if config := text.partition("best config selected: ")[2].partition(";")[0]:
            del self._searches[name]
            tuning = Tuning(self.context.place(line), "triton", search.kernel, config, search.key, search.seconds)
            tuning.tried = self._trials.pop(line.stream, None)
            self.context.shared(Resources).attach(line.stream, self._keep(line, tuning))

    @at("Running autotune for ")
    def torchao_search(self, line: Line) -> None:
        if found := re.search(r"Running autotune for (\w+)(?:.* key combination (.*))?", line.text):
            self._searches[line.stream, "torchao"] = _Search(found[1], (found[2] or "").rstrip("."))

    @at("Autotune Best Config: ")
    def torchao_result(self, line: Line) -> None:
        config = clipped(line.text.partition("Autotune Best Config: ")[2])
        search = self._searches.pop((line.stream, "torchao"), None)
        if search is None and (known := self._torchao.get((line.stream, config))):
            known.repeats += 1
            return
        search = search or _Search()
        tuning = Tuning(self.context.place(line), "torchao", search.kernel, config, search.key)
        self._torchao[line.stream, config] = self._keep(line, tuning)

    @at("weight_shape: torch", ">time: ", ">time (", "best_cls=<class")
    def autoquant(self, line: Line) -> None:
        name = line.stream, "autoquant"
        search = self._searches.setdefault(name, _Search())
        if shape := re.search(r"weight_shape: torch.Size\(\[([\d, ]+)\]", line.text):
            search.key = "weight " + shape[1].replace(", ", "x")
        elif timed := _QUANT_TIME.search(line.text):
            others = [choice for choice in search.candidates[-_MOST_CANDIDATES:] if choice.name != timed[2]]
            search.candidates = [*others, Choice(timed[2], float(timed[1]))]
        elif best := re.search(r"best_cls=<class '(?:\w+\.)*(\w+)'>", line.text):
            del self._searches[name]
            ms = next((choice.ms for choice in search.candidates if choice.name == best[1]), None)
            tuning = Tuning(self.context.place(line), "autoquant", None, f"best_cls: {best[1]}", search.key, ms=ms)
            tuning.candidates = fastest_first(search.candidates)
            self._keep(line, tuning)

    @at("Benchmark all input configs", ", nreg ")
    def pointwise(self, line: Line) -> None:
        name = line.stream, "pointwise"
        if opening := re.search(r"Benchmark all input configs(?: for (\w+))?", line.text):
            self._searches[name] = _Search(opening[1])
        elif best := _POINTWISE_BEST.match(line.text.partition("Best config for ")[2]):
            search = self._searches.pop(name, None)
            if not (search and search.result and search.kernel == best[1]):
                self._keep(
                    line, Tuning(self.context.place(line), "pointwise", best[1], best[2], ms=milliseconds(best[3]))
                )
        elif (search := self._searches.get(name)) and (row := _POINTWISE_ROW.search(line.text[:2000])):
            if "COORDESC" in line.text:
                return
            if search.result is None:
                search.result = self._keep(line, Tuning(self.context.place(line), "pointwise", search.kernel, ""))
            _enter(search.result, Choice(row[1], milliseconds(row[2]), row[1]))

    @at("= Do coordinate descent tuning for ", "Improve from ")
    def coordinate_descent(self, line: Line) -> None:
        name = line.stream, "descent"
        if opening := re.search(r"coordinate descent tuning for (\w+)", line.text):
            self._searches[name] = _Search(opening[1])
        elif found := _DESCENT.search(line.text[:2000]):
            kernel = found[1] or self._searches.pop(name, _Search()).kernel
            tuning = Tuning(self.context.place(line), "coordinate descent", kernel, found[2], ms=float(found[3]))
            self._keep(line, tuning)

    @at("[COLLECTIVE AUTOTUNING] All timings")
    def collective(self, line: Line) -> None:
        tuning = self._keep(line, Tuning(self.context.place(line), "collective", None, ""))
        self.context.open(line.stream, _CollectiveRows(self.context, tuning), line)

    def _keep(self, line: Line, tuning: Tuning) -> Tuning:
        tuning.config, tuning.key = clipped(tuning.config), clipped(tuning.key)
        self.run.keep(self.run.tunings, tuning, "tunings")
        self.context.shared(Fates).progress(line.stream, sure=False)  # stdout may be flushed after a crash
        return tuning


def _enter(tuning: Tuning, choice: Choice) -> None:
    """Add a timed candidate to a search whose fastest one wins."""
    tuning.candidates = fastest_first([*tuning.candidates[:_MOST_CANDIDATES], choice])
    tuning.config, tuning.ms = tuning.candidates[0].config, tuning.candidates[0].ms
