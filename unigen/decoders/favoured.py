"""Words for a beam search to favour, however the vocabulary spells them."""

import unicodedata
from codecs import utf_8_decode
from collections.abc import Hashable, Iterable
from functools import lru_cache

from unigen.codecs.base import TokenCodec
from unigen.decoders.language_model import REMEMBERED, LanguageModel
from unigen.text.words import is_unspaced

FAVOURED = "favoured"
"""The key under which a request carries its terms to such a search."""

MOST_LETTERS = 8  # a longer term earns no more, or a long one could be read into anything


def _key(text: str) -> str:
    """Letter case and punctuation do not count."""
    letters = unicodedata.normalize("NFC", text.casefold()).replace("’", "'")
    return "".join(own if own == "'" or unicodedata.category(own)[0] in "LMN" else " " for own in letters)


def plain(term: str) -> str:
    return " ".join(_key(term).split())


class FavouredWords:
    """Pays for each letter of a term as it is spelt, and takes that back if the term is not finished.

    A state is the end of the text that may yet become a term, with the bytes of any unfinished character.
    """

    def __init__(self, terms: Iterable[str], codec: TokenCodec, reward: float) -> None:
        self._codec, self._reward = codec, reward
        keys = filter(None, map(plain, terms))
        self._terms = {
            " " * (not is_unspaced(key[0])) + key + " " * (not is_unspaced(key[-1])) for key in keys
        }
        self._advances: dict[str, float] = {"": 0.0}  # for each start of a term that is not all of it
        for term in self._terms:
            for size in range(1, len(term)):
                share = self._worth(term) * len(term[:size].strip()) / len(term.strip())
                self._advances[term[:size]] = max(share, self._advances.get(term[:size], 0.0))
        self.start: Hashable = (" " if " " in self._advances else "", b"")
        self.extend = lru_cache(REMEMBERED)(self._extend)

    def _worth(self, term: str) -> float:
        return self._reward * min(len(term.strip()), MOST_LETTERS)

    def _read(self, begun: str, text: str) -> tuple[str, float]:
        earned = -self._advances[begun]
        for letter in _key(text):
            if not (letter == " " and begun.endswith(" ")):
                endings = [(begun + letter)[start:] for start in range(len(begun) + 2)]
                earned += sum(map(self._worth, self._terms.intersection(endings)))
                begun = next(filter(self._advances.__contains__, endings))
        return begun, earned + self._advances[begun]

    def _extend(self, state: tuple[str, bytes], token: int) -> tuple[Hashable, float]:
        begun, pending = state
        text, used = utf_8_decode(spelt := pending + self._codec.spelling(token), "replace", False)
        begun, earned = self._read(begun, text)
        return (begun, spelt[used:]), earned

    def end(self, state: tuple[str, bytes]) -> float:
        begun, earned = self._read(state[0], " ")
        return earned - self._advances[begun]


class Sum:
    """A weighted language model and another, as one."""

    def __init__(self, first: LanguageModel, weight: float, second: LanguageModel) -> None:
        self._first, self._weight, self._second = first, weight, second
        self.start = (first.start, second.start)

    def extend(self, state: tuple[Hashable, Hashable], token: int) -> tuple[Hashable, float]:
        (first, weighed), (second, added) = (
            self._first.extend(state[0], token),
            self._second.extend(state[1], token),
        )
        return (first, second), self._weight * weighed + added

    def end(self, state: tuple[Hashable, Hashable]) -> float:
        return self._weight * self._first.end(state[0]) + self._second.end(state[1])
