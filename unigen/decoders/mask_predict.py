"""Searches over a canvas of predicted length: one pass, Mask-Predict, and rewriting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from unigen.codecs.constraints import LAID_OUT
from unigen.config import Count, NonNegative, Options
from unigen.decoder import Decoder, Trace
from unigen.decoders.candidates import (
    check_lengths,
    collapse,
    likeliest_lengths,
    penalised,
    rows_of,
)
from unigen.decoders.canvas_search import CanvasSearch, Opening, generator_for, requests_of, source_inputs
from unigen.decoders.consensus import agreement
from unigen.decoders.refinement import Canvas, masked_logits, refine, rehearse_pass, split_pass, write
from unigen.engine import Engine, Stage
from unigen.errors import UserError
from unigen.streams import Array, Batch, Hypotheses, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def plan_for(model: Model, head: str, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    memory = model.encode(values, lengths)
    return *model.heads["length"].scores(memory), *model.heads[head].condition(memory)


def plan(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    return plan_for(model, "masked", values, lengths)


def fill(model: Model, *inputs: Tensor) -> tuple[Tensor, ...]:
    this, condition = split_pass(inputs)
    return write(this, masked_logits(model, this, condition), model.heads["masked"].codec.mask)


def score(model: Model, *inputs: Tensor) -> tuple[Tensor]:
    return (masked_logits(model, *split_pass(inputs)),)


class LengthBeam(CanvasSearch):
    """Decodes the likeliest lengths as one batch. The best mean log-probability wins."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        lengths: Count = 1
        """How many lengths to decode."""
        length_penalty: NonNegative = 1.0
        """A candidate's log-probability is divided by its length to this power; more favours long ones."""
        merge_repeats: bool = False
        """Write a run of equal tokens once. It helps a weak model, but no output can then say "two two"."""
        consensus: bool = False
        """Keep the candidate that is most like the others (minimum Bayes risk), and not the likeliest."""

    needs: ClassVar[tuple[str, ...]] = ("length", "masked")
    stages: ClassVar[tuple[Stage, ...]] = (plan, fill)
    """The first gives the length head's scores, and what the others need of the source."""

    by_threshold: ClassVar[bool] = False
    """True if the second stage takes thresholds."""

    def check(self) -> None:
        check_lengths(self.config.lengths, self.heads["length"])
        usual = type(self.config)()
        for name in ("lengths", "samples") if "source" not in self.codecs else ():
            if getattr(self.config, name, 1) not in (1, getattr(usual, name, 1)):
                raise UserError(f"decoder.{name} ranks the outputs for a source, and this task has none")

    def for_sampling(self) -> Decoder | None:
        if sampler := super().for_sampling():  # the best of several would no longer be a draw
            single = {key: 1 for key in ("lengths", "samples") if hasattr(self.config, key)}
            sampler.config = replace(self.config, **single)
        return sampler

    def plan(self, engine: Engine, batch: Batch) -> Sequence[Array]:
        return engine.run(self.stages[0], *source_inputs(engine, batch))

    def open(self, engine: Engine, batch: Batch) -> Opening:
        scores, first, *condition = self.plan(engine, batch)
        if "source" in self.codecs:
            lengths = likeliest_lengths(engine, scores, first, self.config.lengths)
        else:
            bounds = np.exp(engine.to_numpy(scores[0]), dtype=np.float64).cumsum()
            draws = [generator_for(request, 0).random() for request in requests_of(batch)]
            lengths = engine.array(np.searchsorted(bounds / bounds[-1], draws))
        each = getattr(self.config, "samples", 1)
        return Opening(engine.xp.repeat(lengths, each) if each > 1 else lengths, condition)

    def present(self, engine: Engine, canvas: Canvas, count: int) -> tuple[Stream, Array]:
        target, scores = super().present(engine, canvas, count)
        scores = penalised(engine, scores, canvas.lengths, count, self.config.length_penalty)
        scores = scores * (canvas.lengths > 0)  # nothing speaks for an empty output
        return collapse(engine, target) if self.config.merge_repeats else target, scores

    def ranks(self, engine: Engine, found: Hypotheses, count: int) -> Array:
        if not self.config.consensus or count < 3:  # two agree with each other alike
            return found.scores
        rows = [ids.tolist() for ids in rows_of(engine, found.streams["target"])]
        return engine.array(np.concatenate([agreement(own) for own in batched(rows, count, strict=True)]))

    def context_for_rehearsal(self, engine: Engine, batch: Batch) -> Sequence[Array]:
        return self.plan(engine, batch)[2:]

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        thresholds = self.by_threshold and self.stages[1] is not type(self).scoring
        context = [
            *[engine.full((len(batch),), 0.0)] * thresholds,
            *self.context_for_rehearsal(engine, batch),
        ]
        rehearse_pass(engine, self.stages[1], context, self.mask)
        self.rehearse_pull(engine, len(batch))


class OnePass(LengthBeam):
    """The likeliest token at each position of a predicted length."""

    scoring: ClassVar[Stage | None] = score
    honours: tuple[str, ...] = LAID_OUT

    def complete(
        self, engine: Engine, canvas: Canvas, condition: Sequence[Array], trace: Trace | None
    ) -> Array:
        return refine(engine, fill, canvas, condition, mask=self.mask, trace=trace)


class MaskPredict(LengthBeam):
    """Start from masks at several lengths; after each pass mask the least confident tokens again."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(LengthBeam.Config):
        iterations: Count = 4
        """The most passes."""
        lengths: Count = 3
        rewrite: bool = False
        """Predict every position at each pass, not only the masked ones (SMART, CMLMC)."""

    scoring: ClassVar[Stage | None] = score
    honours: tuple[str, ...] = LAID_OUT

    @classmethod
    def misfit(cls, heads: Mapping[str, Options]) -> str | None:
        head = heads["masked"]
        mixes = head.get("corruption") not in ("all", "perturb") or head.get("glancing")
        return None if mixes else "training on partly hidden targets, as model=cmlm has"

    def check(self) -> None:
        super().check()
        if self.config.rewrite and (lack := Rewrite.misfit(self.heads)):
            raise UserError(f"decoder.rewrite=true needs {lack}")

    def complete(
        self, engine: Engine, canvas: Canvas, condition: Sequence[Array], trace: Trace | None
    ) -> Array:
        iterations, masks = self.config.iterations, engine.xp.count_nonzero(canvas.free(engine), axis=1)
        return refine(
            engine,
            self.stages[1],
            canvas,
            condition,
            mask=self.mask,
            masks_after=lambda done: masks * (iterations - done) // iterations,
            revise=True,
            rewrites=iterations * self.config.rewrite,
            trace=trace,
        )


class Rewrite(LengthBeam):
    """Predict every position again from the last pass's output, until it stops changing."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(LengthBeam.Config):
        iterations: Count = 10
        """The most passes."""

    scoring = score
    honours = LAID_OUT

    @classmethod
    def misfit(cls, heads: Mapping[str, Options]) -> str | None:
        corrects = heads["masked"].get("corruption", "mask") not in ("mask", "all")
        return None if corrects else "training that corrects visible tokens, as model=smart has"

    def complete(
        self, engine: Engine, canvas: Canvas, condition: Sequence[Array], trace: Trace | None
    ) -> Array:
        rewrites = self.config.iterations
        return refine(engine, fill, canvas, condition, mask=self.mask, rewrites=rewrites, trace=trace)
