"""Cascaded decoding: spans of rising order, pruned at every position by their max-marginals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from unigen.config import Count
from unigen.decoder import Decoder, Trace
from unigen.decoders.candidates import check_lengths, likeliest_lengths
from unigen.decoders.chain import best_path, max_marginals
from unigen.decoders.context import unpack
from unigen.decoders.greedy import until_end
from unigen.decoders.mask_predict import plan_for
from unigen.engine import Engine
from unigen.errors import UserError
from unigen.streams import Array, Batch, Hypotheses, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model

CPU_SPANS, ACCELERATOR_SPANS = 2**10, 2**15  # in one call, which holds logits for each


def plan(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    return plan_for(model, "markov", values, lengths)


def score_tokens(model: Model, places: Tensor, slots: Tensor, *context: Tensor) -> tuple[Tensor, ...]:
    """Ids and log-probabilities (batch, time, 1 + slots): the end token, then the likeliest others."""
    import torch

    head = model.heads["markov"]
    logs, end = (
        head.output(head.first_states(places, unpack(context))).float().log_softmax(-1),
        head.codec.end,
    )
    is_end = torch.arange(logs.shape[2], device=logs.device) == end
    best, ids = logs.masked_fill(is_end, -torch.inf).topk(slots.shape[0])
    ids = torch.cat([torch.full_like(ids[..., :1], end), ids], dim=2)
    return ids, torch.cat([logs[..., end : end + 1], best], dim=2)


def score_spans(
    model: Model,
    spans: Tensor,  # (n, K, order)
    following: Tensor,  # (n, K)
    places: Tensor,  # (n,) the position of the following tokens
    owners: Tensor,  # (n,) its row of the context
    *context: Tensor,
) -> tuple[Tensor]:
    """(n, K, K) the log-probability, after each span, of each of the following tokens."""
    head = model.heads["markov"]
    states = head.span_states(spans, places, unpack([array.index_select(0, owners) for array in context]))
    logs = head.output(states).float().log_softmax(dim=-1)
    return (logs.gather(2, following[:, None].expand(-1, spans.shape[1], -1)),)


class Spans(NamedTuple):
    """The candidates that end at each position."""

    tokens: Array  # (batch, time, K, order), with start tokens before the output begins
    alive: Array  # (batch, time, K) bool

    def before(self, engine: Engine, start: int) -> Spans:
        """For each position, those of the position before it. The first follows one span of start tokens."""
        tokens, alive = (engine.xp.roll(array, 1, axis=1) for array in self)
        tokens[:, 0], alive[:, 0] = start, engine.arange(alive.shape[2]) == 0
        return Spans(tokens, alive)


class Cascade(Decoder):
    """Score tokens, then pairs, then longer spans, all positions at once; keep those on the best paths."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        iterations: Count = 3
        """The passes, and so the tokens in the longest span: at most the model's `order` + 1."""
        candidates: Count = 8
        """The spans kept at each position."""
        lengths: Count = 5
        """The output may end at any of this many likeliest lengths."""

    needs = ("length", "markov")
    stages = (plan, score_tokens, score_spans)
    batch_tokens = 192

    def check(self) -> None:
        if self.config.iterations > (most := int(self.heads["markov"]["order"]) + 1):
            raise UserError(
                f"decoder.iterations={self.config.iterations} needs spans that the model was not trained on; "
                f"with model.heads.markov.order={most - 1} it can be at most {most}"
            )
        check_lengths(self.config.lengths, self.heads["length"])

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        xp, codec, iterations = engine.xp, self.codecs["target"].tokens(), self.config.iterations
        scores, first, *context = engine.run(plan, batch["source"].values, batch["source"].lengths)
        lengths = xp.reshape(likeliest_lengths(engine, scores, first, self.config.lengths), (len(batch), -1))
        sizes = xp.max(lengths, axis=1) + 1  # an output that ends sooner repeats its end token
        places = engine.arange(int(xp.max(sizes)))
        may_end, may_go_on = xp.any(lengths[..., None] == places, axis=1), places < sizes[:, None] - 1

        slots = engine.arange(min(self.config.candidates, codec.size - 1))
        ids, logs = engine.run(score_tokens, places, slots, *context)
        spans, logs = Spans(ids[..., None], engine.full(ids.shape, True)), logs[:, :, None]
        for done in range(1, iterations + 1):
            before = spans.before(engine, codec.start)
            if done > 1:
                logs = self._score(engine, before, spans, places < sizes[:, None], context)
            if done == 1 and iterations > 1 and not trace:  # single tokens are pruned by their own scores
                continue
            edges = self._edges(engine, before, spans, logs, may_end, may_go_on)
            path, totals = best_path(engine, edges, sizes)
            tokens = xp.take_along_axis(spans.tokens[..., -1], path[..., None], axis=2)[..., 0]
            target = Stream("tokens", tokens, until_end(engine, tokens == codec.end, sizes)[0])
            if trace:
                trace(engine.arange(len(batch)), target)
            if 1 < done < iterations:
                spans = self._prune(engine, before, spans, max_marginals(engine, edges, sizes), path)
        passes = engine.full(sizes.shape, iterations)
        return Hypotheses({"target": target}, xp.exp(totals / (target.lengths + 1)), passes)

    def _score(
        self, engine: Engine, before: Spans, spans: Spans, real: Array, context: Sequence[Array]
    ) -> Array:
        """(batch, time, K, K) the log-probability of each span's last token after each span before it."""
        count, (owners, places) = spans.alive.shape[2], engine.xp.nonzero(real)
        logs = engine.full((*spans.alive.shape, count), 0.0)
        chunk = -(-(CPU_SPANS if str(engine.device) == "cpu" else ACCELERATOR_SPANS) // count)
        for begin in range(0, owners.shape[0], chunk):
            rows, at = owners[begin : begin + chunk], places[begin : begin + chunk]
            inputs = before.tokens[rows, at], spans.tokens[..., -1][rows, at], at, rows
            (logs[rows, at],) = engine.run(score_spans, *inputs, *context)
        return logs

    def _edges(
        self, engine: Engine, before: Spans, spans: Spans, logs: Array, may_end: Array, may_go_on: Array
    ) -> Array:
        """Two spans join where they overlap. After the end token comes only another, at no cost."""
        xp, end = engine.xp, self.codecs["target"].tokens().end
        ended, ends = before.tokens[..., -1, None] == end, spans.tokens[:, :, None, :, -1] == end
        allowed = xp.where(ended, ends, xp.where(ends, may_end[..., None, None], may_go_on[..., None, None]))
        allowed &= before.alive[..., None] & spans.alive[:, :, None]
        for place in range(1, spans.tokens.shape[3]):
            allowed &= before.tokens[..., place, None] == spans.tokens[:, :, None, :, place - 1]
        return xp.where(allowed, xp.where(ended, 0.0, logs), -math.inf)

    def _prune(self, engine: Engine, before: Spans, spans: Spans, marginals: Array, path: Array) -> Spans:
        """The best edges at each position, as spans that are one token longer."""
        xp, (size, time, count) = engine.xp, spans.alive.shape
        rows, places = engine.arange(size)[:, None], engine.arange(time)
        parents = xp.where(places > 0, xp.roll(path, 1, axis=1), 0)
        marginals[rows, places, parents, path] = math.inf  # one whole path survives, even among ties
        marginals = xp.reshape(marginals, (size, time, -1))
        kept = xp.argsort(-marginals, axis=2, stable=True)[..., : self.config.candidates]
        earlier = before.tokens[rows[..., None], places[:, None], kept // count]
        last = xp.take_along_axis(spans.tokens[..., -1], kept % count, axis=2)
        alive = xp.take_along_axis(marginals, kept, axis=2) > -math.inf
        return Spans(xp.concat([earlier, last[..., None]], axis=3), alive)

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        _, _, *context = engine.run(plan, batch["source"].values, batch["source"].lengths)
        ids, _ = engine.run(score_tokens, engine.arange(7), engine.arange(4), *context)
        places, following = engine.arange(7), ids[0]
        spans = engine.xp.stack([following] * 2, axis=2)
        engine.run(score_spans, spans, following, places, places % len(batch), *context)
