"""Block diffusion: left to right by blocks, and masked diffusion inside each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import torch
from msgspec import Meta
from torch import Tensor
from torch.nn import functional as F

from unigen.losses.cross_entropy import token_losses
from unigen.model import Lesson, Loss, Parts
from unigen.models.absorbing import partly_masked
from unigen.models.diffusion import Diffusing
from unigen.models.tokens import GrowingHead
from unigen.nn.encoder import Memory
from unigen.nn.layers import KeysValues, within
from unigen.nn.noise import Noise
from unigen.nn.transformer import Context
from unigen.streams import Batch, Stream


class BlockHead(GrowingHead, Diffusing):
    """Fills one block of masks, given the finished blocks before it. End tokens fill up the last."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(GrowingHead.Config):
        size: Annotated[int, Meta(ge=1, le=256)] = 4
        """Tokens a block; 1 is left to right."""

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts, may_write=[parts.codec.tokens().end])

    def step(
        self, tokens: Tensor, offsets: Tensor, context: Context, past: Sequence[KeysValues] = ()
    ) -> tuple[Tensor, list[KeysValues]]:
        """The states of a block (batch, size) that begins at `offsets`, and the cache with it.

        The cache begins with a start token, at offset -1.
        """
        assert self.stack is not None
        positions = offsets[:, None] + 1 + torch.arange(tokens.shape[1], device=tokens.device)
        time = tokens.shape[1] + (past[0].keys.shape[1] if past else 0)
        visible = torch.ones(tokens.shape[0], 1, time, dtype=torch.bool, device=tokens.device)
        states, cache = self.stack(self.embedding(tokens), positions, visible, context, past)
        return states, cache

    def forced_states(self, clean: Tensor, noisy: Tensor, context: Context) -> Tensor:
        """The states of every noisy block at once, each given the clean blocks before it."""
        assert self.stack is not None
        time = clean.shape[1]
        places = torch.arange(-1, time, device=clean.device)
        positions = torch.cat([places, places[1:]])
        blocks, is_noisy = positions // self.config.size, torch.arange(len(positions)).to(places) > time
        same = (blocks == blocks[:, None]) & (is_noisy == is_noisy[:, None])
        visible = same | ((blocks < blocks[:, None]) & ~is_noisy)
        inputs = self.embedding(F.pad(torch.cat([clean, noisy], dim=1), (1, 0), value=self.codec.start))
        states: Tensor = self.stack(inputs, positions[None] + 1, visible[None], context)[0][:, -time:]
        return states

    def bound(self, memory: Memory, batch: Batch, lesson: Lesson) -> Tensor:
        target, size = batch[self.config.stream], self.config.size
        count = target.values.shape[1] // size + 1
        clean = F.pad(target.values, (0, count * size - target.values.shape[1]))
        clean = clean.where(within(target.lengths, count * size), self.codec.end)
        masks = (lesson.noise.uniform(count, 1) * size).long() + 1  # in each block
        masked = lesson.noise.uniform(count, size).argsort(dim=2, stable=True) < masks
        weights = (masked * size / masks * within(target.lengths // size + 1, count)[..., None]).flatten(1)
        states = self.forced_states(
            clean, clean.where(~masked.flatten(1), self.codec.mask), self.read(memory)
        )
        losses = token_losses(states[weights > 0], self.output, clean[weights > 0])
        return torch.zeros_like(weights).masked_scatter(weights > 0, losses.float()).mul(weights).sum(dim=1)

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        return Loss(self.bound(memory, batch, lesson).sum())

    def noised(self, target: Stream, noise: Noise, table: Tensor) -> Tensor:
        return torch.embedding(table, partly_masked(target, noise, self.codec.mask))
