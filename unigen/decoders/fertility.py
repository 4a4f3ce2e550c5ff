"""Decoding from predicted fertilities, and noisy parallel decoding from sampled ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from unigen.config import Count, Natural
from unigen.decoder import Trace
from unigen.decoders.candidates import Proposer, trace_first, without_blanks
from unigen.decoders.refinement import Canvas, refine, rehearse_pass, split_pass, write
from unigen.engine import Engine
from unigen.streams import Array, Batch, Hypotheses

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model

FAINTEST = 1e-30  # keeps a logarithm finite


def plan(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    """Each frame's distribution of fertilities, which is certain of 0 on padding; then the condition."""
    import torch

    head, memory = model.heads["fertility"], model.encode(values, lengths)
    probabilities = head.fertility_logits(memory).softmax(dim=2)
    barren = (torch.arange(probabilities.shape[2], device=values.device) == 0).float()
    return probabilities.where(memory.visible.mT, barren), *head.condition(memory)


def fill(model: Model, *inputs: Tensor) -> tuple[Tensor, ...]:
    head, (this, condition) = model.heads["fertility"], split_pass(inputs)
    states = head.states(this.tokens, this.lengths, condition)
    return write(this, this.logits(head, states), head.codec.mask)


class Fertilities(Proposer):
    """One pass over the source repeated by its fertilities; with `samples`, over several such canvases."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        fertilities: Literal["argmax", "average"] = "argmax"
        """The first candidate takes each likeliest count, or rounds the running total of the means."""
        samples: Count = 1
        """Candidates for each input. All but the first draw their fertilities."""
        seed: Natural = 0
        """Of the drawn fertilities."""

    needs = ("fertility",)
    stages = (plan, fill)

    def choose(self, engine: Engine, probabilities: Array) -> Array:
        """(batch, samples, frames) fertilities, from their distributions (batch, frames, classes)."""
        xp, (_, frames, classes) = engine.xp, probabilities.shape
        if self.config.fertilities == "argmax":
            first = xp.argmax(probabilities, axis=2)
        else:
            expected = xp.sum(probabilities * engine.arange(classes), axis=2)
            ends = xp.astype(xp.round(xp.cumulative_sum(expected, axis=1, include_initial=True)), xp.int64)
            first = xp.clip(ends[:, 1:] - ends[:, :-1], 0, classes - 1)  # against rounding at exact halves
        chosen = first[:, None]
        if self.config.samples > 1:
            # Frames are the outer axis, so a frame's draws are the same under any padding.
            draws = np.random.default_rng(self.config.seed).random(
                (frames, self.config.samples - 1), np.float32
            )
            bounds = xp.cumulative_sum(probabilities, axis=2)[:, None]  # (batch, 1, frames, classes)
            drawn = xp.count_nonzero(bounds < engine.array(draws.T)[..., None] * bounds[..., -1:], axis=3)
            chosen = xp.concat([chosen, drawn], axis=1)

        # An output is empty only where that is likelier than not; elsewhere a frame gets the missing token.
        barren = probabilities[..., 0]
        fertile = engine.arange(frames) == xp.argmin(barren, axis=1)[:, None, None]
        chosen = xp.where(fertile & ~xp.any(chosen > 0, axis=2, keepdims=True), 1, chosen)
        return chosen * (xp.prod(barren, axis=1) <= 0.5)[:, None, None]

    def _plan(self, engine: Engine, batch: Batch) -> Sequence[Array]:
        return engine.run(plan, batch["source"].values, batch["source"].lengths)

    def propose(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        xp, codec, count = engine.xp, self.codecs["target"].tokens(), self.config.samples
        probabilities, *condition = self._plan(engine, batch)
        chosen = self.choose(engine, probabilities)
        fertilities = xp.reshape(chosen, (len(batch) * count, -1))
        if count > 1:
            owners = engine.arange(fertilities.shape[0]) // count
            condition = [array[owners] for array in condition]
        lengths = xp.sum(fertilities, axis=1)
        shape = (lengths.shape[0], int(xp.max(lengths)))
        canvas = Canvas(engine.full(shape, codec.mask), engine.full(shape, 0.0), lengths)
        shown = trace_first(trace, count)
        passes = refine(engine, fill, canvas, [*condition, fertilities], mask=codec.mask, trace=shown)
        target = without_blanks(engine, codec, canvas.tokens, lengths)
        # Tokens alone would favour an unlikely draw that skips the hard words, so its probability counts too.
        picked = xp.take_along_axis(probabilities, xp.matrix_transpose(chosen), axis=2) + FAINTEST
        totals = xp.reshape(xp.sum(xp.log(picked), axis=1), (-1,))
        scores = canvas.scores(engine) * xp.exp(totals / xp.where(lengths > 0, lengths, 1))
        return Hypotheses({"target": target}, scores, passes)

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        probabilities, *condition = self._plan(engine, batch)
        ones = engine.full(probabilities.shape[:2], 1)
        rehearse_pass(engine, fill, [*condition, ones], self.codecs["target"].tokens().mask)
