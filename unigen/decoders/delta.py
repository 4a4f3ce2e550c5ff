"""Delta inference: decode from the latent's prior, then from its posterior given that output."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from unigen.config import Natural
from unigen.decoder import Trace
from unigen.decoders.candidates import collapse, likeliest_lengths, penalised, without_blanks
from unigen.decoders.canvas_search import Steps
from unigen.decoders.mask_predict import LengthBeam, fill
from unigen.decoders.refinement import Canvas, refine, rehearse_pass
from unigen.engine import Engine
from unigen.streams import Array, Batch, Hypotheses, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def encode(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    """The encoder's output before any head adds to it. Positions, if it has any, come last."""
    assert model.encoder is not None
    states, frames, positions, inputs, *_ = model.encoder(values, lengths, None)
    return states, frames, inputs, *([] if positions is None else [positions.expand(states.shape[0], -1)])


def _plan(model: Model, encoded: Sequence[Tensor], *output: Tensor) -> tuple[Tensor, ...]:
    from unigen.nn.encoder import Memory

    states, frames, inputs, *positions = encoded
    memory = Memory(states, frames, positions[0] if positions else None, inputs)
    for name, head in model.heads.items():
        memory = head.explain(memory, *output) if output and name == "latent" else head.annotate(memory)
    return *model.heads["length"].scores(memory), *model.heads["masked"].condition(memory)


def from_prior(model: Model, *encoded: Tensor) -> tuple[Tensor, ...]:
    return _plan(model, encoded)


def from_posterior(model: Model, tokens: Tensor, lengths: Tensor, *encoded: Tensor) -> tuple[Tensor, ...]:
    return _plan(model, encoded, tokens, lengths)


class DeltaInference(LengthBeam):
    """One pass from the prior's mean; then length and tokens again, from the posterior's for that output."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(LengthBeam.Config):
        refinements: Natural = 1
        """The most passes after the first. An output that a pass leaves unchanged gets no more."""

    needs = ("latent", "length", "masked")
    stages = (encode, from_prior, from_posterior, fill)

    def complete(
        self, engine: Engine, canvas: Canvas, condition: Sequence[Array], trace: Trace | None
    ) -> Array:
        return refine(engine, fill, canvas, condition, mask=self.mask, trace=trace)

    def _write(self, engine: Engine, planned: Sequence[Array], count: int) -> tuple[Stream, Array]:
        """One pass at each row's `count` likeliest lengths: the outputs, and their scores."""
        scores, first, *condition = planned
        lengths = likeliest_lengths(engine, scores, first, count)
        shape = (lengths.shape[0], max(1, int(engine.xp.max(lengths))))
        canvas = Canvas(engine.full(shape, self.mask), engine.full(shape, 0.0), lengths)
        self.complete(engine, canvas, _repeated(engine, condition, count), None)
        return without_blanks(engine, self.codecs["target"].tokens(), canvas.tokens, lengths), canvas.scores(
            engine
        )

    def candidates(self, engine: Engine, batch: Batch, steps: Steps | None) -> Hypotheses:
        xp, count = engine.xp, self.config.lengths
        encoded = self.plan(engine, batch)
        output, scores = self._write(engine, engine.run(from_prior, *encoded), count)
        tokens, lengths, encoded = output.values, output.lengths, _repeated(engine, encoded, count)
        rows, passes = engine.arange(lengths.shape[0]), engine.full(lengths.shape, 1)
        if steps is not None:
            steps.append((rows, output.map(lambda array: xp.asarray(array, copy=True))))
        for _ in range(self.config.refinements):
            planned = engine.run(from_posterior, tokens[rows], lengths[rows], *encoded)
            output, scores[rows] = self._write(engine, planned, 1)
            if steps is not None:
                steps.append((rows, output))
            width = output.values.shape[1]
            if width > tokens.shape[1]:
                room = engine.full((tokens.shape[0], width - tokens.shape[1]), self.mask)
                tokens = xp.concat([tokens, room], axis=1)
            differs = (tokens[rows, :width] != output.values) & (
                engine.arange(width) < output.lengths[:, None]
            )
            (changed,) = xp.nonzero(xp.any(differs, axis=1) | (lengths[rows] != output.lengths))
            tokens[rows, :width], lengths[rows] = output.values, output.lengths
            passes[rows] += 1
            if changed.shape[0] == 0:
                break
            if changed.shape[0] < rows.shape[0]:  # finished rows leave the batch
                rows, *encoded = (array[changed] for array in (rows, *encoded))
        scores = penalised(engine, scores, lengths, count, self.config.length_penalty)
        target = Stream("tokens", tokens, lengths)
        target = collapse(engine, target) if self.config.merge_repeats else target
        return Hypotheses({"target": target}, scores, passes)

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        encoded, rows = self.plan(engine, batch), len(batch)
        engine.run(from_posterior, engine.full((rows, 5), self.mask), engine.full((rows,), 5), *encoded)
        rehearse_pass(engine, fill, engine.run(from_prior, *encoded)[2:], self.mask)


def _repeated(engine: Engine, arrays: Sequence[Array], count: int) -> Sequence[Array]:
    return arrays if count == 1 else [engine.xp.repeat(array, count, axis=0) for array in arrays]
