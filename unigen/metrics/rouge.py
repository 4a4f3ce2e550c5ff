"""ROUGE as rouge-score computes it, with stemming."""

import re
from collections.abc import Sequence
from functools import lru_cache
from statistics import fmean

from unigen.metrics.base import Scores, check_aligned
from unigen.text.sentences import sentence_spans
from unigen.text.words import word_texts

KINDS = ("rouge1", "rouge2", "rougeL", "rougeLsum")


class _Words:
    """rouge-score's own tokens for ASCII. It would drop every other letter, and give Russian a zero."""

    def __init__(self) -> None:
        from nltk.stem.porter import PorterStemmer

        self.stem = lru_cache(maxsize=2**16)(PorterStemmer().stem)

    def tokenize(self, text: str) -> list[str]:
        words = (word for word in word_texts(re.sub(r"['’_.,:]", " ", text.lower())) if word[0].isalnum())
        return [self.stem(word) if len(word) > 3 else word for word in words]


def _by_sentence(text: str) -> str:
    return "\n".join(text[start:end] for start, end in sentence_spans(text))


class Rouge:
    """The mean F-measure over rows, each against its best reference."""

    def __call__(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Scores:
        from rouge_score.rouge_scorer import RougeScorer

        check_aligned(outputs, references)
        scorer = RougeScorer(KINDS, tokenizer=_Words())
        rows = [
            scorer.score_multi(list(map(_by_sentence, choices)), _by_sentence(output))
            for output, *choices in zip(outputs, *references, strict=True)
        ]
        return {kind: 100 * fmean(row[kind].fmeasure for row in rows) for kind in KINDS}
