"""A source sentence with the language to write and the sentences before it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.text import TextCodec
from unigen.errors import RowTooLong


class Sentence(str):
    """To everything but `SentenceCodec`, such as a metric or an untagged teacher, it is just its text."""

    language: str | None
    context: Sequence[str]  # the nearest first

    def __new__(cls, text: str, language: str | None = None, context: Sequence[str] = ()) -> Self:
        sentence = super().__new__(cls, text)
        sentence.language, sentence.context = language, context
        return sentence


class SentenceCodec(TextCodec):
    """Writes `language <s> sentence </s> previous </s> the one before`.

    No text encodes to either marker, so none can forge a tag. They are in every vocabulary, so a model with
    tags or context can start from one without.
    """

    def __init__(self, vocabulary_size: int, max_tokens: int, context: int, *, tagged: bool = True) -> None:
        super().__init__(vocabulary_size, max_tokens)
        self.context, self.tagged = context, tagged
        self.has_context = context > 0

    def encode(self, value: Any) -> NDArray[np.int64]:
        ids = super().encode(value)
        if not isinstance(value, Sentence) or not len(ids):
            return ids
        language = value.language if self.tagged else None
        parts = [super().encode(language), np.array([self.start]), ids] if language else [ids]
        for earlier in value.context[: self.context]:
            with suppress(RowTooLong):  # it is reported as a row of its own
                parts += [np.array([self.end]), super().encode(earlier)]
        return np.concatenate(parts)
