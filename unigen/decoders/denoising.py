"""Walking a diffusion back from noise: guess the clean tokens, then draw a less noisy canvas given them."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.constraints import LAID_OUT
from unigen.config import Count, NonNegative
from unigen.decoder import Trace
from unigen.decoders.choosing import Chooser, softmax
from unigen.decoders.mask_predict import LengthBeam, plan_for
from unigen.decoders.refinement import Canvas
from unigen.engine import Engine
from unigen.schedules import variance_at
from unigen.streams import Array, Batch, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


class Walk:
    """One canvas on its way back. Only its free places change."""

    def __init__(self, engine: Engine, canvas: Canvas, condition: Sequence[Array]) -> None:
        assert canvas.chooser is not None
        self.engine, self.canvas, self.condition = engine, canvas, condition
        self.chooser: Chooser = canvas.chooser
        self.free, self.rows = engine.to_numpy(canvas.free(engine)), engine.arange(canvas.tokens.shape[0])
        self.places = engine.array(np.flatnonzero(self.free))

    def draw(self, kind: str, *shape: int) -> NDArray[Any]:
        """(places, *shape) from each row's own generator."""
        sizes = zip(self.chooser.jobs, self.free.sum(axis=1).tolist(), strict=True)
        return np.concatenate([getattr(job.random, kind)((size, *shape)) for job, size in sizes])

    def spread(self, values: NDArray[Any], around: Array) -> Array:
        """`around`, with these values at the free places."""
        whole = self.engine.to_numpy(around).copy()
        whole[self.free] = values
        return self.engine.array(whole)

    def at(self, time: float) -> Array:
        return self.engine.full(self.rows.shape, time)

    def guess(self, logits: Array) -> tuple[NDArray[Any], NDArray[Any]]:
        ids, probabilities = self.chooser.choose(logits, self.rows, self.places, self.free.shape[1])
        return self.engine.to_numpy(ids), self.engine.to_numpy(probabilities)


class Denoiser(LengthBeam):
    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(LengthBeam.Config):
        iterations: Count = 16
        """Passes, spread evenly over the time that training covered."""
        samples: Count = 1
        """Walks for each length."""
        consensus: bool = True
        guidance: NonNegative = 1.5
        """How strongly `attribute=` steers."""

    honours = (*LAID_OUT, "attribute")
    always_chooses = True

    @abstractmethod
    def begin(self, walk: Walk) -> NDArray[Any]:
        """Pure noise for each free place."""

    @abstractmethod
    def back(self, walk: Walk, noisy: NDArray[Any], time: float, earlier: float) -> tuple[NDArray[Any], ...]:
        """The places at the earlier time, the tokens to show for them, and the guesses' probabilities."""

    def complete(
        self, engine: Engine, canvas: Canvas, condition: Sequence[Array], trace: Trace | None
    ) -> Array:
        walk, steps = Walk(engine, canvas, condition), self.config.iterations
        noisy = self.begin(walk)
        certainty = np.zeros(len(noisy))
        for time, earlier in pairwise(np.linspace(1, 0, steps + 1).tolist()):
            noisy, shown, probabilities = self.back(walk, noisy, time, earlier)
            certainty += np.log(probabilities) / steps  # the last pass alone is always sure
            if trace:
                tokens, shares = (
                    walk.spread(shown, canvas.tokens),
                    walk.spread(probabilities, canvas.confidences),
                )
                trace(walk.rows, Stream("tokens", tokens, canvas.lengths, confidences=shares))
        canvas.tokens = walk.spread(shown, canvas.tokens)
        canvas.confidences = walk.spread(np.exp(certainty), canvas.confidences)
        return engine.full(walk.rows.shape, steps)

    def rehearsal(self, engine: Engine, batch: Batch) -> tuple[Array, Array, Array, Sequence[Array]]:
        """Masks, their lengths, a time for each row, and the source."""
        rows = len(batch)
        masks, lengths = engine.full((rows, 7), self.mask), engine.full((rows,), 7)
        return masks, lengths, engine.full((rows,), 0.5), self.plan(engine, batch)[2:]


