"""When each token was spoken, read from the time tokens that Whisper writes between them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from unigen.codecs.audio import AudioCodec
from unigen.decoder import Decoder, Trace
from unigen.decoders.timed import SPANS
from unigen.drafting.segments import LEAST_SAMPLES, TICK_SAMPLES, resumption, spans_of
from unigen.drafting.writing import Writer
from unigen.engine import Engine
from unigen.streams import Array, Batch, Hypotheses, Stream

if TYPE_CHECKING:
    from unigen.decoders.verify import Verify


class TimeTokens(Decoder):
    """Has a search write time tokens too, and turns them into the stream `SPANS`."""

    def __init__(self, searcher: Verify, zero: int) -> None:
        """`zero` is the token for second 0."""
        super().__init__(searcher.config, searcher.codecs)
        self.searcher, self.zero = searcher, zero
        self.batch_rows = searcher.batch_rows

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        rows, counts = self.searcher.write(engine, batch, trace, timed=True), batch["source"].lengths.tolist()
        for place, row in enumerate(rows):
            self._hear_out(engine, row, batch["source"].values[place, : counts[place]])
        found = self.searcher.hypotheses(engine, rows)
        return replace(found, streams={SPANS: self._spans(rows, counts).map(engine.array), **found.streams})

    def _hear_out(self, engine: Engine, row: Writer, samples: Array) -> None:
        """Whisper may stop at a time from which it is to hear the rest anew."""
        heard = 0
        while (tick := resumption(row.written, self.zero)) > heard:
            rest = samples[tick * TICK_SAMPLES :]
            if rest.shape[0] <= LEAST_SAMPLES:
                return
            source = Stream("audio", rest[None], engine.array([rest.shape[0]]))
            batch = Batch({"source": source}, (0,), requests=(row.request,))
            (further,) = self.searcher.write(engine, batch, None, timed=True)
            row.tokens[-1:] = [token + tick * (token >= self.zero) for token in further.written]
            row.passes += further.passes
            row.log_probability += further.log_probability
            row.has_ended, heard = further.has_ended, tick

    def _spans(self, rows: Sequence[Writer], samples: Sequence[int]) -> Stream:
        audio, codec = self.codecs["source"], self.codecs["target"].tokens()
        assert isinstance(audio, AudioCodec)
        spans = []
        for row, count in zip(rows, samples, strict=True):
            sizes = [len(codec.spelling(token)) for token in row.written]
            own = spans_of(row.written, sizes, self.zero, count / audio.rate)
            spans.append(np.column_stack([own, np.full(len(own), row.confidence)]).astype(np.float32))
        return codec.collate(spans)
