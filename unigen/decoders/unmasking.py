"""Masked diffusion's search: masks open a few at a time, and a token once written stays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from unigen.codecs.constraints import LAID_OUT
from unigen.config import Count, NonNegative
from unigen.decoder import Trace
from unigen.decoders.mask_predict import LengthBeam, MaskPredict, plan, score
from unigen.decoders.refinement import Canvas, masked_logits, refine, split_pass, write
from unigen.engine import Engine, Stage
from unigen.errors import UserError
from unigen.streams import Array

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model

ITERATIONS = {"schedule": 32, "confidence": 8}
THRESHOLD, NEVER = 0.9, 2.0


@dataclass(frozen=True, kw_only=True)
class UnmaskingConfig:
    order: Literal["schedule", "confidence", "threshold"] | None = None
    """Which masks open: any at random, the surest few, or all that pass the threshold and the surest one."""
    iterations: Count | None = None
    """The most passes: by default 32 on a schedule, 8 by confidence, and no limit by threshold."""
    threshold: NonNegative | None = None
    """By default 0.9. Above 1, one token opens a pass. Giving it chooses that order."""
    guidance: NonNegative = 1.5
    """How strongly `attribute=` steers."""

    def check(self) -> None:
        if self.threshold is not None and self.order not in (None, "threshold"):
            raise UserError(f"decoder.threshold does not go with decoder.order={self.order}")


def _turns(engine: Engine, canvas: Canvas, steps: int) -> Array:
    """(batch, time) each mask's pass: its step is drawn evenly, and idle ones are skipped."""
    free = engine.to_numpy(canvas.free(engine))
    turns = np.zeros(free.shape, np.int64)
    for row, own in enumerate(free):
        random = canvas.chooser.jobs[row].random if canvas.chooser else np.random.default_rng(0)
        turns[row, own] = 1 + np.unique(random.integers(steps, size=own.sum()), return_inverse=True)[1]
    return engine.array(turns)


def unmask(
    engine: Engine,
    stage: Stage,
    canvas: Canvas,
    context: Sequence[Array],
    options: UnmaskingConfig,
    *,
    usual: str,
    mask: int,
    trace: Trace | None,
) -> Array:
    """Fill a canvas as the `options` say. By default samples follow the schedule, and others `usual`."""
    is_drawn = canvas.chooser and canvas.chooser.jobs[0].draw
    order = options.order or (
        "threshold" if options.threshold is not None else "schedule" if is_drawn else usual
    )
    steps, masks = (
        options.iterations or ITERATIONS.get(order, 0),
        engine.xp.count_nonzero(canvas.free(engine), axis=1),
    )
    threshold = THRESHOLD if options.threshold is None else options.threshold
    paced = steps and order != "schedule"
    return refine(
        engine,
        stage,
        canvas,
        context,
        mask=mask,
        masks_after=lambda done: masks * (steps - done) // steps if paced else masks,
        threshold=threshold if order == "threshold" else NEVER,
        turns=_turns(engine, canvas, steps) if order == "schedule" else None,
        trace=trace,
    )


def fill_above(model: Model, *inputs: Tensor) -> tuple[Tensor, ...]:
    this, (thresholds, *condition) = split_pass(inputs)
    return write(this, masked_logits(model, this, condition), model.heads["masked"].codec.mask, thresholds)


class Unmask(LengthBeam):
    """Open masks on a schedule, by confidence or by threshold, and never close one again."""

    @dataclass(frozen=True, kw_only=True)
    class Config(UnmaskingConfig, LengthBeam.Config):
        pass

    stages = (plan, fill_above)
    scoring = score
    honours = (*LAID_OUT, "attribute")
    misfit = MaskPredict.misfit
    by_threshold = True

    def check(self) -> None:
        super().check()
        self.config.check()

    def complete(
        self, engine: Engine, canvas: Canvas, condition: Sequence[Array], trace: Trace | None
    ) -> Array:
        return unmask(
            engine,
            fill_above,
            canvas,
            condition,
            self.config,
            usual="confidence",
            mask=self.mask,
            trace=trace,
        )