def plan_tokens(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    return plan_for(model, "d3pm", values, lengths)


def score_tokens(model: Model, tokens: Tensor, lengths: Tensor, *inputs: Tensor) -> tuple[Tensor]:
    times, places, *condition = inputs
    return (model.heads["d3pm"].logits(tokens, lengths, times, places, condition),)


def posterior_moves(
    is_guess: NDArray[Any], chance: NDArray[Any], time: float, earlier: float
) -> NDArray[Any]:
    """(places, 3) the weights of keeping the token, taking the clean one, and drawing new noise.

    `chance` is each shown token's probability as noise, and `is_guess` whether it is the clean one.
    """
    stays = (1 - time) / (1 - earlier)
    kept = stays * ((1 - earlier) * is_guess + earlier * chance)
    return np.stack([kept, (1 - stays) * chance * (1 - earlier), (1 - stays) * chance * earlier], axis=1)


class Posterior(Denoiser):
    """D3PM's reverse chain, from random tokens or masks, in fewer steps than it was trained with."""

    needs = ("length", "d3pm")
    stages = (plan_tokens, score_tokens)
    scoring = score_tokens

    def check(self) -> None:
        super().check()
        self.absorbs = self.heads["d3pm"].get("noise") == "absorbing"

    def begin(self, walk: Walk) -> NDArray[Any]:
        fillers = np.array([self.mask] if self.absorbs else self.codecs["target"].tokens().ordinary)
        return fillers[(walk.draw("random") * len(fillers)).astype(np.int64)]  # type: ignore[no-any-return]

    def back(self, walk: Walk, noisy: NDArray[Any], time: float, earlier: float) -> tuple[NDArray[Any], ...]:
        codec, lengths = self.codecs["target"].tokens(), walk.canvas.lengths
        tokens = walk.spread(noisy, walk.canvas.tokens)
        (logits,) = walk.engine.run(
            score_tokens, tokens, lengths, walk.at(time), walk.places, *walk.condition
        )
        clean, probabilities = walk.guess(
            walk.chooser.guided(logits, walk.rows, tokens, lengths, walk.places)
        )
        if not earlier:
            return clean, clean, probabilities
        chance = (
            (noisy == self.mask)
            if self.absorbs
            else np.full(len(noisy), 1 / (codec.size - len(codec.special)))
        )
        bounds = posterior_moves(noisy == clean, chance, time, earlier).cumsum(axis=1)
        moves = (walk.draw("random", 1) * bounds[:, 2:] > bounds[:, :2]).sum(axis=1)
        noisy = np.choose(moves, [noisy, clean, self.begin(walk)])
        return noisy, noisy, probabilities

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        masks, lengths, times, condition = self.rehearsal(engine, batch)
        engine.run(score_tokens, masks, lengths, times, engine.arange(5), *condition)
        self.rehearse_pull(engine, len(batch))


def plan_points(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    return plan_for(model, "gaussian", values, lengths)


def score_points(model: Model, latents: Tensor, pins: Tensor, *inputs: Tensor) -> tuple[Tensor, Tensor]:
    """The logits at `places`, and every token's point."""
    head, (lengths, times, places, *condition) = model.heads["gaussian"], inputs
    logits = head.logits(latents, pins, lengths, times, condition)
    return logits.flatten(0, 1).index_select(0, places), head.points()


def point_pull(model: Model, latents: Tensor, pins: Tensor, *inputs: Tensor) -> tuple[Tensor]:
    """The gradient of the wanted labels' log-probability by the noisy points."""
    head, classifier, (lengths, times, wanted) = model.heads["gaussian"], model.heads["attributes"], inputs
    beliefs = head.beliefs(head.evidence(latents, times))
    vectors = (beliefs @ classifier.table).where((pins == head.codec.mask)[..., None], classifier.table[pins])
    pulls = classifier.pull(vectors, lengths, wanted)
    by_evidence = beliefs * (pulls - (beliefs * pulls).sum(dim=2, keepdim=True))
    return (by_evidence @ head.points() * head.sharpness(times),)


def posterior_weights(time: float, earlier: float) -> tuple[float, float, float]:
    """The weights of the clean and the noisy point in the earlier one's mean, and its variance."""
    now, before = min(variance_at(time), 1.0), variance_at(earlier)
    stays = (1 - now) / (1 - before)
    return (1 - before) ** 0.5 * (1 - stays) / now, stays**0.5 * before / now, (1 - stays) * before / now


class Gaussian(Denoiser):
    """Ancestral steps on the tokens' points, each clamped to a token, then rounding."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Denoiser.Config):
        guidance: NonNegative = 15.0
        clamp: bool = True
        """Step towards one token's point. Otherwise towards the mean, and round only at the end."""

    needs = ("length", "gaussian")
    stages = (plan_points, score_points)
    scoring = score_points
    pull = point_pull

    @property
    def dimensions(self) -> int:
        return int(self.heads["gaussian"].get("dimensions", 16))

    def begin(self, walk: Walk) -> NDArray[Any]:
        return walk.draw("standard_normal", self.dimensions)

    def back(self, walk: Walk, noisy: NDArray[Any], time: float, earlier: float) -> tuple[NDArray[Any], ...]:
        engine, pins, lengths = walk.engine, walk.canvas.tokens, walk.canvas.lengths
        blank = engine.full((*pins.shape, self.dimensions), 0.0)
        inputs = (walk.spread(noisy, blank), pins, lengths, walk.at(time), walk.places)
        logits, points = engine.run(score_points, *inputs, *walk.condition)
        (ids, probabilities), points = walk.guess(logits), engine.to_numpy(points)
        clean = points[ids] if self.config.clamp else softmax(engine.to_numpy(logits)) @ points
        to_clean, to_noisy, variance = posterior_weights(time, earlier)
        mean = to_clean * clean + to_noisy * noisy
        if walk.chooser.wanted is not None and earlier:
            inputs = (walk.spread(mean, blank), pins, lengths, walk.at(earlier), walk.chooser.wanted)
            mean += variance * engine.to_numpy(engine.run(point_pull, *inputs)[0])[walk.free]
        return mean + variance**0.5 * self.begin(walk), ids, probabilities

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        masks, lengths, times, condition = self.rehearsal(engine, batch)
        latents = engine.full((*masks.shape, self.dimensions), 0.0)
        engine.run(score_points, latents, masks, lengths, times, engine.arange(5), *condition)
        if self.labels and point_pull in self.stages:
            wanted = engine.full((len(batch), len(self.labels.names)), 0.0)
            engine.run(point_pull, latents, masks, lengths, times, wanted)
