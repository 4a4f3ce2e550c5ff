"""Gaussian diffusion on learnt token vectors (Diffusion-LM, DiffuSeq)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.config import Count, without
from unigen.errors import UserError
from unigen.losses.log_softmax import at_least_fp32
from unigen.model import Head, Lesson, Loss, Parts
from unigen.models.diffusion import Clock, Diffusing
from unigen.models.tokens import TokenHead, token_counts
from unigen.nn.encoder import Memory
from unigen.nn.layers import within, zeroed
from unigen.nn.noise import Noise
from unigen.nn.transformer import Context
from unigen.schedules import FIRST_VARIANCE, variance_at
from unigen.streams import Batch, Stream

FAINTEST = -30.0  # no evidence is weaker: products of denormal numbers are slow
INFILLED = 0.25  # the share of training rows that show some tokens clean, as a template does


class GaussianHead(TokenHead, Diffusing):
    """Each token is a learnt point on a sphere. The network sees noisy points, and says what they were."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        dimensions: Count = 16
        """Of a token's point."""

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        tokens = self.embedding.num_embeddings
        self.directions = nn.Embedding(tokens, config.dimensions)
        nn.init.normal_(self.directions.weight, std=config.dimensions**-0.5)
        self.lift, self.clock = (
            zeroed(nn.Linear(config.dimensions, parts.size.width)),
            Clock(parts.size.width),
        )
        self.prior = nn.Buffer(torch.zeros(tokens))  # log-frequencies

    def fit(self, sample: Iterable[tuple[Tensor, Batch]]) -> None:
        counts = token_counts(sample, self.config.stream, len(self.prior)) + 0.1
        self.prior.copy_((counts / counts.sum()).log())

    def points(self) -> Tensor:
        """(vocabulary, dimensions). One length for all keeps them from collapsing, and from flying apart."""
        scale: float = self.config.dimensions**0.5
        return F.normalize(self.directions.weight) * scale

    def sharpness(self, times: Tensor) -> Tensor:
        """(batch, 1, 1) from a product of a noisy point and a token's to their log-likelihood."""
        variances: Tensor = variance_at(times)[:, None, None]
        return (1 - variances).clamp(min=0).sqrt() / variances

    def evidence(self, latents: Tensor, times: Tensor) -> Tensor:
        """(batch, time, vocabulary) each token's log-likelihood for the noisy point alone."""
        products = at_least_fp32((latents * self.sharpness(times)) @ self.points().T)
        return (products - products.detach().amax(dim=2, keepdim=True)).clamp(min=FAINTEST)

    def beliefs(self, evidence: Tensor) -> Tensor:
        return (evidence + self.prior).softmax(dim=2)

    def denoise(self, inputs: Tensor, visible: Tensor, condition: Sequence[Tensor]) -> Tensor:
        return self.run(inputs, visible, Context.of(condition))

    def logits(
        self, latents: Tensor, pins: Tensor, lengths: Tensor, times: Tensor, condition: Sequence[Tensor]
    ) -> Tensor:
        """(batch, time, vocabulary) of the clean tokens. `pins` has those that are given, and masks."""
        evidence, weight = self.evidence(latents, times), self.embedding.weight
        expected = self.beliefs(evidence) @ weight * weight.shape[1] ** 0.5 + self.lift(latents)
        inputs = expected.where((pins == self.codec.mask)[..., None], self.embedding(pins)) + self.clock(
            times
        )
        states = self.denoise(inputs, within(lengths.clamp(min=1), pins.shape[1])[:, None], condition)
        logits: Tensor = self.output(states) + evidence
        return logits

    def _noisy(self, gold: Tensor, times: Tensor, noise: Noise) -> Tensor:
        variances: Tensor = variance_at(times)[:, None, None]
        normal = noise.normal(gold.shape[1], self.config.dimensions)
        return (1 - variances).clamp(min=0).sqrt() * torch.embedding(
            self.points(), gold
        ) + variances.sqrt() * normal

    def _errors(self, memory: Memory, target: Stream, pins: Tensor, times: Tensor, noise: Noise) -> Tensor:
        """(2, batch) the squared error of the predicted points, and the cross-entropy of rounding."""
        gold, points = target.values, self.points()
        latents = self._noisy(gold, times, noise)
        logs = self.logits(latents, pins, target.lengths, times, self.condition(memory)).log_softmax(dim=2)
        squares = (at_least_fp32(logs.exp() @ points) - torch.embedding(points, gold)).square().sum(dim=2)
        errors = torch.stack([squares, -logs.gather(2, gold[..., None])[..., 0]])
        return errors.where(within(target.lengths, gold.shape[1]) & (pins == self.codec.mask), 0.0).sum(dim=2)

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        target, noise = batch[self.config.stream], lesson.noise
        shown = noise.uniform(target.values.shape[1]) < noise.uniform(1) * (noise.uniform(1) < INFILLED)
        pins = target.values.where(shown, self.codec.mask)
        squares, entropies = self._errors(memory, target, pins, noise.uniform(1)[:, 0], noise)
        return Loss((squares / self.config.dimensions + entropies).sum())

    def bound(self, memory: Memory, batch: Batch, lesson: Lesson) -> Tensor:
        """Half the squared error, integrated over the signal-to-noise ratio; and the last rounding."""
        target, noise = batch[self.config.stream], lesson.noise
        masks, times = torch.full_like(target.values, self.codec.mask), noise.uniform(1)[:, 0]
        slopes: Tensor = (1 - FIRST_VARIANCE**2) / (2 * variance_at(times) ** 3)
        squares = self._errors(memory, target, masks, times, noise)[0]
        return slopes * squares / 2 + self._errors(memory, target, masks, 0 * times, noise)[1]

    def noised(self, target: Stream, noise: Noise, table: Tensor) -> Tensor:
        with torch.no_grad():
            times = noise.uniform(1)[:, 0]
            beliefs = self.beliefs(self.evidence(self._noisy(target.values, times, noise), times))
        return beliefs @ table


class JoinedGaussianHead(GaussianHead):
    """The source, which is never noised, stands before the noisy target in one sequence."""

    needs_source: ClassVar[bool] = True

    def __init__(self, config: GaussianHead.Config, parts: Parts) -> None:
        if parts.pretrained_stack:
            raise UserError("this model's one sequence does not go with model.pretrained_decoder")
        super().__init__(config, parts._replace(codecs=without(parts.codecs, "source")))
        self.segment = nn.Parameter(torch.randn(parts.size.width) / 2)

    def condition(self, memory: Memory) -> list[Tensor]:
        return [memory.visible, memory.states + self.segment]

    def denoise(self, inputs: Tensor, visible: Tensor, condition: Sequence[Tensor]) -> Tensor:
        assert self.stack is not None
        seen, source = condition
        positions = torch.cat([torch.arange(side.shape[1], device=side.device) for side in (source, inputs)])
        joined = torch.cat([source, inputs], dim=1)
        states: Tensor = self.stack(joined, positions[None], torch.cat([seen, visible], dim=2))[0]
        return states[:, source.shape[1] :]
