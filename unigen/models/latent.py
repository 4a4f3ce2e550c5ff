"""The head that adds a Gaussian latent to each of the encoder's frames."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from unigen.config import Count, NonNegative, Share
from unigen.errors import UserError
from unigen.model import Briefing, Guide, Head, Lesson, Loss, Parts
from unigen.nn.encoder import Memory, TokenFrontEnd
from unigen.nn.layers import zeroed
from unigen.nn.noise import Noise
from unigen.nn.transformer import Transformer
from unigen.streams import Batch


class Gaussian(NamedTuple):
    mean: Tensor  # (batch, frames, dimensions)
    log_scale: Tensor

    def sample(self, noise: Noise) -> Tensor:
        return self.mean + self.log_scale.exp() * noise.normal(*self.mean.shape[1:])

    def divergence(self, other: Gaussian) -> Tensor:
        """(batch, frames) KL(self || other), in nats."""
        log_ratio = 2 * (self.log_scale - other.log_scale)  # of the variances
        distance = (self.mean - other.mean) / other.log_scale.exp()
        return (log_ratio.expm1() - log_ratio + distance.square()).sum(dim=-1) / 2


class LatentHead(Guide):
    """Adds a Gaussian to each frame that the other heads read. In training it sees the target."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        dimensions: Count = 8
        """Of each source frame's latent vector."""
        layers: Count = 1
        """In each of the posterior's two stacks: one reads the target, the other the source beside it."""
        budget: NonNegative = 1.0
        """Nats of KL that cost nothing, for each source token; for audio, for each target token."""
        budget_falls: Share = 0.1
        """The share of the training run at which the KL budget begins to fall."""
        budget_ends: Share = 0.5
        """Between these two shares of the training run, the budget falls to zero."""

        def __post_init__(self) -> None:
            if self.budget_falls > self.budget_ends:
                raise UserError(
                    f"the latent head's budget_falls={self.budget_falls} is after its "
                    f"budget_ends={self.budget_ends}"
                )

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        assert parts.embedding is not None
        width, dimensions = parts.size.width, config.dimensions
        self.hears = parts.source_kind == "audio"
        self.prior_mean = nn.Linear(width, dimensions)
        self.prior_scale = zeroed(nn.Linear(width, dimensions))
        self.front_end = TokenFrontEnd(parts.embedding, parts.codec.tokens().end)
        self.target_stack = Transformer(parts.size, config.layers)
        self.source_stack = Transformer(parts.size, config.layers, reads_source=True)
        self.mean_change = nn.Linear(width, dimensions)
        self.scale_change = zeroed(nn.Linear(width, dimensions))
        self.project = zeroed(nn.Linear(dimensions, width))

    def prior(self, memory: Memory) -> Gaussian:
        return Gaussian(self.prior_mean(memory.states).float(), self.prior_scale(memory.states).float())

    def posterior(self, memory: Memory, prior: Gaussian, tokens: Tensor, lengths: Tensor) -> Gaussian:
        """The prior, corrected for the target `tokens` (batch, time)."""

        def places(states: Tensor) -> Tensor:
            return torch.arange(states.shape[1], device=states.device)[None]

        target = Memory(*self.front_end(tokens, lengths))
        states, _ = self.target_stack(target.states, places(target.states), target.visible)
        context = self.source_stack.read(states, target.visible)
        states, _ = self.source_stack(memory.states, places(memory.states), memory.visible, context)
        return Gaussian(prior.mean + self.mean_change(states), prior.log_scale + self.scale_change(states))

    def _with(self, memory: Memory, latent: Tensor) -> Memory:
        return memory._replace(states=memory.states + self.project(latent))

    def annotate(self, memory: Memory) -> Memory:
        return self._with(memory, self.prior(memory).mean)

    def explain(self, memory: Memory, tokens: Tensor, lengths: Tensor) -> Memory:
        """As `annotate`, with the posterior's mean for an output in place of the prior's."""
        return self._with(memory, self.posterior(memory, self.prior(memory), tokens, lengths).mean)

    def budget_at(self, progress: float) -> float:
        budget: float = self.config.budget
        falls, ends = float(self.config.budget_falls), float(self.config.budget_ends)
        if progress <= falls:
            return budget
        return 0.0 if progress >= ends else budget * (ends - progress) / (ends - falls)

    def brief(self, memory: Memory, batch: Batch, lesson: Lesson) -> Briefing:
        target, prior, real = batch[self.config.stream], self.prior(memory), memory.visible[:, 0]
        posterior = self.posterior(memory, prior, target.values, target.lengths)
        divergence = posterior.divergence(prior)
        budget = self.budget_at(lesson.progress)
        # Speech has several frames a token: the same budget for each would let the whole target through.
        shares = (target.lengths + 1 if self.hears else memory.lengths) / memory.lengths
        total = divergence.maximum(budget * shares[:, None])[real].sum()
        figures = {"kl": divergence[real].mean().item(), "kl_budget": budget}
        return Briefing(self._with(memory, posterior.sample(lesson.noise)), batch, Loss(total, 0, figures))
