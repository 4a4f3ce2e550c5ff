"""Left-to-right beam search."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from unigen.config import Count, NonNegative
from unigen.decoder import Decoder, Trace
from unigen.decoders.cache import Cache, advance, start
from unigen.engine import Engine
from unigen.streams import Batch, Hypotheses, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def expand(model: Model, totals: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
    """For log-probabilities (batch, beam): the best 2 * beam extensions, of which at most half can end."""
    logits, cache = advance(model, state)
    (rows, beam), vocabulary = totals.shape, logits.shape[2]
    extended = totals[..., None] + logits[:, -1].float().log_softmax(dim=-1).reshape(rows, beam, vocabulary)
    best, places = extended.flatten(1).topk(2 * beam, dim=1)
    return best, places // vocabulary, places % vocabulary, *cache


class Beam(Decoder):
    """Beam search, ranked by log-probability over length."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        beam_size: Count = 4
        length_penalty: NonNegative = 1.0
        """A finished hypothesis's log-probability is divided by its length to this power."""

    needs = ("causal",)
    stages = (start, expand)

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        xp, codec, size, beam = engine.xp, self.codecs["target"].tokens(), len(batch), self.config.beam_size
        cache = Cache(engine, batch["source"])
        limits, slots = cache.limits, engine.arange(beam)
        cache.select(engine.arange(size * beam) // beam)

        # The winner so far, for every row of the batch.
        written = engine.full((size, int(xp.max(limits))), codec.pad)
        lengths, passes, endings = (engine.full((size,), 0) for _ in range(3))
        ranks, scores = engine.full((size,), -math.inf), engine.full((size,), 0.0)

        # The open hypotheses, for the rows still searching.
        rows, prefixes = engine.arange(size), engine.full((size * beam, 1), codec.start)
        totals = xp.where(slots == 0, engine.full((size, beam), 0.0), -math.inf)
        for length in range(1, written.shape[1] + 1):
            totals, parents, tokens = cache.step(expand, prefixes[:, -1:], totals)
            here = engine.arange(rows.shape[0])
            parents = parents + beam * here[:, None]
            ends = tokens == codec.end
            ending = ends[:, :beam] & (totals[:, :beam] > -math.inf)
            endings[rows] += xp.count_nonzero(ending, axis=1)
            at_limit = limits[rows] == length

            # Candidates are sorted, so the first that ends is the best. With none by the limit, take the top.
            first = xp.argmax(xp.astype(ending, xp.int8), axis=1)
            ended, total = ending[here, first], totals[here, first]
            rank = total / length**self.config.length_penalty
            wins = (ended & (rank > ranks[rows])) | (at_limit & (endings[rows] == 0))
            if xp.any(wins):
                winners, chosen = rows[wins], (here[wins], first[wins])
                written[winners, : length - 1] = prefixes[parents[chosen], 1:]
                written[winners, length - 1] = tokens[chosen]
                lengths[winners] = xp.where(ended[wins], length - 1, engine.full(winners.shape, length))
                ranks[winners], scores[winners] = rank[wins], xp.exp(total[wins] / length)
            passes[rows] = length

            (active,) = xp.nonzero((endings[rows] < beam) & ~at_limit)
            if active.shape[0] == 0:
                break
            onward = xp.argsort(xp.astype(ends[active], xp.int8), axis=1, stable=True)[:, :beam]
            totals, parents, tokens = (array[active[:, None], onward] for array in (totals, parents, tokens))
            parents = xp.reshape(parents, (-1,))
            cache.select(parents, same_sources=active.shape == rows.shape)
            rows, prefixes = rows[active], xp.concat([prefixes[parents], xp.reshape(tokens, (-1, 1))], axis=1)
            if trace:
                trace(rows, Stream("tokens", prefixes[::beam, 1:], engine.full(rows.shape, length)))
        return Hypotheses({"target": Stream("tokens", written, lengths)}, scores, passes, endings == 0)

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        size, beam, first = len(batch), 5, self.codecs["target"].tokens().start
        cache = Cache(engine, batch["source"])
        cache.select(engine.arange(size * beam) // beam)
        for _ in range(3):
            cache.step(expand, engine.full((size * beam, 1), first), engine.full((size, beam), 0.0))
