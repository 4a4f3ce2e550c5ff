"""When each token was spoken, read from the CTC head's best path, whichever search wrote the tokens."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.audio import AudioCodec
from unigen.decoder import Decoder, Trace
from unigen.decoders.ctc import PATH, PATH_PROBABILITIES, GreedyCtc, PathKeeper
from unigen.engine import Engine
from unigen.streams import Batch, Hypotheses, Stream

SPANS = "spans"
"""A stream (batch, tokens, 3): each target token's start and end in seconds, and its confidence."""


def token_spans(
    tokens: NDArray[Any], path: NDArray[Any], certainty: NDArray[Any], blank: int
) -> NDArray[Any]:
    """(tokens, 3) in frames. Tokens that the path also spells keep its frames; others share those between."""
    from rapidfuzz.distance.Levenshtein import opcodes

    edges = np.flatnonzero(np.diff(path, prepend=-1, append=-1))
    peaks = np.maximum.reduceat(certainty, edges[:-1])
    written = path[edges[:-1]] != blank
    runs = np.stack([edges[:-1], edges[1:], peaks], axis=1)[written]  # (the path's tokens, 3)
    spans = np.full((len(tokens), 3), np.nan)
    for edit in opcodes(path[edges[:-1]][written].tolist(), tokens.tolist()):
        if edit.tag in ("equal", "replace"):
            found = spans[edit.dest_start : edit.dest_end]
            found[:] = runs[edit.src_start : edit.src_end]
            if edit.tag == "replace":  # the most that the winner can have left for another symbol
                found[:, 2] = np.minimum(found[:, 2], 1 - found[:, 2])
    for first, last in np.flatnonzero(np.diff(np.isnan(spans[:, 0]), prepend=False, append=False)).reshape(
        -1, 2
    ):
        low, high = spans[first - 1, 1] if first else 0, spans[last, 0] if last < len(spans) else len(path)
        doubt = 1 - certainty[max(0, int(low) - 1) : int(high) + 1]
        if high > low:  # where the path was least sure of its silence
            middle = low + (1 - certainty[int(low) : int(high)]).argmax() + 0.5
            low, high = max(low, middle - (last - first) / 2), min(high, middle + (last - first) / 2)
        steps = np.linspace(low, high, last - first + 1)
        spans[first:last] = np.stack(
            [steps[:-1], steps[1:], np.full(last - first, min(doubt.max(), 0.5))], axis=1
        )
    return spans


class Timed(Decoder):
    """Adds the stream `SPANS`. Only a search that does not keep the CTC path costs a second encoder pass."""

    def __init__(self, decoder: Decoder) -> None:
        super().__init__(decoder.config, decoder.codecs)
        self.searcher = copy(decoder)
        self.listener = (
            self.searcher
            if isinstance(self.searcher, PathKeeper)
            else GreedyCtc(GreedyCtc.Config(), self.codecs)
        )
        self.listener.keeps_path = True

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        found = self.searcher.search(engine, batch, trace)
        heard = found if self.listener is self.searcher else self.listener.search(engine, batch)
        target, path, certainty = (
            stream.map(engine.to_numpy)
            for stream in (found.streams["target"], heard.streams[PATH], heard.streams[PATH_PROBABILITIES])
        )
        audio, blank = self.codecs["source"], self.codecs["target"].tokens().blank
        assert isinstance(audio, AudioCodec)
        seconds = engine.to_numpy(batch["source"].lengths) / audio.rate
        spans = np.zeros((*target.values.shape, 3), np.float32)
        for row, (count, frames) in enumerate(zip(target.lengths, path.lengths, strict=True)):
            own = token_spans(
                target.values[row, :count], path.values[row, :frames], certainty.values[row, :frames], blank
            )
            spans[row, :count] = own * [seconds[row] / frames, seconds[row] / frames, 1]
        streams = {name: own for name, own in found.streams.items() if name not in (PATH, PATH_PROBABILITIES)}
        return replace(
            found, streams=streams | {SPANS: Stream(SPANS, spans, target.lengths).map(engine.array)}
        )
