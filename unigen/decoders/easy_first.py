"""Parallel easy-first decoding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from unigen.config import Count
from unigen.decoder import Trace
from unigen.decoders.context import unpack
from unigen.decoders.mask_predict import LengthBeam, plan_for
from unigen.decoders.refinement import Canvas, precedes, refine, rehearse_pass, split_pass, write
from unigen.engine import Engine
from unigen.streams import Array, Batch

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def plan(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    return plan_for(model, "disco", values, lengths)


def update(model: Model, *inputs: Tensor) -> tuple[Tensor, ...]:
    head, (this, (ease, *context)) = model.heads["disco"], split_pass(inputs)
    sees = precedes(-ease) & (this.tokens != head.codec.mask)[:, None]
    states = head.states(this.tokens, this.lengths, sees, unpack(context))
    return write(this, this.logits(head, states), head.codec.mask)


class EasyFirst(LengthBeam):
    """The first pass orders the positions by confidence; later ones update each from the easier ones."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(LengthBeam.Config):
        iterations: Count = 10
        """The most passes."""
        lengths: Count = 3

    needs = ("length", "disco")
    stages = (plan, update)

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

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        ease = engine.full((len(batch), 2), 0.0)
        rehearse_pass(engine, update, [ease, *self.plan(engine, batch)[2:]], self.mask)
