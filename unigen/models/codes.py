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
from unigen.streams import Batch


class CodesHead(PlanHead):
    """Compresses the target into discrete codes, and predicts them from left to right."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(PlanHead.Config):
        compression: Count = 8
        """Target tokens for each step of the plan: a power of two."""
        slices: Count = 2
        """Codes in each step of the plan, each from its own codebook."""
        codes: Count = 64
        """Entries in each slice's codebook."""
        dimensions: Count = 8
        """Of each slice."""
        commitment: NonNegative = 0.25
        """The weight of the loss that keeps a vector near its code."""
        reconstruction: NonNegative = 4.0
        """The weight of the squared error between the expanded codes and the target's embeddings."""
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
            nn.Sequential(nn.Linear(2 * width, width, bias=False), nn.Tanh(), nn.LayerNorm(width, bias=False))
            for _ in range(config.compression.bit_length() - 1)
        )
        self.narrow = nn.Linear(width, code_width, bias=False)
        self.quantiser = SlicedQuantiser(config.slices, config.codes, config.dimensions)
        self.widen = nn.Linear(code_width, config.compression * width)  # a transposed convolution
        nn.init.normal_(self.widen.weight, std=0.1)
        nn.init.zeros_(self.widen.bias)

    def compress(self, states: Tensor) -> Tensor:
        """(batch, steps * compression, width) to (batch, steps, slices * dimensions)."""
        for halving in self.halvings:
            states = halving(states.reshape(len(states), -1, 2 * self.width))
        vectors: Tensor = self.narrow(states)
        return vectors

    def expand(self, entries: Tensor) -> Tensor:
        """(batch, steps, slices, dimensions) to (batch, steps * compression, width)."""
        vectors: Tensor = self.widen(entries.flatten(2))
        return vectors.reshape(entries.shape[0], -1, self.width)

    def goes_on(self, plan: Tensor) -> Tensor:
        return plan[..., 0] == self.longest  # only the last step can be short

    def spread(self, plan: Tensor, places: Tensor, entries: Tensor | None = None) -> Tensor:
        """`entries` (batch, steps, slices, dimensions) take the place of those of the plan's codes."""
        if entries is None:
            entries = self.quantiser.entries(plan[..., 1:])
        return super().spread(plan, places) + self.expand(entries).index_select(1, places)

    def brief(self, memory: Memory, batch: Batch, lesson: Lesson) -> Briefing:
        target = batch[self.config.stream]
        places = torch.arange(target.values.shape[1], device=target.values.device)
        steps = -(-len(places) // self.longest) + 1
        starts = self.longest * torch.arange(steps, device=places.device)
        sizes = (target.lengths[:, None] - starts).clamp(0, self.longest)
        real = sizes > 0
        tokens = F.pad(target.values, (0, steps * self.longest - len(places)))
        written = within(target.lengths, tokens.shape[1])
        embedded = F.rms_norm(self.embedding(tokens).detach(), [self.width]) * written[..., None]
        codes, entries, errors = self.quantiser(self.compress(embedded), self.config.commitment)
        # Until the fill head has learnt to read the codes, only this keeps them from collapsing into a few.
        lost = (self.expand(entries) - embedded).square().mean(dim=-1)[written].sum()
        plan = torch.cat([self.label(0, sizes)[..., None], codes * real[..., None]], dim=-1)
        total, guesses = self.learn(memory, plan)
        guessed = (lesson.noise.uniform(steps) < self.config.guessing)[..., None, None]
        entries = entries.where(~guessed, self.quantiser.entries(guesses[..., 1:]).detach())
        loss = Loss(
            total + errors[real].sum() + self.config.reconstruction * lost,
            figures=self.quantiser.usage(codes[real]),
        )
        return self.hand_over(memory, batch, self.spread(plan, places, entries), loss)
