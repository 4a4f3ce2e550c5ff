"""A request's terms and draft as one stream: the tokens to start from, each with a pin."""

import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.base import Codec, TokenCodec

CONSTRAINTS = "constraints"
"""The stream's name in a batch. Its values are (batch, time, 2): a token, and its pin."""

FREE, TERM_START, TERM_REST = range(3)  # pins
NEW_WORD, PUNCTUATION, GLUED = range(3)  # what a token does to the word before it

_INSIDE_WORDS = "'’/&@"
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


@dataclass(frozen=True, slots=True)
class Controls:
    terms: tuple[str, ...] = ()
    draft: str = ""


def _joint(text: str) -> int:
    if not text:
        return GLUED
    if text[0].isspace() or unicodedata.name(text[0], "").startswith(_UNSPACED_SCRIPTS):
        return NEW_WORD
    closes = (unicodedata.category(mark) in ("Po", "Pe", "Pi", "Pf") for mark in text)
    return PUNCTUATION if all(closes) and text[0] not in _INSIDE_WORDS else GLUED


@lru_cache(maxsize=8)
def joints(codec: TokenCodec) -> NDArray[np.int64]:
    """(vocabulary,) what each token does to the word before it, found by decoding it after one."""
    word = codec.encode("a")
    known = len(codec.decode(word))
    found = np.array([_joint(codec.decode(np.append(word, token))[known:]) for token in range(codec.size)])
    found[list(codec.special)] = NEW_WORD
    return found


class ConstraintCodec(Codec):
    kind = "constraints"

    def __init__(self, text: TokenCodec) -> None:
        self.text = text

    def encode(self, value: Controls) -> NDArray[np.int64]:
        """Pin each term where the draft has it. Any other goes before the next term, or at the end."""
        draft = self.text.encode(value.draft)
        terms = [self.text.encode(term) for term in value.terms]
        pins, found = np.full(len(draft), FREE), {}
        for number in sorted(range(len(terms)), key=lambda number: -len(terms[number])):
            if (place := self._find(terms[number], draft, pins)) is not None:
                pins[place : place + len(terms[number])] = _pins(terms[number])
                found[number] = place
        row, before = np.stack([draft, pins], axis=1), len(draft)
        places, additions = [], []
        for number, term in enumerate(terms):
            if number not in found:
                places += [next((found[n] for n in sorted(found) if n > number), before)] * len(term)
                additions.append(np.stack([term, _pins(term)], axis=1))
        return np.insert(row, places, np.concatenate(additions), axis=0) if additions else row

    def _find(self, term: NDArray[Any], draft: NDArray[Any], pins: NDArray[Any]) -> int | None:
        """The first place where the draft has the term as whole words that no other term has taken."""
        for start in np.flatnonzero(draft == term[0]).tolist():
            end = start + len(term)
            if np.array_equal(draft[start:end], term) and (pins[start:end] == FREE).all():
                following = (joint for joint in joints(self.text)[draft[end:]] if joint != PUNCTUATION)
                if next(following, NEW_WORD) == NEW_WORD:
                    return int(start)
        return None

    def decode(self, array: NDArray[Any]) -> Any:
        return self.text.decode(array[:, 0])

    def probe(self, tokens: int) -> NDArray[np.int64]:
        return np.stack([self.text.probe(tokens), np.full(tokens, FREE)], axis=1)


def _pins(term: NDArray[Any]) -> list[int]:
    return [TERM_START] + [TERM_REST] * (len(term) - 1)
