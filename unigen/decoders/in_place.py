"""Viterbi on the source's own frames, up to the first end token."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from unigen.config import Count
from unigen.decoder import Decoder, Trace
from unigen.decoders.chain import best_path
from unigen.decoders.crf import chain_of
from unigen.decoders.greedy import mean_probabilities, until_end
from unigen.engine import Engine
from unigen.streams import Batch, Hypotheses, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def encode(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    return model.encode(values, lengths)[:2]


def lattice(model: Model, states: Tensor, slots: Tensor) -> tuple[Tensor, ...]:
    return chain_of(model.heads["in_place"], states, slots)


class InPlace(Decoder):
    """One pass: the best sequence under the CRF on the encoder's frames, up to its first end token."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        candidates: Count = 8
        """Tokens for each position."""
        ratio: Annotated[float, Meta(gt=0, le=1)] = 1.0
        """Decode only this share of the frames, from the first, where outputs are that much shorter."""

    needs = ("in_place",)
    stages = (encode, lattice)

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        xp, codec = engine.xp, self.codecs["target"].tokens()
        states, frames = engine.run(encode, batch["source"].values, batch["source"].lengths)
        frames = xp.astype(xp.ceil(xp.astype(frames, xp.float64) * self.config.ratio), xp.int64)
        slots = engine.arange(min(self.config.candidates, codec.size))
        ids, scores, edges = engine.run(lattice, states[:, : int(xp.max(frames))], slots)
        path = best_path(engine, edges, frames)[0][..., None]
        tokens, logs = (xp.take_along_axis(array, path, axis=2)[..., 0] for array in (ids, scores))
        lengths, ended = until_end(engine, tokens == codec.end, frames)
        target = Stream("tokens", tokens, lengths)
        if trace:
            trace(engine.arange(len(batch)), target)
        means = mean_probabilities(engine, logs, xp.where(ended, lengths + 1, lengths))
        return Hypotheses({"target": target}, means, engine.full((len(batch),), 1), ~ended)

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        engine.run(
            lattice, engine.run(encode, batch["source"].values, batch["source"].lengths)[0], engine.arange(5)
        )
