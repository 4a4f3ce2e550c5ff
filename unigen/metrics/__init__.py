"""Scores for a corpus of outputs, in percent."""

from unigen.metrics.base import CountedMetric, Metric, Scores, Tally
from unigen.metrics.error_rates import CharacterErrorRate, WordErrorRate
from unigen.metrics.faults import EmptyOutputs, RepeatedWords
from unigen.metrics.overlap import Bleu, Chrf, ExactMatch
from unigen.metrics.tokenised import TokenisedBleu

__all__ = [
    "Bleu",
    "CharacterErrorRate",
    "Chrf",
    "CountedMetric",
    "EmptyOutputs",
    "ExactMatch",
    "Metric",
    "RepeatedWords",
    "Scores",
    "Tally",
    "TokenisedBleu",
    "WordErrorRate",
]
