"""Summaries without references: hill climbing over choices of the source's words (Schumann et al., 2020)."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from random import Random

from unigen.ngrams.words import END, START, WordModel
from unigen.text.words import Word, natural_gap, split_words

SIMILARITY_POWER = 12
RESTARTS, STEPS = 3, 15  # steps for each word of the summary
LEAD = 20.0  # a word this far into the text weighs 1/e in its meaning


def _content(text: str) -> list[Word]:
    """Words with the marks that are joined to them inside, as white space separates them."""
    words: list[Word] = []
    for word in split_words(text):
        if words and not word.gap:
            words[-1] = words[-1]._replace(text=words[-1].text + word.text)
        else:
            words.append(word)
    trimmed = (word._replace(text=word.text.strip('.,;:!?"“”()')) for word in words)
    return [word for word in trimmed if word.text]


class SearchTeacher:
    """Maximises fluency in both directions times similarity to the source, to the twelfth power."""

    def __init__(self, texts: Sequence[str], words: int) -> None:
        rows = [[word.text.lower() for word in _content(text)] for text in texts]
        self.size, self.rows = words, len(rows)
        self.forward, self.backward = WordModel.fit(rows, 2), WordModel.fit((row[::-1] for row in rows), 2)
        self.spread = Counter(word for row in rows for word in set(row))

    def objective(self, words: Sequence[str]) -> Callable[[Sequence[int]], float]:
        """The logarithm of the score of a choice of places, in order."""
        ahead, behind = ([*map(own.id_of, words), START, END] for own in (self.forward, self.backward))
        weights = [
            math.log1p(self.rows / max(1, self.spread[word.lower()])) * math.exp(-place / LEAD)
            for place, word in enumerate(words)
        ]

        @cache
        def link(left: int, right: int) -> float:  # -1 stands for the text's ends
            forward = self.forward.score(
                ahead[left] if left >= 0 else START, ahead[right] if right >= 0 else END
            )
            return forward + self.backward.score(
                behind[right] if right >= 0 else START, behind[left] if left >= 0 else END
            )

        def score(places: Sequence[int]) -> float:
            fluency = sum(link(*pair) for pair in pairwise([-1, *places, -1])) / (2 * len(places) + 2)
            # The cosine between the text's weighted bag of words and the summary's, but for a constant.
            return fluency + SIMILARITY_POWER * math.log(sum(weights[place] ** 2 for place in places)) / 2

        return score

    def search(self, words: Sequence[str]) -> list[int]:
        if len(words) <= self.size:
            return list(range(len(words)))
        score, random, found = self.objective(words), Random(0), []
        for restart in range(RESTARTS):
            order = random.sample(range(len(words)), len(words)) if restart else list(range(len(words)))
            best = score(sorted(order[: self.size]))
            for _ in range(STEPS * self.size):
                chosen, spare = random.randrange(self.size), random.randrange(self.size, len(words))
                trial = order.copy()
                trial[chosen], trial[spare] = order[spare], order[chosen]
                if (own := score(sorted(trial[: self.size]))) > best:
                    best, order = own, trial
            found.append((best, sorted(order[: self.size])))
        return max(found)[1]

    def __call__(self, text: str) -> str:
        words = [word.text for word in _content(text)]
        chosen = [words[place] for place in self.search(words)]
        return "".join(natural_gap(before, word) + word for before, word in pairwise(["", *chosen]))
