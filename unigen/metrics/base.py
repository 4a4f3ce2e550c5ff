"""What a metric is."""

from collections.abc import Sequence
from typing import Protocol

from unigen.errors import UserError

type Scores = dict[str, float | str]
"""Scores in percent, and the signatures that say how they were computed."""


class Metric(Protocol):
    def __call__(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Scores:
        """Score a corpus. `references[k][i]` is the k-th reference for `outputs[i]`, as in sacreBLEU."""
        ...


def check_aligned(outputs: Sequence[str], references: Sequence[Sequence[str]]) -> None:
    """Refuse what the scoring libraries would cut short or fail on."""
    if not references:
        raise UserError("there are no references to score against")
    for reference in references:
        if isinstance(reference, str):
            raise TypeError("references must be a sequence of reference sets, not of strings")
        if len(reference) != len(outputs):
            raise UserError(f"there are {len(outputs)} outputs but {len(reference)} references")
    if not outputs:
        raise UserError("there are no outputs to score")


def percent(count: int, total: int) -> float:
    """A total of zero counts as one, so that words written over pure silence are still errors."""
    return 100 * count / max(total, 1)
