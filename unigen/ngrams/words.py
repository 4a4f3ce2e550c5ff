"""An n-gram model of lower-case words, small enough to fit whenever a task needs one."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from unigen.ngrams.kneser_ney import estimate
from unigen.ngrams.table import NO_HISTORY, Ngrams

START, END, UNKNOWN = range(3)
MARKERS = ("<s>", "</s>", "<unk>")


class WordModel:
    def __init__(self, table: Ngrams) -> None:
        self.table = table
        self.ids = {word: number for number, word in enumerate(table.words)}

    @classmethod
    def fit(cls, sentences: Iterable[Sequence[str]], order: int, *, known: Iterable[str] = ()) -> WordModel:
        """A word that occurs once counts as unknown, unless it is `known`."""
        lowered = [[word.lower() for word in sentence] for sentence in sentences]
        counts = Counter(word for sentence in lowered for word in sentence)
        words = list(
            dict.fromkeys([*MARKERS, *(word for word, count in counts.most_common() if count > 1), *known])
        )
        ids = {word: number for number, word in enumerate(words)}
        text = [own for row in lowered for own in (START, *(ids.get(word, UNKNOWN) for word in row), END)]
        table = estimate(np.array(text), len(words), START, order)
        return cls(Ngrams(table.keys, table.log_probabilities, table.backoffs, table.sizes, words))

    @classmethod
    def load(cls, path: Path) -> WordModel:
        return cls(Ngrams.load(path))

    def id_of(self, word: str) -> int:
        return self.ids.get(word.lower(), UNKNOWN)

    def score(self, first: int, *following: int) -> float:
        """The log-probability of the ids that follow the first."""
        history, total = self.table.follow(NO_HISTORY, first)[0], 0.0
        for symbol in following:
            history, log_probability = self.table.follow(history, symbol)
            total += log_probability
        return total
