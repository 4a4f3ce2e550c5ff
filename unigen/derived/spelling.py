"""The likeliest known word for a misspelt one, by its edits and its neighbours."""

import re
from collections import defaultdict
from functools import cached_property, lru_cache

from unigen.ngrams.words import END, START, UNKNOWN, WordModel

# A word is listed; a listed one with a regular affix; like none that is; one edit from one; further.
KNOWN, DERIVED, STRANGE, NEAR, FAR = range(5)
SHORTEST, LONGEST = 3, 24
EDIT_COST, VOWEL_COST, SPLIT_COST = 6.0, 4.0, 7.0  # in nats
_AFFIXES = [
    (re.compile(pattern), ending)
    for pattern, ending in (
        ("(?:s|ly|ness|ers?|ed|ing)$", ""),
        ("(?:e[dr]|ers|ing)$", "e"),
        ("ie[sdr]$", "y"),
        (r"(.)\1(?:ed|ing)$", r"\1"),
        ("^(?:un|re|non)", ""),
    )
]
_VOWELS = str.maketrans("", "", "aeiouy")


def _skeleton(word: str) -> str:
    """Its consonants, with doubles written once. Learners mostly get these right."""
    consonants = word.translate(_VOWELS)
    return "".join(own for own, before in zip(consonants, f" {consonants}", strict=False) if own != before)


class Speller:
    def __init__(self, model: WordModel) -> None:
        self.model = model
        self.candidates = lru_cache(maxsize=2**16)(self._candidates)

    @cached_property
    def _by_start(self) -> dict[tuple[str, int], list[str]]:
        groups = defaultdict(list)
        for word in filter(str.isalpha, self.model.ids):
            groups[word[0], len(word)].append(word)
        return dict(groups)

    def _candidates(self, word: str) -> list[tuple[str, int, float]]:
        """A lower-case word's corrections, which begin with its first or second letter; edits; cost."""
        from rapidfuzz import process
        from rapidfuzz.distance import OSA

        most, known = 1 if len(word) < 4 else 2 if len(word) < 8 else 3, self.model.ids
        found = []
        for key in ((start, len(word) + more) for start in dict.fromkeys(word[:2]) for more in range(-2, 3)):
            group = self._by_start.get(key, ())
            for other, edits, _ in process.extract(
                word, group, scorer=OSA.distance, score_cutoff=most, limit=4
            ):
                found.append(
                    (other, edits, edits * (VOWEL_COST if _skeleton(other) == _skeleton(word) else EDIT_COST))
                )
        halves = ((word[:cut], word[cut:]) for cut in range(1, len(word) - 1))
        return found + [
            (f"{left} {right}", 2, SPLIT_COST) for left, right in halves if left in known and right in known
        ]

    def _is_doubtful(self, word: str) -> bool:
        is_plain = word.isalpha() and word[1:].islower()  # inner capitals are a name's or an acronym's
        return SHORTEST <= len(word) <= LONGEST and is_plain and self.model.id_of(word) == UNKNOWN

    def _is_derived(self, word: str) -> bool:
        stems = (pattern.sub(ending, word) for pattern, ending in _AFFIXES)
        return any(len(stem) >= SHORTEST and stem in self.model.ids for stem in stems)

    def hint(self, word: str) -> int:
        if not self._is_doubtful(word):
            return KNOWN
        if self._is_derived(word.lower()):
            return DERIVED
        fewest = min((edits for _, edits, _ in self.candidates(word.lower())), default=0)
        return (STRANGE, NEAR, FAR)[min(fewest, 2)]

    def correct(self, before: str, word: str, after: str) -> str | None:
        """In lower case. `before` and `after` are empty at a sentence's ends."""
        id_of = self.model.id_of
        left, right = id_of(before) if before else START, id_of(after) if after else END
        ranked = (
            (self.model.score(left, *map(id_of, other.split()), right) - cost, other)
            for other, _, cost in (self.candidates(word.lower()) if self._is_doubtful(word) else ())
        )
        return max(ranked, default=(0.0, None))[1]
