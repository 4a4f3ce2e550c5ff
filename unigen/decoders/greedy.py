"""Greedy left-to-right decoding."""

from typing import TYPE_CHECKING

from unigen.decoder import Decoder, Trace
from unigen.decoders.cache import Cache, advance, start
from unigen.engine import Engine
from unigen.streams import Batch, Hypotheses, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def step(model: Model, *state: Tensor) -> tuple[Tensor, ...]:
    """The best token after each of K, and its log-probability."""
    from unigen.nn.vocabulary import best_tokens

    logits, cache = advance(model, state)
    ids, probabilities = best_tokens(logits, exact=False)
    return ids, probabilities.log(), *cache


class Greedy(Decoder):
    """One token a pass, always the likeliest, with cached keys and values."""

    needs = ("causal",)
    stages = (start, step)
    batch_tokens = 1024  # a step has one position a row

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        xp, codec, size = engine.xp, self.codecs["target"].tokens(), len(batch)
        cache = Cache(engine, batch["source"])
        written = engine.full((size, int(xp.max(cache.limits))), codec.pad)
        passes, totals = engine.full((size,), 0), engine.full((size,), 0.0)
        rows, last = engine.arange(size), engine.full((size, 1), codec.start)
        for position in range(written.shape[1]):
            last, log_probabilities = cache.step(step, last)
            written[rows, position] = last[:, 0]
            totals[rows] += log_probabilities[:, 0]
            if trace:
                trace(rows, Stream("tokens", written[rows], engine.full(rows.shape, position + 1)))
            going = (last[:, 0] != codec.end) & (cache.limits > position + 1)
            if not xp.all(going):  # finished rows leave the batch
                passes[rows] = position + 1
                (active,) = xp.nonzero(going)
                if active.shape[0] == 0:
                    break
                rows, last = rows[active], last[active]
                cache.select(active)
        ended = xp.any(written == codec.end, axis=1)
        target = Stream("tokens", written, xp.where(ended, passes - 1, passes))
        return Hypotheses({"target": target}, xp.exp(totals / passes), passes, ~ended)

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        cache = Cache(engine, batch["source"])
        for count in (2, 4):
            cache.step(step, engine.full((len(batch), count), self.codecs["target"].tokens().start))
