"""Parallel easy-first decoding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from unigen.codecs.constraints import LAID_OUT
from unigen.config import Count
from unigen.decoder import Trace
from unigen.decoders.context import unpack
from unigen.decoders.mask_predict import LengthBeam, plan_for
from unigen.decoders.refinement import Canvas, precedes, refine, split_pass, write
from unigen.engine import Engine
from unigen.streams import Array, Batch

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def plan(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    return plan_for(model, "disco", values, lengths)


def score(model: Model, *inputs: Tensor) -> tuple[Tensor]:
    head, (this, (ease, *context)) = model.heads["disco"], split_pass(inputs)
    sees = precedes(-ease) & (this.tokens != head.codec.mask)[:, None]
    return (this.logits(head, head.states(this.tokens, this.lengths, sees, unpack(context))),)


def update(model: Model, *inputs: Tensor) -> tuple[Tensor, ...]:
    return write(split_pass(inputs)[0], score(model, *inputs)[0], model.heads["disco"].codec.mask)


class EasyFirst(LengthBeam):
    """The first pass orders the positions by confidence; later ones update each from the easier ones."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(LengthBeam.Config):
        iterations: Count = 10
        """The most passes."""
        lengths: Count = 3

    needs = ("length", "disco")
    stages = (plan, update)
    scoring = score
    honours = LAID_OUT

    def complete(
        self, engine: Engine, canvas: Canvas, condition: Sequence[Array], trace: Trace | None
    ) -> Array:
        passes = engine.full(canvas.lengths.shape, 0)
        for rewrites in (0, self.config.iterations - 1):
            ease = engine.xp.asarray(canvas.confidences, copy=True)
            passes += refine(
                engine, update, canvas, [ease, *condition], mask=self.mask, rewrites=rewrites, trace=trace
            )
        return passes

    def context_for_rehearsal(self, engine: Engine, batch: Batch) -> Sequence[Array]:
        return [engine.full((len(batch), 2), 0.0), *super().context_for_rehearsal(engine, batch)]
