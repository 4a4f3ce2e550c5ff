"""Cutting a target's subwords into typed chunks."""

import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from unigen.codecs.base import TokenCodec
from unigen.data.parses import parse, squeeze


class Chunk(NamedTuple):
    type: int | str | None  # the marker that opens it, a constituent's label, or neither
    size: int  # subwords


def _split(size: int, longest: int) -> Iterator[int]:
    return (min(longest, size - start) for start in range(0, size, longest))


class MarkerChunker:
    """Opens a chunk at each run of markers: the commonest words, most of which are function words."""

    def __init__(self, codec: TokenCodec) -> None:
        self.codec = codec

    @cached_property
    def _openers(self) -> set[int]:
        """The ids that begin a word or are punctuation."""
        doubled = (self.codec.decode(np.array([token, token])) for token in range(self.codec.size))
        return {
            token
            for token, text in enumerate(doubled)
            if text and (any(map(str.isspace, text)) or unicodedata.category(text[0]).startswith("P"))
        }

    def _words(self, ids: Sequence[int]) -> list[Sequence[int]]:
        starts = [at for at, token in enumerate(ids) if not at or token in self._openers]
        return [ids[start:end] for start, end in pairwise([*starts, len(ids)])]

    def commonest(self, targets: Iterable[Sequence[int]], count: int) -> tuple[int, ...]:
        """The ids of the commonest words that are one subword."""
        counts = Counter(word[0] for ids in targets for word in self._words(ids) if len(word) == 1)
        return tuple(token for token, _ in counts.most_common(count))

    def cut(self, ids: Sequence[int], markers: Sequence[int], longest: int) -> list[Chunk]:
        chunks: list[Chunk] = []
        after_marker = False
        for word in self._words(ids):
            marks = len(word) == 1 and word[0] in markers
            if chunks and (after_marker or not marks) and chunks[-1].size + len(word) <= longest:
                chunks[-1] = Chunk(chunks[-1].type, chunks[-1].size + len(word))
            else:
                chunks += (Chunk(word[0] if marks else None, size) for size in _split(len(word), longest))
            after_marker = marks
        return chunks


class ParseChunker:
    """Walks a target's parse from the top, and takes each constituent that is short enough."""

    def __init__(self, codec: TokenCodec, lines: Mapping[str, str]) -> None:
        self.codec = codec
        self.lines = lines  # by their squeezed text

    def _text(self, ids: Sequence[int]) -> str:
        return squeeze(self.codec.decode(np.array(ids, np.int64)))

    def knows(self, ids: Sequence[int]) -> bool:
        return self._text(ids) in self.lines

    def cut(self, ids: Sequence[int], longest: int) -> list[Chunk] | None:
        """None for a target that has no parse."""
        if (line := self.lines.get(self._text(ids))) is None:
            return None
        text, constituents = parse(line)
        # A subword goes with the word of its first character. Half of a character in bytes decodes as U+FFFD.
        before = (len(self._text(ids[:at]).rstrip("\ufffd")) for at in range(len(ids)))
        firsts = [min(count, len(text) - 1) for count in accumulate(before, max)]
        chunks: list[Chunk] = []
        covered = 0
        for part in constituents:
            start, end = bisect_left(firsts, part.start), bisect_left(firsts, part.end)
            if start == covered and (part.is_word or end - start <= longest):
                chunks += (Chunk(part.label, size) for size in _split(end - start, longest))
                covered = end
        return chunks
