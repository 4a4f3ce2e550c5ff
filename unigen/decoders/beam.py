"""Left-to-right beam search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from unigen.codecs.base import TokenCodec
from unigen.config import Count, NonNegative
from unigen.decoder import Trace
from unigen.decoders.cache import Cache, advance, start
from unigen.decoders.candidates import Proposer
from unigen.decoders.order import Order, Sequential
from unigen.engine import Engine, Stage
from unigen.streams import Array, Batch, Hypotheses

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


def shortlist(model: Model, totals: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
    """The likeliest tokens at each position of a group: enough to fill a beam, besides an end token."""
    import torch

    logits, cache = advance(model, state)
    best, ids = logits.float().log_softmax(dim=-1).topk(torch.sym_min(totals.shape[1] + 1, logits.shape[2]))
    return best, ids, *cache


class _Extender:
    """Extends a beam by one token. A group's tokens are independent, so one pass serves them all."""

    def __init__(self, cache: Cache, order: Order) -> None:
        self.cache, self.group, self.among = cache, order.group, order.among(cache.engine)
        self.shortlists: Sequence[Array] = ()  # log-probabilities and ids (batch * beam, group, n)

    def __call__(self, prefixes: Array, totals: Array) -> Sequence[Array]:
        """As `expand`, for `prefixes` (batch * beam, time) that begin with one group of start tokens."""
        if self.group == 1:
            return self.cache.step(expand, prefixes[:, -1:], totals)
        xp, (rows, beam), place = self.cache.engine.xp, totals.shape, prefixes.shape[1] % self.group
        if place == 0:
            self.shortlists = self.cache.step(shortlist, prefixes[:, -self.group :], totals, among=self.among)
        logs, ids = (xp.reshape(array[:, place], (rows, -1)) for array in self.shortlists)
        count = logs.shape[1] // beam
        extended = xp.repeat(totals, count, axis=1) + logs
        places = xp.argsort(-extended, axis=1, stable=True)[:, : 2 * beam]
        best, tokens = (xp.take_along_axis(array, places, axis=1) for array in (extended, ids))
        return best, places // count, tokens

    def select(self, parents: Array, *, same_sources: bool) -> None:
        self.cache.select(parents, same_sources=same_sources)
        self.shortlists = [array[parents] for array in self.shortlists]


def beam_search(
    cache: Cache,
    codec: TokenCodec,
    order: Order,
    first: int,
    trace: Trace | None,
    *,
    beam: int,
    length_penalty: float,
    keep: int = 1,
) -> Hypotheses:
    """The `keep` best hypotheses of each row, in any order; a negative score marks an empty slot."""
    engine, xp, limits, group = cache.engine, cache.engine.xp, cache.limits, order.group
    size, slots, extend = limits.shape[0], engine.arange(beam), _Extender(cache, order)
    cache.select(engine.arange(size * beam) // beam)

    # The winners so far, for every row of the batch.
    written = engine.full((size * keep, int(xp.max(limits))), codec.pad)
    lengths, passes, endings = (
        engine.full((size * keep,), 0),
        engine.full((size,), 0),
        engine.full((size,), 0),
    )
    ranks, scores = engine.full((size, keep), -math.inf), engine.full((size * keep,), -1.0)

    # The open hypotheses, for the rows still searching.
    rows, prefixes = engine.arange(size), engine.full((size * beam, group), first)
    totals = xp.where(slots == 0, engine.full((size, beam), 0.0), -math.inf)
    for length in range(1, written.shape[1] + 1):
        totals, parents, tokens = extend(prefixes, totals)
        here = engine.arange(rows.shape[0])
        parents = parents + beam * here[:, None]
        ends = tokens == codec.end
        ending = ends[:, :beam] & (totals[:, :beam] > -math.inf)
        endings[rows] += xp.count_nonzero(ending, axis=1)
        at_limit = limits[rows] == length

        # With no ending by the limit, the top candidate stands in for one.
        ending[:, 0] |= at_limit & (endings[rows] == 0)
        for _ in range(keep):  # candidates are sorted, so the first that ends is the best
            if not xp.any(ending):
                break
            best, worst = xp.argmax(xp.astype(ending, xp.int8), axis=1), xp.argmin(ranks[rows], axis=1)
            total = totals[here, best]
            rank = total / length**length_penalty
            wins = ending[here, best] & (rank > ranks[rows, worst])
            winners, chosen = (rows * keep + worst)[wins], (here[wins], best[wins])
            written[winners, : length - 1] = prefixes[parents[chosen], group:]
            written[winners, length - 1] = tokens[chosen]
            lengths[winners] = length - xp.astype(ends[chosen], xp.int64)
            ranks[rows[wins], worst[wins]], scores[winners] = rank[wins], xp.exp(total[wins] / length)
            ending[here, best] = False
        passes[rows] = -(-length // group)

        (active,) = xp.nonzero((endings[rows] < beam) & ~at_limit)
        if active.shape[0] == 0:
            break
        onward = xp.argsort(xp.astype(ends[active], xp.int8), axis=1, stable=True)[:, :beam]
        totals, parents, tokens = (array[active[:, None], onward] for array in (totals, parents, tokens))
        parents = xp.reshape(parents, (-1,))
        extend.select(parents, same_sources=active.shape == rows.shape)
        rows, prefixes = rows[active], xp.concat([prefixes[parents], xp.reshape(tokens, (-1, 1))], axis=1)
        if trace and length % group == 0:
            trace(rows, order.to_read(engine, prefixes[::beam, group:], engine.full(rows.shape, length)))
    passes, unfinished = xp.repeat(passes, keep), xp.repeat(endings == 0, keep)
    return Hypotheses({"target": order.to_read(engine, written, lengths)}, scores, passes, unfinished)


def rehearse_beam(cache: Cache, first: int, *, grouped: bool = False) -> None:
    engine, size, beam = cache.engine, cache.limits.shape[0], 5
    cache.select(engine.arange(size * beam) // beam)
    stage, count = (shortlist, 2) if grouped else (expand, 1)
    for _ in range(3):
        cache.step(stage, engine.full((size * beam, count), first), engine.full((size, beam), 0.0))


class Beam(Sequential, Proposer):
    """Beam search, ranked by log-probability over length."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Sequential.Config):
        beam_size: Count = 4
        """Hypotheses kept at each step."""
        length_penalty: NonNegative = 1.0
        """A finished hypothesis's log-probability is divided by its length to this power."""

    @property
    def stages(self) -> tuple[Stage, ...]:  # type: ignore[override]
        return start, (expand if self.order.group == 1 else shortlist)

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        return self._best(engine, batch, trace, keep=1)

    def propose(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        return self._best(engine, batch, trace, keep=self.config.beam_size)

    def _best(self, engine: Engine, batch: Batch, trace: Trace | None, keep: int) -> Hypotheses:
        cache, codec = Cache(engine, batch["source"]), self.codecs["target"].tokens()
        beam, penalty = self.config.beam_size, self.config.length_penalty
        return beam_search(
            cache, codec, self.order, codec.start, trace, beam=beam, length_penalty=penalty, keep=keep
        )

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        first = self.codecs["target"].tokens().start
        rehearse_beam(Cache(engine, batch["source"]), first, grouped=self.order.group > 1)
