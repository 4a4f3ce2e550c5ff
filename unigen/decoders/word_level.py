"""What the searches over a source's words share. They read the request's text, and spell their output."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from unigen.codecs.framed import FramingCodec
from unigen.decoder import Decoder, Trace
from unigen.engine import Engine
from unigen.streams import Array, Batch, Hypotheses, Stream
from unigen.text.words import Word, split_words


def padded(engine: Engine, rows: Sequence[Any]) -> tuple[Array, Array]:
    """Rows of integers as (batch, time), and their lengths."""
    lengths = np.array([len(row) for row in rows], np.int64)
    values = np.zeros((len(rows), max(1, *lengths)), np.int64)
    for place, row in enumerate(rows):
        values[place, : len(row)] = row
    return engine.array(values), engine.array(lengths)


def spelt(
    engine: Engine,
    rows: Sequence[Mapping[str, Any]],
    scores: Sequence[float],
    passes: Sequence[int],
    trace: Trace | None,
) -> Hypotheses:
    if trace:
        trace(range(len(rows)), Stream("text", [row["target"] for row in rows], None))
    return Hypotheses(
        {}, engine.array(np.array(scores, np.float32)), engine.array(np.array(passes)), written=rows
    )


class WordLevel(Decoder):
    """Its first stage takes the source, then each word's frame and the number of words."""

    head: ClassVar[str]

    @property
    def source(self) -> FramingCodec:
        codec = self.codecs["source"]
        assert isinstance(codec, FramingCodec)
        return codec

    @property
    def codec(self) -> Any:
        """That of the stream that the head writes."""
        return self.codecs[self.heads[self.head]["stream"]]

    def read(self, engine: Engine, batch: Batch) -> tuple[list[list[Word]], Sequence[Array]]:
        """Each row's words, and the first stage's outputs."""
        texts = [request["source"] for request in batch.requests]
        words = list(map(split_words, texts))
        frames = [
            self.source.frames_at(text, [word.start for word in own])
            for text, own in zip(texts, words, strict=True)
        ]
        return words, engine.run(
            self.stages[0], batch["source"].values, batch["source"].lengths, *padded(engine, frames)
        )

    def rehearsal(self, engine: Engine, batch: Batch) -> Sequence[Array]:
        frames = padded(engine, [range(7 - row) for row in range(len(batch))])
        return engine.run(self.stages[0], batch["source"].values, batch["source"].lengths, *frames)

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        self.rehearsal(engine, batch)
