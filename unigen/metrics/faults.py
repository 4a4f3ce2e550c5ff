"""The typical faults of parallel decoding. These metrics ignore the references."""

from collections.abc import Sequence
from itertools import pairwise

from unigen.metrics.base import Scores, percent


class RepeatedWords:
    """The share of words that equal the word before them in the same output."""

    def __call__(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Scores:
        rows = [output.split() for output in outputs]
        repeats = sum(first == second for words in rows for first, second in pairwise(words))
        return {"repeated_words": percent(repeats, sum(map(len, rows)))}


class EmptyOutputs:
    """The share of outputs with nothing but white space."""

    def __call__(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Scores:
        return {"empty_outputs": percent(sum(not output.strip() for output in outputs), len(outputs))}
