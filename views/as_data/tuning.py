"""Tables, searches, shortlists and resource errors."""

from ...analysis.advice import speed
from ...analysis.advice.fit import capability_of, fit
from ...analysis.tuning.cards import Card, card_of
from ...analysis.tuning.config_source import config_source
from ...analysis.tuning.payoff import needless_tuning
from ...analysis.tuning.shortlist import Shortlist, shortlists
from ...analysis.tuning.throughput import throughput
from ...model.autotune import NO_DETAILS, Choice, Table, Tuning
from ...model.benchmarks import Benchmark
from ...model.config import settings
from ...model.resources import ResourceError
from ...model.run import Run
from ..sheet.cells import ViewOptions
from .events import Json, event_data, place_data


def autotune_data(run: Run, options: ViewOptions) -> Json:
    card = card_of(run)
    return {
        "tables": (_table(table, card) for table in run.tables),
        "tunings": [_tuning(tuning, card) for tuning in run.tunings],
        "benchmarks": [_benchmark(benchmark) for benchmark in run.benchmarks],
        "shortlists": [_shortlist(shortlist) for shortlist in options.once(shortlists, run).values()],
        "needless_tuning": [needless._asdict() for needless in needless_tuning(run.tables)],
    }


def resources_data(run: Run, _: ViewOptions) -> Json:
    capability = capability_of(run)
    return {"resource_errors": (_resource_error(error, capability) for error in run.resource_errors)}


def _benchmark(benchmark: Benchmark) -> Json:
    return {name: value for name, value in event_data(benchmark).items() if name != "code"}


def _choice(choice: Choice) -> Json:
    data: Json = {"name": choice.name, "ms": choice.ms, "config": choice.config}
    if (details := choice.details) is not NO_DETAILS:
        data.update(registers=details.registers, spills=details.spills, shared=details.shared, failure=details.failure)
    return data


def _throughput(result: Table | Tuning, card: Card | None) -> Json:
    rate = throughput(result, result.winner, card)
    if rate is None:
        return {"tflops": None, "peak": None}
    peak = rate.peak and {"tflops": rate.peak.teraflops, "bound": rate.peak.bound, "share": rate.share}
    return {"tflops": rate.teraflops, "peak": peak}


def _table(table: Table, card: Card | None) -> Json:
    return {
        "op": table.op,
        "shapes": table.shapes,
        "strides": table.strides or None,
        "dtypes": table.dtypes or None,
        "choices": [_choice(choice) for choice in table.choices],
        "tried": table.tried,
        "seconds": table.seconds,
        "ambiguous": table.ambiguous,
        **_throughput(table, card),
        "triton_speedup": speed.triton_speedup(table),
        **place_data(table.place),
    }


def _tuning(tuning: Tuning, card: Card | None) -> Json:
    rate = _throughput(tuning, card)
    return {
        "tuner": tuning.tuner,
        "kernel": tuning.kernel,
        "config": settings(tuning.config),
        "key": tuning.key,
        "key_names": tuning.key_names,
        "seconds": tuning.seconds,
        "ms": tuning.ms,
        "candidates": [_choice(choice) for choice in tuning.candidates],
        "repeats": tuning.repeats,
        "tried": tuning.tried or len(tuning.candidates) or None,
        "skipped": tuning.skipped,
        **rate,
        "tflops_assumed": rate["tflops"] is not None,
        **place_data(tuning.place),
    }


def _shortlist(shortlist: Shortlist) -> Json:
    return {
        "kernel": shortlist.kernel,
        "within": shortlist.within,
        "configs": [config_source(choice).code for choice in shortlist.configs],
        "tried": shortlist.tried,
        "keys": [key.search.key for key in shortlist.keys],
        "worst_loss": max(shortlist.losses),
        "seconds_saved": shortlist.seconds_saved,
        "fewest": shortlist.proven and shortlist.timed,
    }


def _resource_error(error: ResourceError, capability: int | None) -> Json:
    advice = fit(error, capability)
    would_fit = advice and advice.nearest and {"change": dict(advice.changes), "required": advice.nearest.required}
    return {
        "resource": error.resource,
        "required": error.required,
        "limit": error.limit,
        "fatal": error.fatal,
        "config": error.config,
        "table_line": error.table.place.line if error.table else None,
        "would_fit": would_fit,
        **place_data(error.place),
    }
