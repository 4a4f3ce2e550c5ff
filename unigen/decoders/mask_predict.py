"""Searches over a canvas of predicted length: one pass, Mask-Predict, and rewriting."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

from unigen.config import Count, NonNegative, Options
from unigen.decoder import Decoder, Trace
from unigen.decoders.candidates import (
    Proposer,
    check_lengths,
    collapse,
    likeliest_lengths,
    penalised,
    shorter_lengths,
    trace_first,
    without_blanks,
)
from unigen.decoders.refinement import Canvas, masked_logits, place, refine, rehearse_pass, split_pass, write
from unigen.decoders.sampling import draw_tokens, noise_for
from unigen.engine import Engine, Stage
from unigen.errors import UserError
from unigen.streams import Array, Batch, Hypotheses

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


def fill_at_random(model: Model, *inputs: Tensor) -> tuple[Tensor, ...]:
    this, (noise, *condition) = split_pass(inputs)
    drawn = draw_tokens(
        masked_logits(model, this, condition), noise.flatten(0, 1).index_select(0, this.masked)
    )
    return place(this, *drawn, model.heads["masked"].codec.mask)


class LengthBeam(Proposer):
    """Decodes the likeliest lengths as one batch. The best mean log-probability wins."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        lengths: Count = 1
        """How many lengths to decode."""
        length_penalty: NonNegative = 1.0
        """A candidate's log-probability is divided by its length to this power; more favours long ones."""
        merge_repeats: bool = False
        """Write a run of equal tokens once. It helps a weak model, but no output can then say "two two"."""

    needs: ClassVar[tuple[str, ...]] = ("length", "masked")
    stages: ClassVar[tuple[Stage, ...]] = (plan, fill)
    """The first gives the length head's scores, and what the others need of the source."""

    @abstractmethod
    def complete(
        self, engine: Engine, canvas: Canvas, condition: Sequence[Array], trace: Trace | None
    ) -> Array:
        """Fill a canvas of masks in place, and return each row's number of passes."""

    @property
    def mask(self) -> int:
        return self.codecs["target"].tokens().mask

    def check(self) -> None:
        check_lengths(self.config.lengths, self.heads["length"])

    def plan(self, engine: Engine, batch: Batch) -> Sequence[Array]:
        return engine.run(self.stages[0], batch["source"].values, batch["source"].lengths)

    def with_noise(
        self, engine: Engine, batch: Batch, shape: tuple[int, int], condition: Sequence[Array]
    ) -> Sequence[Array]:
        """What the passes read besides a canvas of this shape."""
        return condition

    def propose(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        xp, count, codec = engine.xp, self.config.lengths, self.codecs["target"].tokens()
        scores, first, *condition = self.plan(engine, batch)
        lengths = likeliest_lengths(engine, scores, first, count)
        if count > 1:
            owners = engine.arange(lengths.shape[0]) // count
            condition = [array[owners] for array in condition]
        passes, changed = engine.full(lengths.shape, 0), engine.full(lengths.shape, True)
        while True:  # once, unless a candidate exceeds its budget and gets a shorter canvas
            shape = (lengths.shape[0], int(xp.max(lengths)))
            canvas = Canvas(engine.full(shape, self.mask), engine.full(shape, 0.0), lengths)
            given = self.with_noise(engine, batch, shape, condition)
            passes = passes + changed * self.complete(engine, canvas, given, trace_first(trace, count))
            target = without_blanks(engine, codec, canvas.tokens, lengths)
            if self.config.merge_repeats:
                target = collapse(engine, target)
            if (shorter := shorter_lengths(engine, codec, batch, target, lengths)) is None:
                break
            lengths, changed = shorter, shorter < lengths
        scores = penalised(engine, canvas.scores(engine), lengths, count, self.config.length_penalty)
        return Hypotheses({"target": target}, scores, passes)

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        rehearse_pass(engine, self.stages[1], self.plan(engine, batch)[2:], self.mask)


class OnePass(LengthBeam):
    """The likeliest token at each position of a predicted length."""

    def complete(
        self, engine: Engine, canvas: Canvas, condition: Sequence[Array], trace: Trace | None
    ) -> Array:
        return refine(engine, fill, canvas, condition, mask=self.mask, trace=trace)


class MaskPredict(LengthBeam):
    """Start from masks at several lengths; after each pass mask the least confident tokens again."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(LengthBeam.Config):
        iterations: Count = 4
        lengths: Count = 3
        rewrite: bool = False
        """Predict every position at each pass, not only the masked ones (SMART, CMLMC)."""

    @classmethod
    def misfit(cls, heads: Mapping[str, Options]) -> str | None:
        head = heads["masked"]
        mixes = head.get("corruption") not in ("all", "perturb") or head.get("glancing")
        return None if mixes else "training on partly hidden targets, as model=cmlm has"

    def for_sampling(self) -> Decoder | None:
        return self.sibling(SampledMasks, replace(self.config, lengths=1))

    def check(self) -> None:
        super().check()
        if self.config.rewrite and (lack := Rewrite.misfit(self.heads)):
            raise UserError(f"decoder.rewrite=true needs {lack}")

    def complete(
        self, engine: Engine, canvas: Canvas, condition: Sequence[Array], trace: Trace | None
    ) -> Array:
        iterations = self.config.iterations
        return refine(
            engine,
            self.stages[1],
            canvas,
            condition,
            mask=self.mask,
            masks_after=lambda done: canvas.lengths * (iterations - done) // iterations,
            revise=True,
            rewrites=iterations * self.config.rewrite,
            trace=trace,
        )


class SampledMasks(MaskPredict):
    """Mask-Predict at the likeliest length, with each token drawn at random."""

    stages = (plan, fill_at_random)

    def with_noise(
        self, engine: Engine, batch: Batch, shape: tuple[int, int], condition: Sequence[Array]
    ) -> Sequence[Array]:
        return [noise_for(engine, batch, shape[1]), *condition]

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        condition = self.with_noise(engine, batch, (len(batch), 2), self.plan(engine, batch)[2:])
        rehearse_pass(engine, fill_at_random, condition, self.mask)


class Rewrite(LengthBeam):
    """Predict every position again from the last pass's output, until it stops changing."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(LengthBeam.Config):
        iterations: Count = 10
        """The most passes."""

    @classmethod
    def misfit(cls, heads: Mapping[str, Options]) -> str | None:
        corrects = heads["masked"].get("corruption", "mask") not in ("mask", "all")
        return None if corrects else "training that corrects visible tokens, as model=smart has"

    def complete(
        self, engine: Engine, canvas: Canvas, condition: Sequence[Array], trace: Trace | None
    ) -> Array:
        rewrites = self.config.iterations
        return refine(engine, fill, canvas, condition, mask=self.mask, rewrites=rewrites, trace=trace)
