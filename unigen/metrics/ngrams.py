"""Scores on word n-grams: low-order BLEU and diversity for dialogue, CIDEr for captions."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from unigen.metrics.base import CountedMetric, Scores, Tally, check_aligned, percent
from unigen.metrics.overlap import sacrebleu_tally
from unigen.text.tokenised import tokenise

type Counts = Counter[tuple[str, ...]]

CIDER_ORDER, CIDER_SPREAD = 4, 6.0


def ngrams(words: Sequence[str], order: int) -> Counts:
    return Counter(zip(*(words[skip:] for skip in range(order)), strict=False))


@dataclass(frozen=True, slots=True)
class CaselessBleu(CountedMetric):
    """Corpus BLEU in lower case, up to this order."""

    name: str = "bleu"
    order: int = 4

    def tally(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Tally:
        from sacrebleu.metrics.bleu import BLEU

        return sacrebleu_tally(
            self.name, BLEU(lowercase=True, force=True, max_ngram_order=self.order), outputs, references
        )


class Distinct:
    """The share of the outputs' words, and of their pairs of words, that differ from all the others."""

    def __call__(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Scores:
        rows, scores = [tokenise(output.lower()) for output in outputs], dict[str, float | str]()
        for order in (1, 2):
            counts = Counter(gram for row in rows for gram in ngrams(row, order).elements())
            scores[f"distinct{order}"] = percent(len(counts), counts.total())
        return scores


class SelfBleu:
    """The mean BLEU of each output, with all the others as its references. High is alike."""

    def __call__(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Scores:
        from sacrebleu.metrics.bleu import BLEU

        rows = [tokenise(output.lower()) for output in outputs]
        if len(rows) < 2:
            return {}
        matches = zip(*(self._matches(rows, order) for order in range(1, 5)), strict=True)
        sizes, scores = Counter(map(len, rows)), []
        for words, own in zip(rows, matches, strict=True):
            others = (size for size, count in sizes.items() if count > (size == len(words)))
            nearest = min(others, key=lambda size: (abs(size - len(words)), size))
            totals = [max(0, len(words) - skip) for skip in range(4)]
            scores.append(BLEU.compute_bleu(list(own), totals, len(words), nearest, "exp", None, True).score)
        return {"self_bleu": fmean(scores)}

    @staticmethod
    def _matches(rows: Sequence[Sequence[str]], order: int) -> list[int]:
        """An n-gram's two highest counts are enough to know its highest in any row but one."""
        counted, highest = [ngrams(words, order) for words in rows], dict[tuple[str, ...], list[int]]()
        for gram, count in (pair for counts in counted for pair in counts.items()):
            highest[gram] = sorted([*highest.get(gram, [0]), count])[-2:]
        return [sum(min(count, highest[gram][0]) for gram, count in counts.items()) for counts in counted]


def _caption_words(text: str) -> list[str]:
    return [word for word in tokenise(text.lower()) if word.strip("'\"`.?!,:;-")]


class Cider:
    """CIDEr-D as the COCO scorer computes it, times 100. The references of the whole set give the weights."""

    def __call__(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Scores:
        check_aligned(outputs, references)
        rows = [  # a row with fewer references than others repeats its first, or has blanks
            list(
                map(_caption_words, (output, first, *(own for own in others if own.strip() and own != first)))
            )
            for output, first, *others in zip(outputs, *references, strict=True)
        ]
        return {"cider": 1000 * fmean(self._mean(rows, order) for order in range(1, CIDER_ORDER + 1))}

    @staticmethod
    def _mean(rows: Sequence[Sequence[Sequence[str]]], order: int) -> float:
        counted = [[ngrams(words, order) for words in row] for row in rows]
        spread = Counter(gram for _, *own in counted for gram in set().union(*own))
        similarities = []
        for (output, *choices), counts in zip(rows, counted, strict=True):
            mine, *theirs = (
                {gram: count * math.log(len(rows) / max(1, spread[gram])) for gram, count in own.items()}
                for own in counts
            )
            total = 0.0
            for words, other in zip(choices, theirs, strict=True):
                shared = sum(
                    min(weight, other[gram]) * other[gram] for gram, weight in mine.items() if gram in other
                )
                penalty = math.exp(-((len(output) - len(words)) ** 2) / (2 * CIDER_SPREAD**2))
                total += shared and penalty * shared / math.hypot(*mine.values()) / math.hypot(
                    *other.values()
                )
            similarities.append(total / max(1, len(choices)))
        return fmean(similarities)
