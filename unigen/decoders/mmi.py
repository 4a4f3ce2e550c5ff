"""One pass that maximises mutual information, token by token."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from unigen.decoder import Trace
from unigen.decoders import mask_predict
from unigen.decoders.refinement import Canvas, masked_logits, place, refine, split_pass
from unigen.engine import Engine
from unigen.streams import Array, Batch

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def plan(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    scores, first, *condition = mask_predict.plan(model, values, lengths)
    return scores, first, model.heads["backward"](values, lengths), *condition


def fill(model: Model, *inputs: Tensor) -> tuple[Tensor, ...]:
    this, (backward, *condition) = split_pass(inputs)
    forward = masked_logits(model, this, condition).float().log_softmax(dim=1)
    scaled = backward / this.lengths.clamp(min=1)[:, None]
    ids = (forward + scaled.index_select(0, this.masked // this.tokens.shape[1])).argmax(dim=1)
    return place(this, ids, forward.gather(1, ids[:, None])[:, 0].exp(), model.heads["masked"].codec.mask)


class Mmi(mask_predict.LengthBeam):
    """Each position's token is the best by its own probability and by how well it explains the source."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(mask_predict.LengthBeam.Config):
        backward_weight: Annotated[float, Meta(ge=0, lt=1)] = 0.3
        """The share of a token's score that comes from how well it explains the source."""

    needs = ("length", "masked", "backward")
    stages = (plan, fill)

    def plan(self, engine: Engine, batch: Batch) -> Sequence[Array]:
        scores, first, backward, *condition = super().plan(engine, batch)
        weight = self.config.backward_weight  # the objective is divided by 1 - weight
        return [scores, first, backward * (weight / (1 - weight)), *condition]

    def complete(
        self, engine: Engine, canvas: Canvas, condition: Sequence[Array], trace: Trace | None
    ) -> Array:
        return refine(engine, fill, canvas, condition, mask=self.mask, trace=trace)
