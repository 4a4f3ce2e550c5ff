"""Agreement with references: sacreBLEU's metrics at their defaults, and exact match."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from unigen.metrics.base import CountedMetric, Tally, check_aligned, share


def sacrebleu_tally(
    name: str, metric: Any, outputs: Sequence[str], references: Sequence[Sequence[str]]
) -> Tally:
    """The two halves of `corpus_score`, which sacreBLEU's own significance tests also call apart."""
    check_aligned(outputs, references)
    counts = metric._extract_corpus_statistics(outputs, references)
    return Tally(name, counts, lambda sums: float(metric._compute_score_from_stats(sums).score))


class Bleu(CountedMetric):
    """Corpus BLEU on detokenised text, with the signature that makes it comparable."""

    def tally(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Tally:
        from sacrebleu.metrics.bleu import BLEU

        bleu = BLEU(force=True)  # only silences a warning about outputs that look tokenised
        tally = sacrebleu_tally("bleu", bleu, outputs, references)
        return replace(tally, signatures={"bleu_signature": str(bleu.get_signature())})


class Chrf(CountedMetric):
    """Corpus chrF: character 6-grams, with recall weighted twice."""

    def tally(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Tally:
        from sacrebleu.metrics.chrf import CHRF

        return sacrebleu_tally("chrf", CHRF(), outputs, references)


class ExactMatch(CountedMetric):
    """The share of outputs that equal one of their references, apart from the amount of white space."""

    def tally(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Tally:
        check_aligned(outputs, references)
        matches = [
            (any(output.split() == choice.split() for choice in choices), 1)
            for output, *choices in zip(outputs, *references, strict=True)
        ]
        return share("exact_match", matches)
