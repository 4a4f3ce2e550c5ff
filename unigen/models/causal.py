"""The left-to-right head."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from unigen.config import Count, Share
from unigen.losses.cross_entropy import cross_entropy
from unigen.model import Head, Lesson, Loss, Parts
from unigen.models.tokens import TokenHead
from unigen.nn.encoder import Memory
from unigen.nn.layers import KeysValues, within
from unigen.nn.transformer import Context
from unigen.streams import Batch


class CausalHead(TokenHead):
    """Predicts each token from those before it."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        smoothing: Share = 0.1
        spare: Count | None = None
        """An output may have this many tokens beyond twice the encoder's frames. Fitted to the data."""

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts, may_write=[parts.codec.tokens().end])

    def fit(self, sample: Iterable[tuple[Tensor, Batch]]) -> None:
        if self.config.spare is None:
            excess = max(int((batch[self.config.stream].lengths - frames).max()) for frames, batch in sample)
            self.config = replace(self.config, spare=2 * max(excess, 5))

    def limits(self, memory: Memory) -> Tensor:
        spare: int = self.config.spare
        return 2 * memory.lengths + spare

    def step(
        self,
        tokens: Tensor,  # (batch, K)
        positions: Tensor,  # (batch, K)
        visible: Tensor,  # (batch, K, cached + K)
        context: Context,
        past: Sequence[KeysValues],
    ) -> tuple[Tensor, list[KeysValues]]:
        """Logits (batch, K, vocabulary) for the token after each of K, and the longer cache."""
        assert self.stack is not None
        states, cache = self.stack(self.embedding(tokens), positions, visible, context, past)
        return self.output(states), cache

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        target = batch[self.config.stream]
        inputs = F.pad(target.values, (1, 0), value=self.codec.start)
        time = inputs.shape[1]
        following = F.pad(target.values, (0, 1)).where(within(target.lengths, time), self.codec.end)
        earlier = torch.ones(1, time, time, dtype=torch.bool, device=inputs.device).tril()
        states = self.run(self.embedding(inputs), earlier, self.read(memory))
        scored = within(target.lengths + 1, time)
        smoothing = self.config.smoothing
        return Loss(cross_entropy(states[scored], self.output, following[scored], smoothing=smoothing))
