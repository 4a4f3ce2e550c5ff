"""N-gram language models that score a search's hypotheses, one token of the target codec at a time."""

import hashlib
import re
from array import array
from bisect import bisect_left
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, Protocol
from unicodedata import category

import numpy as np
from safetensors import SafetensorError

from unigen.codecs.base import TokenCodec
from unigen.console import note
from unigen.data.lines import read_lines
from unigen.errors import UserError
from unigen.ngrams.arpa import END, START, UNKNOWN, is_arpa, read_arpa
from unigen.ngrams.kneser_ney import estimate
from unigen.ngrams.table import NO_HISTORY, History, Ngrams

ORDER = 5
REMEMBERED = 2**17  # recent steps; a search asks for the same ones again and again
SPELLING = -1.0  # for each character of an unknown word, or running words together would pay
WORTH_CACHING = 100_000  # bytes
CACHE_FORMAT = 1
KENLM_BINARY = b"mmap lm "


class LanguageModel(Protocol):
    """The scores of a sentence's tokens and of its end add up to its natural log-probability."""

    @property
    def start(self) -> Hashable: ...

    @property
    def extend(self) -> Callable[[Any, int], tuple[Hashable, float]]:
        """`extend(state, token)` gives the next state and the token's score."""

    def end(self, state: Any) -> float: ...


class TokenScorer:
    """N-grams over the codec's own ids."""

    def __init__(self, ngrams: Ngrams, codec: TokenCodec) -> None:
        self.extend = lru_cache(REMEMBERED)(ngrams.follow)
        self.start = ngrams.follow(NO_HISTORY, codec.start)[0]
        self._end = codec.end

    def end(self, state: History) -> float:
        return self.extend(state, self._end)[1]


type Spelling = tuple[History, bytes, float]
"""The finished words, the word being written, and what has been charged for it so far."""


class WordScorer:
    """N-grams over words. An unfinished word is charged as the commonest word that it may become, and
    the difference is settled when it ends, so that hypotheses compare fairly in the middle of words."""

    def __init__(self, ngrams: Ngrams, codec: TokenCodec) -> None:
        self._ngrams, self._spelling = ngrams, codec.spelling
        self._ids = {word: symbol for symbol, word in enumerate(ngrams.words)}
        unigrams = ngrams.log_probabilities[1 : 1 + len(self._ids)]
        self._folded = {ngrams.words[at].casefold(): at for at in unigrams.argsort(kind="stable").tolist()}
        self._sorted = sorted(self._folded)
        self._unigrams = unigrams[[self._folded[word] for word in self._sorted]]
        self.start: Spelling = (ngrams.follow(NO_HISTORY, self._ids[START])[0], b"", 0.0)
        self.extend = lru_cache(REMEMBERED)(self._extend)

    def _extend(self, state: Spelling, token: int) -> tuple[Spelling, float]:
        history, begun, charged = state
        *finished, begun = re.split(rb"\s", begun + self._spelling(token))
        total = -charged
        for word in finished:
            history, score = self._read(history, word.decode(errors="replace"))
            total += score
        charged = self._outlook(history, begun.decode(errors="ignore"))  # its last character may be partial
        return (history, begun, charged), total + charged

    def end(self, state: Spelling) -> float:
        history, begun, charged = state
        history, score = self._read(history, begun.decode(errors="replace"))
        return score - charged + self._ngrams.follow(history, self._ids[END])[1]

    def _outlook(self, history: History, begun: str) -> float:
        if not begun:
            return 0.0
        first, last = (bisect_left(self._sorted, begun.casefold() + tail) for tail in ("", "\U0010ffff"))
        return float(self._unigrams[first:last].max()) if first < last else self._read(history, begun)[1]

    def _find(self, word: str) -> int | None:
        return self._ids.get(word, self._folded.get(word.casefold()))

    def _read(self, history: History, written: str) -> tuple[History, float]:
        """Score what stands between two spaces. Word lists are often of one case, and have punctuation
        split off or removed, so look for a word in those forms too."""
        parts = [written]
        if self._find(written) is None:
            word = written.strip("".join(mark for mark in written if _is_punctuation(mark)))
            before, _, after = written.partition(word) if word else (written, "", "")
            parts = [part for part in (*before, word, *after) if part == word or self._find(part) is not None]
        total = 0.0
        for part in filter(None, parts):
            if (symbol := self._find(part)) is None:
                symbol, total = self._folded[UNKNOWN], total + SPELLING * len(part)
            history, score = self._ngrams.follow(history, symbol)
            total += score
        return history, total


def _is_punctuation(character: str) -> bool:
    return category(character).startswith("P")


def find_language_model(path: str | PathLike[str]) -> Path:
    """The checks that need no vocabulary."""
    file = Path(path)
    if not file.is_file():
        raise UserError(
            f"{file}: no such file; a language model is an ARPA file, or text to estimate one from"
        )
    with suppress(OSError), file.open("rb") as stream:  # reading it as text says what is wrong
        if stream.read(len(KENLM_BINARY)) == KENLM_BINARY:
            raise UserError(f"{file} is in KenLM's binary format; give the ARPA file that it was built from")
    return file


def open_language_model(
    path: str | PathLike[str], codec: TokenCodec, order: int | None = None
) -> LanguageModel:
    """An ARPA file's model of words, or one of `order` tokens estimated from a file of sentences."""
    file = find_language_model(path)
    if is_arpa(file):
        if order is not None:
            raise UserError(f"{file} is an ARPA file, which has its own order; leave out lm_order")
        return WordScorer(_cached(file, b"", lambda: read_arpa(file)), codec)
    order = order or ORDER
    settings = repr((order, codec.start, *map(codec.spelling, range(codec.size)))).encode()
    return TokenScorer(_cached(file, settings, lambda: _estimate(file, codec, order)), codec)


def _estimate(file: Path, codec: TokenCodec, order: int) -> Ngrams:
    text = array("i")
    for number, line in enumerate(read_lines(file), 1):
        try:
            ids = codec.encode(line).tolist()
        except UserError as error:
            raise UserError(f"{file}:{number}: {error}") from None
        if ids:
            text.extend([codec.start, *ids, codec.end])
    if not text:
        raise UserError(f"{file} holds no text to estimate a language model from")
    return estimate(np.asarray(text), codec.size, codec.start, order)


def _cached(file: Path, settings: bytes, make: Callable[[], Ngrams]) -> Ngrams:
    status = file.stat()
    if status.st_size < WORTH_CACHING:
        return make()
    from platformdirs import user_cache_path

    identity = (CACHE_FORMAT, file.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    key = hashlib.sha256(repr(identity).encode() + settings).hexdigest()[:32]
    cache = user_cache_path("unigen") / "language-models" / f"{key}.safetensors"
    with suppress(OSError, SafetensorError):
        return Ngrams.load(cache)
    note(f"Building the language model from {file}; this happens once.")
    ngrams = make()
    try:
        ngrams.save(cache)
    except (OSError, SafetensorError) as error:
        note(f"It cannot be kept in {cache.parent}, so it will be built again: {error}")
    return ngrams
