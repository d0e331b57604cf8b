"""A shortlist in words, and as the Python that `inductop shortlist` prints and `y` copies."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ...analysis.tuning.config_source import comment, config_source
from ...analysis.tuning.literals import checked_literal
from ...analysis.tuning.matmuls import split_key
from ...analysis.tuning.payoff import NeedlessTuning
from ...analysis.tuning.shortlist import Key, Shortlist, config_identity
from ...analysis.units import counted, duration
from ...model.autotune import Choice

_FUSION_CAVEAT = "The tables time unfused kernels, and a fused Triton kernel can still win: time the job both ways."


def outcome(shortlist: Shortlist) -> str:
    """`3 of 32 configs keep all 7 keys within 3% of their best`."""
    kept, keys = len(shortlist.configs), len(shortlist.keys)
    configs = f"{kept:,} of {counted(shortlist.tried, 'config')}" if shortlist.tried else counted(kept, "config")
    which = {1: "its only key", 2: "both keys"}.get(keys, f"all {keys:,} keys")
    if not shortlist.timed:
        return f"{configs} won {which}"
    verb = "keeps" if kept == 1 else "keep"
    if keys == 1:
        return f"{configs} {verb} {which} at its best"
    return f"{configs} {verb} {which} within {shortlist.within * 100:g}% of their best"


def consequences(shortlist: Shortlist) -> Iterator[str]:
    """Sentences on what the shortlist saves, what it costs, and how sure that is."""
    if saved := shortlist.seconds_saved:
        yield f"It saves about {duration(saved)} of the {duration(shortlist.seconds)} of tuning."
    if not shortlist.timed:
        yield "A log has only the winners. Under inductop run every config is timed, and fewer may do."
        return
    worst, position = max((loss, position) for position, loss in enumerate(shortlist.losses))
    if worst:
        values, _ = split_key(shortlist.keys[position].search.key)
        yield f"The worst loss is {worst:.1%}, at " + (f"key ({values})." if values else f"key {position + 1}.")
    else:
        yield "The worst loss is 0%."
    if not shortlist.proven:
        yield "The search reached its limit, so a shorter list may exist."


def as_python(shortlists: Iterable[Shortlist], needless: Sequence[NeedlessTuning] = ()) -> str:
    """A whole module. It starts with code, since Python reads an encoding from a comment on the first two lines."""
    lines: list[str] = []
    names: Counter[str] = Counter()
    for shortlist in shortlists:
        name = _identifier(shortlist.kernel)
        names[name] += 1
        suffix = f"_{names[name]}" if names[name] > 1 else ""
        lines += ["", *_configs(shortlist, f"{name}_configs{suffix}")]
        lines += ["", *_winners(shortlist, f"{name}_winners{suffix}")]
    if needless:
        advice = (f"Inductor: {each.what}: {each.setting} saves up to {duration(each.seconds)}." for each in needless)
        lines += ["", *map(comment, advice), comment(_FUSION_CAVEAT)]
    return "\n".join([*_imports("\n".join(lines)), *lines])


def _identifier(kernel: str) -> str:
    return re.sub(r"\W|^(?=\d)", "_", kernel, flags=re.ASCII)


def _imports(source: str) -> Iterator[str]:
    if re.search(r"[ (\[]torch\.", source):
        yield "import torch"
    yield "import triton"
    if re.search(r"[ (\[]tl\.", source):
        yield "import triton.language as tl"


def _configs(shortlist: Shortlist, variable: str) -> Iterator[str]:
    defined_at = shortlist.keys[0].search.defined_at
    where = f" ({defined_at[0]}:{defined_at[1]})" if defined_at else ""
    yield comment(f"{shortlist.kernel}{where}: {outcome(shortlist)}.")
    yield from map(comment, consequences(shortlist))
    yield comment("It rests on the keys below: another shape, dtype or card may want a config that is left out.")
    if any(choice.details.literals is None for choice in shortlist.configs):
        yield comment("This recording cannot show a config's pre_hook: if yours have one, add it.")
    yield f"{variable} = ["
    served = Counter(map(config_identity, shortlist.serving))
    for choice in shortlist.configs:
        yield _entry("", choice, counted(served[config_identity(choice)], "key"))
    yield "]"


def _winners(shortlist: Shortlist, variable: str) -> Iterator[str]:
    names = shortlist.keys[0].search.key_names
    spelled = f" ({', '.join(names)}, then dtypes)" if names else ""
    yield comment(f"The winner for each key{spelled}. To pin them: {shortlist.kernel}.cache.update({variable})")
    yield f"{variable} = {{"
    pinned: set[str] = set()
    for key in shortlist.keys:
        source = _key_source(key)
        if source is None or source in pinned:
            why = "another process chose this" if source else "this key cannot be written as Python"
            yield "    " + comment(f"{key.search.key or 'no key was logged'}: {config_source(key.winner).code} ({why})")
        else:
            pinned.add(source)
            yield _entry(f"{source}: ", key.winner, f"{key.winner.ms:.4f} ms" if key.winner.ms else "")
    yield "}"


def _key_source(key: Key) -> str | None:
    source = checked_literal(key.search.key)
    return source if source and "[" not in re.sub(r"'[^']*'", "", source) else None  # a list cannot be a dict's key


def _entry(lead: str, choice: Choice, remark: str) -> str:
    source = config_source(choice)
    remarks = "; ".join(filter(None, [remark, *source.notes]))
    line = f"    {lead}{source.code},"
    return f"{line}  {comment(remarks)}" if remarks else line
