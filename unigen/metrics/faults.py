"""The typical faults of parallel decoding. These metrics ignore the references."""

from collections.abc import Sequence
from itertools import pairwise

from unigen.metrics.base import CountedMetric, Tally, share


class RepeatedWords(CountedMetric):
    """The share of words that equal the word before them in the same output."""

    def tally(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Tally:
        rows = [output.split() for output in outputs]
        return share("repeated_words", [(sum(a == b for a, b in pairwise(row)), len(row)) for row in rows])


class EmptyOutputs(CountedMetric):
    """The share of outputs with nothing but white space."""

    def tally(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Tally:
        return share("empty_outputs", [(not output.strip(), 1) for output in outputs])
