"""Keeping each pass's canvas as text, and as pieces with their confidences."""

from codecs import getincrementaldecoder
from collections.abc import Mapping

from unigen.codecs.base import Codec
from unigen.engine import Engine
from unigen.outputs import Pieces
from unigen.streams import Array, Stream


class Tracing:
    """A `Trace` for one batch."""

    def __init__(self, engine: Engine, codecs: Mapping[str, Codec], rows: int) -> None:
        self.engine, self.codecs = engine, codecs
        self.texts: list[list[str]] = [[] for _ in range(rows)]
        self.pieces: list[list[Pieces]] = [[] for _ in range(rows)]

    def __call__(self, active: Array, canvas: Stream) -> None:
        if canvas.kind == "text":
            for row, text in zip(active, canvas.values, strict=True):
                self.texts[row].append(text)
                self.pieces[row].append([(text, None)])
            return
        canvas, codec = canvas.map(self.engine.to_numpy), self.codecs["target"].tokens()
        for place, row in enumerate(self.engine.to_numpy(active)):
            ids, decode = (
                canvas.values[place, : canvas.lengths[place]],
                getincrementaldecoder("utf-8")("replace").decode,
            )
            texts = [None if own == codec.mask else decode(codec.spelling(own)) for own in ids.tolist()]
            shares = [None] * len(ids) if canvas.confidences is None else canvas.confidences[place].tolist()
            self.texts[row].append(codec.sketch(ids))
            self.pieces[row].append(
                [(text, own and round(own, 3)) for text, own in zip(texts, shares, strict=False)]
            )
