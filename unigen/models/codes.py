"""The Latent Transformer's plan: the target, compressed into discrete codes."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.config import Count, NonNegative, Share
from unigen.errors import UserError
from unigen.model import Briefing, Lesson, Loss, Parts
from unigen.models.plan import PlanHead
from unigen.nn.encoder import Memory
from unigen.nn.layers import within
from unigen.nn.quantiser import SlicedQuantiser
from unigen.streams import Batch, Stream


class CodesHead(PlanHead):
    """Compresses the target into discrete codes, and predicts them from left to right."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(PlanHead.Config):
        compression: Count = 8
        """Target tokens for each step of the plan: a power of two."""
        slices: Count = 2
        codes: Count = 64
        """Entries in each slice's codebook."""
        dimensions: Count = 8
        """Of each slice."""
        commitment: NonNegative = 0.25
        guessing: Share = 0.5
        """The share of steps for which training hands on the predicted codes, in place of the target's."""

        def __post_init__(self) -> None:
            if self.compression.bit_count() != 1:
                raise UserError(f"the codes head's compression={self.compression} must be a power of two")

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(
            config, parts, longest=config.compression, types=1, codes=[config.codes] * config.slices
        )
        width, code_width = parts.size.width, config.slices * config.dimensions
        self.halvings = nn.ModuleList(  # convolutions of width and stride two
            nn.Sequential(nn.Linear(2 * width, width), nn.Tanh(), nn.LayerNorm(width))
            for _ in range(config.compression.bit_length() - 1)
        )
        self.narrow = nn.Linear(width, code_width, bias=False)
        self.quantiser = SlicedQuantiser(config.slices, config.codes, config.dimensions)
        self.widen = nn.Linear(code_width, config.compression * width, bias=False)  # a transposed convolution
        nn.init.zeros_(self.widen.weight)

    def compress(self, target: Stream, steps: int) -> Tensor:
        """(batch, steps, slices * dimensions)"""
        time = steps * self.longest
        tokens = F.pad(target.values, (0, time - target.values.shape[1]))
        states = self.embedding(tokens) * within(target.lengths, time)[..., None]
        for halving in self.halvings:
            states = halving(states.reshape(len(states), -1, 2 * self.width))
        vectors: Tensor = self.narrow(states)
        return vectors

    def goes_on(self, plan: Tensor) -> Tensor:
        return plan[..., 0] == self.longest  # only the last step can be short

    def spread(self, plan: Tensor, places: Tensor, entries: Tensor | None = None) -> Tensor:
        """`entries` (batch, steps, slices, dimensions) take the place of those of the plan's codes."""
        if entries is None:
            entries = self.quantiser.entries(plan[..., 1:])
        vectors: Tensor = self.widen(entries.flatten(2)).reshape(plan.shape[0], -1, self.width)
        return super().spread(plan, places) + vectors.index_select(1, places)

    def brief(self, memory: Memory, batch: Batch, lesson: Lesson) -> Briefing:
        target = batch[self.config.stream]
        places = torch.arange(target.values.shape[1], device=target.values.device)
        steps = -(-len(places) // self.longest) + 1
        starts = self.longest * torch.arange(steps, device=places.device)
        sizes = (target.lengths[:, None] - starts).clamp(0, self.longest)
        real = sizes > 0
        codes, entries, errors = self.quantiser(self.compress(target, steps), self.config.commitment)
        plan = torch.cat([self.label(0, sizes)[..., None], codes * real[..., None]], dim=-1)
        total, guesses = self.learn(memory, plan)
        guessed = (lesson.noise.uniform(steps) < self.config.guessing)[..., None, None]
        entries = entries.where(~guessed, self.quantiser.entries(guesses[..., 1:]).detach())
        loss = Loss(total + errors[real].sum(), figures=self.quantiser.usage(codes[real]))
        return self.hand_over(memory, batch, self.spread(plan, places, entries), loss)
