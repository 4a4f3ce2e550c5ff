"""SQuAD's exact match and F1."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from unigen.metrics.base import Scores, check_aligned

_WITHOUT_MARKS = str.maketrans("", "", string.punctuation)


def _words(answer: str) -> list[str]:
    return re.sub(r"\b(?:a|an|the)\b", " ", answer.lower().translate(_WITHOUT_MARKS)).split()


def _f1(found: list[str], gold: list[str]) -> float:
    shared = (Counter(found) & Counter(gold)).total()
    return shared and 2 * shared / (len(found) + len(gold))


class AnswerScores:
    """Each answer against its best reference, without case, punctuation or articles."""

    def __call__(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Scores:
        check_aligned(outputs, references)
        rows = [list(map(_words, row)) for row in zip(outputs, *references, strict=True)]
        return {
            "exact_match": 100 * fmean(found in choices for found, *choices in rows),
            "f1": 100 * fmean(max(_f1(found, gold) for gold in choices) for found, *choices in rows),
        }
