"""A request's terms and draft as one stream: the tokens to start from, each with a pin."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.base import Codec, TokenCodec
from unigen.text.words import is_unspaced

CONSTRAINTS = "constraints"
"""The stream's name in a batch. Its values are (batch, time, 2): a token, and its pin."""

CONTROLS = "controls"
"""The key under which a request carries its `Controls`."""

LAID_OUT = ("terms", "template", "length")
"""The controls that a canvas search meets with a layout."""

FREE, TERM_START, TERM_REST = range(3)  # pins
NEW_WORD, PUNCTUATION, GLUED = range(3)  # what a token does to the word before it

_INSIDE_WORDS = "'’/&@"


@dataclass(frozen=True, slots=True)
class Controls:
    terms: tuple[str, ...] = ()
    draft: str = ""
    template: str = ""
    length: int | None = None  # in words
    attribute: tuple[str, ...] = ()

    @property
    def lays_out(self) -> bool:
        return any(getattr(self, name) for name in LAID_OUT)


def _closes(mark: str) -> bool:
    return unicodedata.category(mark) in ("Po", "Pe", "Pi", "Pf")


def _joint(text: str) -> int:
    if not text:
        return GLUED
    if text[0].isspace() or is_unspaced(text[0]):
        return NEW_WORD
    return PUNCTUATION if all(map(_closes, text)) and text[0] not in _INSIDE_WORDS else GLUED


def _whole_words(term: str, text: str) -> Iterator[range]:
    """Where the text has the term, and not as part of a longer word."""
    for match in re.finditer(f"(?={re.escape(term)})", text):
        start, end = match.start(), match.start() + len(term)
        before = text[start - 1] if start else " "
        after = next((mark for mark in text[end:] if not _closes(mark)), " ")
        inside = before == "-" or unicodedata.category(before)[0] in "LMN"
        opens = not inside or is_unspaced(before) or is_unspaced(text[start])
        if opens and (_joint(after) == NEW_WORD or is_unspaced(text[end - 1])):
            yield range(start, end)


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
        """Pin each term where the draft has it. Any other goes before the next term, or any final marks."""
        draft = self.text.encode(value.draft)
        terms = [self.text.encode(term) for term in value.terms]
        pins, found = self._pin(draft, terms)
        row, before = np.stack([draft, pins], axis=1), len(draft)
        while before and pins[before - 1] == FREE and joints(self.text)[draft[before - 1]] == PUNCTUATION:
            before -= 1
        places, additions = [], []
        for number, term in enumerate(terms):
            if number not in found:
                places += [next((found[n] for n in sorted(found) if n > number), before)] * len(term)
                additions.append(np.stack([term, _pins(term)], axis=1))
        return np.insert(row, places, np.concatenate(additions), axis=0) if additions else row

    def _pin(self, draft: NDArray[Any], terms: list[NDArray[Any]]) -> tuple[NDArray[Any], dict[int, int]]:
        """The draft's pins, and the place of each term that it has. Longer terms choose first."""
        text, words = self.text.decode(draft), [self.text.decode(term) for term in terms]
        prefixes = (self.text.decode(draft[:count]) for count in range(len(draft) + 1) if terms)
        cuts: dict[int, int] = {}  # from characters to tokens, wherever both end
        for count, prefix in enumerate(prefixes):
            if text.startswith(prefix):
                cuts.setdefault(len(prefix), count)
        pins, found = np.full(len(draft), FREE), {}
        taken: set[int] = set()
        for number in sorted(range(len(words)), key=lambda number: -len(words[number])):
            if span := next(filter(taken.isdisjoint, _whole_words(words[number], text)), None):
                taken.update(span)
                # The space and marks before it go with it, so that no deletion joins it to another word.
                first = len(re.sub(r" ?[^\w\s]*\Z", "", text[: span.start]))
                start = cuts[max(cut for cut in cuts if cut <= first)]
                end = self._past_glued(draft, cuts[min(cut for cut in cuts if cut >= span.stop)])
                pins[start], pins[start + 1 : end] = max(pins[start], TERM_START), TERM_REST
                found[number] = start
        starts = np.flatnonzero(pins == TERM_START)  # terms that share a token are pinned as one
        return pins, {number: int(starts[starts <= place][-1]) for number, place in found.items()}

    def _past_glued(self, draft: NDArray[Any], end: int) -> int:
        """Decoding would remove a mark in bytes after a term as an ending, so the pin covers it."""
        kinds = takewhile(lambda kind: kind != NEW_WORD, joints(self.text)[draft[end:]])
        return max((place for place, kind in enumerate(kinds, end + 1) if kind == GLUED), default=end)

    def decode(self, array: NDArray[Any]) -> Any:
        return self.text.decode(array[:, 0])

    def probe(self, tokens: int) -> NDArray[np.int64]:
        return np.stack([self.text.probe(tokens), np.full(tokens, FREE)], axis=1)


def _pins(term: NDArray[Any]) -> list[int]:
    return [TERM_START] + [TERM_REST] * (len(term) - 1)
