"""What a metric is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from unigen.errors import UserError

type Scores = dict[str, float | str]
"""Scores in percent, and the signatures that say how they were computed."""


class Metric(Protocol):
    def __call__(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Scores:
        """Score a corpus. `references[k][i]` is the k-th reference for `outputs[i]`, as in sacreBLEU."""
        ...


@dataclass(frozen=True, slots=True)
class Tally:
    """Counts for each row, and the score that follows from their sums over any choice of rows."""

    name: str
    counts: Sequence[Sequence[int]]  # (rows, kinds of count)
    score: Callable[[list[int]], float]
    signatures: Scores = field(default_factory=dict)


class CountedMetric(ABC):
    """A metric that is a function of sums over rows, so that a bootstrap need not read the text again."""

    @abstractmethod
    def tally(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Tally: ...

    def __call__(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Scores:
        tally = self.tally(outputs, references)
        sums = [sum(column) for column in zip(*tally.counts, strict=True)]
        return {tally.name: tally.score(sums), **tally.signatures}


def share(name: str, counts: Sequence[tuple[int, int]]) -> Tally:
    """The tally of a percentage, from each row's count and total."""
    return Tally(name, counts, lambda sums: percent(*sums) if sums else 0.0)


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
