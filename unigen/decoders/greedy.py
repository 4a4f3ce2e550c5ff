"""Greedy left-to-right decoding."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from unigen.codecs.base import TokenCodec
from unigen.config import Count
from unigen.decoder import Trace
from unigen.decoders.cache import Cache, advance, extend, start
from unigen.decoders.order import Order, Sequential
from unigen.decoders.sampling import draw_tokens, noise_for
from unigen.decoders.shortlist import Shortlisting
from unigen.engine import Engine, Stage
from unigen.streams import Array, Batch, Hypotheses

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def step(model: Model, *state: Tensor) -> tuple[Tensor, ...]:
    """The best token after each of K, and its log-probability."""
    from unigen.nn.vocabulary import best_tokens

    logits, cache = advance(model, state)
    ids, probabilities = best_tokens(logits, exact=False)
    return ids, probabilities.log(), *cache


def listed_step(
    model: Model, common: Tensor, rows: Tensor, own: Tensor, *state: Tensor
) -> tuple[Tensor, ...]:
    """The same within shortlists. `rows` are those of `own` that are still in the batch."""
    from unigen.nn.vocabulary import best_listed

    states, cache = extend(model, state)
    ids, probabilities = best_listed(model.heads["causal"].output, states, common, own.index_select(0, rows))
    return ids, probabilities.log(), *cache


class Listed(NamedTuple):
    step: Stage
    own: Array  # (batch, words)


def random_step(model: Model, noise: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
    logits, cache = advance(model, state)
    ids, probabilities = draw_tokens(logits, noise)
    return ids, probabilities.log(), *cache


def until_end(engine: Engine, ends: Array, limits: Array) -> tuple[Array, Array]:
    """Each row's length up to its first end token, and whether one comes before its limit."""
    xp = engine.xp
    ends = ends & (engine.arange(ends.shape[1]) < limits[:, None])
    ended = xp.any(ends, axis=1)
    return xp.where(ended, xp.argmax(xp.astype(ends, xp.int8), axis=1), limits), ended


def mean_probabilities(engine: Engine, logs: Array, counts: Array) -> Array:
    """(batch,) the geometric mean over the first `counts` of each row's log-probabilities."""
    xp = engine.xp
    return xp.exp(
        xp.sum(xp.where(engine.arange(logs.shape[1]) < counts[:, None], logs, 0.0), axis=1) / counts
    )


def greedy_search(
    cache: Cache,
    codec: TokenCodec,
    order: Order,
    first: int,
    trace: Trace | None,
    sampled: Batch | None = None,
    listed: Listed | None = None,
) -> Hypotheses:
    """Extend the token `first` until each row has ended: by the likeliest group, or one drawn at random."""
    engine, xp, limits, group = cache.engine, cache.engine.xp, cache.limits, order.group
    size, time = limits.shape[0], -(-int(xp.max(limits)) // group) * group
    written, logs = engine.full((size, time), codec.pad), engine.full((size, time), 0.0)
    rows, last, among = engine.arange(size), engine.full((size, group), first), order.among(engine)
    noise, soonest = noise_for(engine, sampled, time) if sampled else None, int(xp.min(limits))
    for stop in range(group, time + 1, group):
        if listed:
            last, log_probabilities = cache.step(listed.step, last, rows, listed.own, among=among)
        elif noise is None:
            last, log_probabilities = cache.step(step, last, among=among)
        else:
            last, log_probabilities = cache.step(
                random_step, last, noise[rows, stop - group : stop], among=among
            )
        place = slice(None) if rows.shape[0] == size else rows, slice(stop - group, stop)
        written[place], logs[place] = last, log_probabilities
        if trace:
            so_far = written[rows]
            shown = xp.minimum(until_end(engine, so_far == codec.end, cache.limits)[0], engine.array(stop))
            trace(rows, order.to_read(engine, so_far, shown))
        if stop >= soonest or codec.end in last:  # finished rows leave the batch
            (active,) = xp.nonzero(xp.all(last != codec.end, axis=1) & (cache.limits > stop))
            if active.shape[0] == 0:
                break
            rows, last = rows[active], last[active]
            cache.select(active)
            soonest = int(xp.min(cache.limits))
    lengths, ended = until_end(engine, written == codec.end, limits)
    counts = xp.where(ended, lengths + 1, lengths)
    target, scores = order.to_read(engine, written, lengths), mean_probabilities(engine, logs, counts)
    return Hypotheses({"target": target}, scores, (counts + group - 1) // group, ~ended)


def rehearse_greedy(cache: Cache, first: int, listed: Listed | None = None) -> None:
    engine, size = cache.engine, cache.limits.shape[0]
    stage, options = (listed.step, (engine.arange(size), listed.own)) if listed else (step, ())
    for count in (2, 4):
        cache.step(stage, engine.full((size, count), first), *options)


class Greedy(Shortlisting, Sequential):
    """One token or one group a pass, always the likeliest, with cached keys and values."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Shortlisting.Config):
        group: Count | None = None
        """The tokens of one pass, for a model that was trained with several sizes."""

    batch_tokens = 1024  # a step has few positions a row

    @cached_property
    def stages(self) -> tuple[Stage, ...]:  # type: ignore[override]
        return start, self.shortlists.stage(listed_step) if self.shortlists else step

    def begin(self, engine: Engine, batch: Batch) -> Cache:
        return Cache(engine, batch["source"])

    def _listed(self, engine: Engine, batch: Batch) -> Listed | None:
        lists = self.shortlists
        return Listed(self.stages[1], lists.own(engine, batch["source"])) if lists else None

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        codec, cache = self.codecs["target"].tokens(), self.begin(engine, batch)
        return greedy_search(cache, codec, self.order, codec.start, trace, listed=self._listed(engine, batch))

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        first = self.codecs["target"].tokens().start
        rehearse_greedy(self.begin(engine, batch), first, self._listed(engine, batch))


class Sampled(Sequential):
    """Left to right, with each token drawn at random."""

    stages = (start, random_step)
    batch_tokens = Greedy.batch_tokens

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        codec = self.codecs["target"].tokens()
        return greedy_search(Cache(engine, batch["source"]), codec, self.order, codec.start, trace, batch)

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        cache = Cache(engine, batch["source"])
        for count in (2, 4):
            tokens = engine.full((len(batch), count), self.codecs["target"].tokens().start)
            cache.step(random_step, tokens, noise_for(engine, batch, count))
