"""Scores for a corpus of outputs, in percent."""

from unigen.metrics.base import Metric, Scores
from unigen.metrics.error_rates import CharacterErrorRate, WordErrorRate
from unigen.metrics.faults import EmptyOutputs, RepeatedWords
from unigen.metrics.overlap import Bleu, Chrf, ExactMatch

__all__ = [
    "Bleu",
    "CharacterErrorRate",
    "Chrf",
    "EmptyOutputs",
    "ExactMatch",
    "Metric",
    "RepeatedWords",
    "Scores",
    "WordErrorRate",
]
