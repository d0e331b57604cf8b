"""The figures that both runs printed last. They fail nothing, since a name does not say how noisy a figure is."""

from collections.abc import Iterator

from ...model.run import Run
from ..steps.results import results_of
from .change import Change

_MOST_RESULTS = 12


def result_changes(a: Run, b: Run) -> Iterator[Change]:
    before = {result.name: result for _, result in results_of(a)}
    both = [(place, before[result.name], result) for place, result in results_of(b) if result.name in before]
    for place, old, new in both[:_MOST_RESULTS]:
        is_same = old.text == new.text
        same_unit = old.text.lstrip("-+0123456789.,") == new.text.lstrip("-+0123456789.,")
        ratio = new.value / old.value if same_unit and not is_same and old.value > 0 and new.value >= 0 else None
        yield Change("result", "same" if is_same else "changed", new.name, old.text, new.text, "", ratio, place)
