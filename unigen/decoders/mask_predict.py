"""Mask-Predict decoding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from unigen.config import Count
from unigen.decoder import Decoder, Trace
from unigen.decoders.context import pack
from unigen.decoders.refinement import Canvas, masked_logits, refine, rehearse_pass, split_pass, write
from unigen.engine import Engine
from unigen.streams import Array, Batch, Hypotheses, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def plan(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    memory = model.encode(values, lengths)
    return model.heads["length"](memory).clamp(min=0), *pack(model.heads["masked"].read(memory))


def fill(model: Model, *inputs: Tensor) -> tuple[Tensor, ...]:
    this, context = split_pass(inputs)
    return write(this, masked_logits(model, this, context), model.heads["masked"].codec.mask)


class MaskPredict(Decoder):
    """Start from masks at several lengths; after each pass mask the least confident tokens again."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        iterations: Count = 4
        lengths: Count = 3
        """How many lengths nearest to the predicted one to decode; the best mean log-probability wins."""

    needs = ("length", "masked")
    stages = (plan, fill)

    def _plan(self, engine: Engine, batch: Batch) -> Sequence[Array]:
        return engine.run(plan, batch["source"].values, batch["source"].lengths)

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        xp, mask = engine.xp, self.codecs["target"].tokens().mask
        candidates, iterations = self.config.lengths, self.config.iterations
        predicted, *context = self._plan(engine, batch)
        shortest = xp.astype(xp.floor(predicted + 1 - candidates / 2), xp.int64)
        lengths = xp.where(shortest > 1, shortest, 1)[:, None] + engine.arange(candidates)
        lengths = xp.reshape(lengths * (predicted >= 0.5)[:, None], (-1,))  # (batch * candidates,)
        owners = engine.arange(lengths.shape[0]) // candidates

        def trace_middle(rows: Array, stream: Stream) -> None:
            assert trace is not None
            shown = rows % candidates == candidates // 2
            trace(owners[rows[shown]], stream.map(lambda array: array[shown]))

        shape = (lengths.shape[0], int(xp.max(lengths)))
        canvas = Canvas(engine.full(shape, mask), engine.full(shape, 0.0), lengths)
        passes = refine(
            engine,
            fill,
            canvas,
            [array[owners] for array in context],
            mask=mask,
            masks_after=lambda done: lengths * (iterations - done) // iterations,
            revise=True,
            trace=trace and trace_middle,
        )
        scores = canvas.scores(engine)
        best = xp.argmax(xp.reshape(scores, (-1, candidates)), axis=1) + candidates * engine.arange(
            len(batch)
        )
        passes = xp.max(xp.reshape(passes, (-1, candidates)), axis=1)
        return Hypotheses(
            {"target": Stream("tokens", canvas.tokens[best], lengths[best])}, scores[best], passes
        )

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        rehearse_pass(engine, fill, self._plan(engine, batch)[1:], self.codecs["target"].tokens().mask)
