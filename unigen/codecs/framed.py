"""What every codec of source text shares: a tag before the text, context after it, and masks inside it."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.base import TokenCodec
from unigen.errors import RowTooLong, UserError

LONGEST_PIECE = 16  # characters


class Gapped(str):
    """Text with a mask between each two of its `runs`. Only this type encodes to a mask; no spelling does."""

    runs: Sequence[str]

    def __new__(cls, runs: Sequence[str]) -> Self:
        text = super().__new__(cls, " _ ".join(runs).strip())
        text.runs = runs
        return text


class Framed(str):
    """To everything but a codec that frames, such as a metric or an untagged teacher, it is just its text."""

    tag: str | None  # a language, a style, a question
    context: Sequence[str]  # the nearest first

    def __new__(cls, text: str, tag: str | None = None, context: Sequence[str] = ()) -> Self:
        framed = super().__new__(cls, text)
        framed.tag, framed.context = tag, context
        return framed


class FramingCodec(TokenCodec):
    """Writes `tag <s> text </s> previous </s> the one before`.

    No text encodes to either marker, so none can forge a tag. They are in every vocabulary, so a model with
    tags or context can start from one without.
    """

    max_tokens: int
    room = 2**31
    """The most tokens that a model can read. Context ends there."""
    tagged = False
    context = 0

    def framing(self, *, tagged: bool = False, context: int = 0, rewrites: bool = False) -> Self:
        """`rewrites` says that the output follows the text alone, and the context only informs it."""
        self.tagged, self.context, self.has_context = tagged, context, rewrites and context > 0
        return self

    @abstractmethod
    def spell(self, text: str) -> list[int]:
        """The ids of plain text."""

    def too_long(self) -> RowTooLong:
        return RowTooLong(f"the text has more than task.max_tokens={self.max_tokens} tokens; split it")

    def _unframed(self, value: Any) -> list[int]:
        if not isinstance(value, str):
            raise UserError(f"expected text, not {type(value).__name__}")
        if not value or value.isspace():
            return []
        if len(value) <= self.max_tokens * LONGEST_PIECE:
            first, *others = value.runs if isinstance(value, Gapped) else [value]
            ids = self.spell(first)
            for run in others:
                ids += [self.mask, *self.spell(run)]
            if len(ids) <= self.max_tokens:
                return ids
        raise self.too_long()

    def _opening(self, text: str) -> list[int]:
        tag = text.tag if self.tagged and isinstance(text, Framed) else None
        return [*self._unframed(tag), self.start] if tag else []

    def encode(self, value: Any) -> NDArray[np.int64]:
        ids = self._unframed(value)
        if isinstance(value, Framed) and ids:
            ids = self._opening(value) + ids
            for earlier in value.context[: self.context]:
                with suppress(RowTooLong):  # it is reported as a row of its own
                    ids += [self.end, *self._unframed(earlier)][: max(0, self.room - len(ids))]
        return np.array(ids, np.int64)

    def frames_at(self, text: str, offsets: Sequence[int]) -> NDArray[np.int64]:
        """For places in a text, each one's token in the whole row, which may begin with a tag."""
        return self.tokens_at(text, offsets)[1] + len(self._opening(text))

    def tokens_at(self, text: str, offsets: Sequence[int]) -> tuple[list[int], NDArray[np.int64]]:
        """Plain text's ids; and for places in it, counted in characters, the number of each one's token."""
        ids = self.spell(text)
        sizes = [len(self.spelling(token)) for token in ids]
        ends = np.cumsum(sizes) + len(text.encode()) - sum(sizes)  # the first may add a space
        places = offsets if text.isascii() else [len(text[:offset].encode()) for offset in offsets]
        return ids, np.searchsorted(ends[:-1], places, "right")
