"""Hybrid-regressive decoding: every k-th token from left to right, then all the gaps in one pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from unigen.config import Count, NonNegative
from unigen.decoder import Trace
from unigen.decoders.beam import beam_search, expand, rehearse_beam
from unigen.decoders.cache import Cache, start
from unigen.decoders.candidates import Proposer, keep_best
from unigen.decoders.context import unpack
from unigen.decoders.greedy import greedy_search, mean_probabilities, rehearse_greedy, step, until_end
from unigen.decoders.order import Order
from unigen.engine import Engine, Stage
from unigen.errors import UserError
from unigen.streams import Array, Batch, Hypotheses, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def fill(model: Model, tokens: Tensor, lengths: Tensor, gaps: Tensor, *context: Tensor) -> tuple[Tensor, ...]:
    """The best token and its log-probability at each of `gaps`, which index the flattened canvas."""
    from unigen.nn.vocabulary import best_tokens

    head = model.heads["gaps"]
    states = head.states(tokens, lengths, unpack(context)).flatten(0, 1).index_select(0, gaps)
    ids, probabilities = best_tokens(head.output(states))
    return ids, probabilities.log()


class SkipAndFill(Proposer):
    """Write every k-th token from left to right, then fill the gaps in one pass."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        beam_size: Count = 1
        """How many skeletons to find and fill. The best mean log-probability over both stages wins."""
        length_penalty: NonNegative = 1.0
        """As in `beam`, for choosing the skeletons."""

    needs = ("causal", "gaps")
    batch_tokens = 768

    @property
    def stages(self) -> tuple[Stage, ...]:  # type: ignore[override]
        return start, (step if self.config.beam_size == 1 else expand), fill

    @cached_property
    def order(self) -> Order:
        return Order.of(self.heads["causal"])

    def check(self) -> None:
        if "stride" not in self.heads["causal"]:
            raise UserError(
                "the decoder 'skip_and_fill' needs model.heads.causal.name=skipping, as in model=hrt"
            )

    def _canvas(self, engine: Engine, skeleton: Stream) -> Stream:
        """Masks before each token of the skeleton."""
        xp, stride = engine.xp, self.order.stride
        count = int(xp.max(skeleton.lengths))
        tokens = engine.full((skeleton.values.shape[0], count * stride), self.codecs["target"].tokens().mask)
        tokens[:, stride - 1 :: stride] = skeleton.values[:, :count]
        return Stream("tokens", tokens, skeleton.lengths * stride)

    def _skip(self, cache: Cache, trace: Trace | None) -> Hypotheses:
        def trace_gaps(rows: Array, skeleton: Stream) -> None:
            assert trace is not None
            trace(rows, self._canvas(cache.engine, skeleton))

        codec, beam, penalty = (
            self.codecs["target"].tokens(),
            self.config.beam_size,
            self.config.length_penalty,
        )
        first = codec.blank if self.order.stride > 1 else codec.start
        arguments = cache, codec, self.order, first, trace and trace_gaps
        if beam == 1:
            return greedy_search(*arguments)
        return beam_search(*arguments, beam=beam, length_penalty=penalty, keep=beam)

    def _fill(self, engine: Engine, canvas: Stream, scores: Array, context: Sequence[Array]) -> Array:
        """Fill the canvas in place. Return each position's log-probability; a skeleton's share their mean."""
        xp, time = engine.xp, canvas.values.shape[1]
        logs = xp.repeat(xp.log(xp.where(scores > 0, scores, math.ulp(1.0)))[:, None], time, axis=1)
        if self.order.stride > 1:
            masked = canvas.values == self.codecs["target"].tokens().mask
            row, place = xp.nonzero(masked & (engine.arange(time) < canvas.lengths[:, None]))
            filled = engine.run(fill, canvas.values, canvas.lengths, row * time + place, *context)
            canvas.values[row, place], logs[row, place] = filled
        return logs

    def propose(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        xp, beam, stride = engine.xp, self.config.beam_size, self.order.stride
        cache, rows = Cache(engine, batch["source"], stride), engine.arange(len(batch))
        context = cache.context  # of every row, before the finished ones leave
        if beam > 1:
            context = [xp.repeat(array, beam, axis=0) for array in context]
        found = self._skip(cache, trace)
        skeleton = found.streams["target"]  # its end token stands just past its length
        counts = xp.where(found.unfinished & (found.scores >= 0), skeleton.lengths, skeleton.lengths + 1)
        canvas = self._canvas(engine, Stream("tokens", skeleton.values, counts))
        logs = self._fill(engine, canvas, found.scores, context)

        lengths, ended = until_end(
            engine, canvas.values == self.codecs["target"].tokens().end, canvas.lengths
        )
        scores = mean_probabilities(engine, logs, xp.where(ended, lengths + 1, lengths))
        target = Stream("tokens", canvas.values, lengths)
        scores, passes = xp.where(found.scores < 0, -1.0, scores), found.passes + int(stride > 1)
        candidates = Hypotheses({"target": target}, scores, passes, ~ended)
        if trace and stride > 1:
            trace(rows, keep_best(engine, candidates, scores, len(batch)).streams["target"])
        return candidates

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        cache, codec, size = Cache(engine, batch["source"]), self.codecs["target"].tokens(), len(batch)
        tokens, lengths = engine.full((size, 4), codec.mask), engine.full((size,), 4)
        engine.run(fill, tokens, lengths, engine.arange(2 * size) * 2, *cache.context)
        (rehearse_greedy if self.config.beam_size == 1 else rehearse_beam)(cache, codec.start)
