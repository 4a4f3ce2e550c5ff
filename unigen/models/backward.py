"""The source's likelihood given one token of the reply, for maximum mutual information."""

from dataclasses import dataclass
from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from unigen.config import Count
from unigen.model import Head, Lesson, Loss, Parts
from unigen.nn.encoder import Memory
from unigen.nn.layers import within
from unigen.streams import Batch

BUCKETS = 8191  # a larger source vocabulary shares this many classes
CHUNK = 1024


class BackwardHead(Head):
    """Predicts every token of the source from a single token of the target."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        rank: Count = 48
        """The width of the token vectors whose product scores a source token."""

    reads: ClassVar[tuple[str, ...]] = ("tokens",)

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        assert parts.embedding is not None
        self.buckets = min(BUCKETS, parts.codecs["source"].tokens().size)
        self.given, self.sources = (
            nn.Embedding(len(parts.embedding.weight), config.rank),
            nn.Embedding(self.buckets, config.rank),
        )
        self.bias = nn.Parameter(torch.zeros(self.buckets))
        for table in (self.given, self.sources):
            nn.init.normal_(table.weight, std=0.1)
        self.normalisers = nn.Buffer(torch.zeros(len(self.given.weight)), persistent=False)

    def logits(self, given: Tensor) -> Tensor:
        return (given @ self.sources.weight.T).float() + self.bias

    def train(self, mode: bool = True) -> Self:
        """Decoding reads every token's normaliser, which does not depend on the input."""
        if not mode:
            parts = torch.split(self.given.weight.detach(), CHUNK)
            self.normalisers.copy_(torch.cat([self.logits(part).logsumexp(dim=1).detach() for part in parts]))
        return super().train(mode)

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """(batch, vocabulary) the source's log-probability given each token."""
        classes, real = ids % self.buckets, within(lengths, ids.shape[1])
        summed = (self.sources(classes) * real[..., None]).sum(dim=1)
        constant = (self.bias[classes] * real).sum(dim=1, keepdim=True)
        scores: Tensor = summed @ self.given.weight.T + constant - lengths[:, None] * self.normalisers
        return scores

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        source, target = batch["source"], batch[self.config.stream]
        classes = (source.values % self.buckets)[:, None].expand(-1, target.values.shape[1], -1)
        scores = self.logits(self.given(target.values)).log_softmax(dim=2).gather(2, classes)
        real = (
            within(target.lengths, scores.shape[1])[..., None]
            & within(source.lengths, scores.shape[2])[:, None]
        )
        return Loss(-((scores * real).sum(dim=(1, 2)) / source.lengths.clamp(min=1)).sum())
