"""Agreement with references: sacreBLEU's metrics at their defaults, and exact match."""

from collections.abc import Sequence

from unigen.metrics.base import Scores, check_aligned, percent


class Bleu:
    """Corpus BLEU on detokenised text, with the signature that makes it comparable."""

    def __call__(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Scores:
        from sacrebleu.metrics.bleu import BLEU

        check_aligned(outputs, references)
        bleu = BLEU(force=True)  # only silences a warning about outputs that look tokenised
        score = bleu.corpus_score(outputs, references).score
        return {"bleu": score, "bleu_signature": str(bleu.get_signature())}


class Chrf:
    """Corpus chrF: character 6-grams, with recall weighted twice."""

    def __call__(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Scores:
        from sacrebleu.metrics.chrf import CHRF

        check_aligned(outputs, references)
        return {"chrf": CHRF().corpus_score(outputs, references).score}


class ExactMatch:
    """The share of outputs that equal one of their references, apart from the amount of white space."""

    def __call__(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Scores:
        check_aligned(outputs, references)
        matches = sum(
            any(output.split() == choice.split() for choice in choices)
            for output, *choices in zip(outputs, *references, strict=True)
        )
        return {"exact_match": percent(matches, len(outputs))}
