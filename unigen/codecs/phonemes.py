"""Text as the phonemes and pauses to speak, among marks that take no time."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.base import TokenCodec
from unigen.console import note
from unigen.errors import RowTooLong, UserError
from unigen.synthesis import espeak

FILE = "phonemes.json"
SPECIAL = ("<pad>", "<unk>", "<s>", "</s>", "<mask>", "<blank>")
SENTENCE_END = "</s>"
MARKS = (" ", "ˈ", "ˌ")  # between words, and before a stressed vowel
PAUSES = ("_", ",", ".", "?")  # before a sentence, inside it, and after it
_PAUSE_FOR = {".": ".", "!": ".", "…": ".", "?": "?"}
# eSpeak writes some vowels and what follows them as one unit, each too rare to learn from a small corpus.
_PARTS = re.compile(r"[ˈˌ]|.+(?=[ɹlɚə]$)|.+")
CHARACTERS_PER_TOKEN = 2  # no text in words is this sparse, so a longer one is refused unread


@lru_cache(maxsize=64)  # a row's streams ask for the same text in turn
def symbols_of(text: str, accent: str) -> tuple[str, ...]:
    symbols: list[str] = []
    clauses = espeak.clauses(text, accent)
    for number, (words, ending) in enumerate(clauses, start=1):
        if not symbols or symbols[-1] in _PAUSE_FOR.values():
            symbols += [SENTENCE_END, "_"] if symbols else ["_"]
        for word in words:
            symbols += [" ", *(part for unit in word for part in _PARTS.findall(unit))]
        if ending or number == len(clauses):
            symbols.append(_PAUSE_FOR.get(ending, "." if number == len(clauses) else ","))
    return tuple(symbols)


class PhonemeCodec(TokenCodec):
    """The id `end` parts a row's sentences."""

    pad, unknown, start, end, mask, blank = range(len(SPECIAL))

    def __init__(self, accent: str, max_tokens: int) -> None:
        self.accent = accent
        self.max_tokens = max_tokens
        self._reported: set[str] = set()
        self._use([*SPECIAL, *MARKS, *PAUSES])

    def _use(self, symbols: list[str]) -> None:
        self.symbols, self.size = symbols, len(symbols)
        self.ids = {symbol: number for number, symbol in enumerate(symbols)}
        timeless = {*SPECIAL, *MARKS} - {symbols[self.unknown]}
        self.spoken = np.array([symbol not in timeless for symbol in symbols])
        """(size,) which ids take time."""

    def fit(self, values: Iterable[Any]) -> None:
        short = (text for text in values if len(text) <= CHARACTERS_PER_TOKEN * self.max_tokens)
        found = {symbol for text in short for symbol in symbols_of(text, self.accent)}
        self._use([*self.symbols, *sorted(found.difference(self.symbols))])

    def save(self, folder: Path) -> None:
        (folder / FILE).write_text(json.dumps(self.symbols, ensure_ascii=False), encoding="utf-8")

    def load(self, folder: Path) -> None:
        self._use(json.loads((folder / FILE).read_bytes()))

    def encode(self, value: Any) -> NDArray[np.int64]:
        if not isinstance(value, str):
            raise UserError(f"expected text, not {type(value).__name__}")
        limit = f"task.max_tokens={self.max_tokens}"
        if len(value) > CHARACTERS_PER_TOKEN * self.max_tokens:
            raise RowTooLong(f"the text has {len(value)} characters, too many for {limit}; split it")
        ids = [self._id_of(symbol) for symbol in symbols_of(value, self.accent)]
        if len(ids) > self.max_tokens:
            raise RowTooLong(f"the text has {len(ids)} phonemes and marks, more than {limit}; split it")
        return np.array(ids, np.int64)

    def _id_of(self, symbol: str) -> int:
        """A phoneme that training never had becomes the known one that it starts with, such as ɛ for ɛ̃."""
        known = next((symbol[:n] for n in range(len(symbol), 0, -1) if symbol[:n] in self.ids), None)
        if known != symbol and symbol not in self._reported:
            self._reported.add(symbol)
            fate = f"is spoken as /{known}/" if known else "will be unclear"
            note(f"The phoneme /{symbol}/ was not in the training data, and {fate}.")
        return self.ids[known] if known else self.unknown

    def decode(self, array: NDArray[Any]) -> list[str]:
        """Those symbols of a row that take time: its phonemes and pauses."""
        return [self.symbols[number] for number in array[self.spoken[array]]]
