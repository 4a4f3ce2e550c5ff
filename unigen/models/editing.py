"""What the heads that edit a canvas have in common.

A canvas begins with the start token and ends with the end token, and its length counts both. Gap t is the
one just before token t, so gap 0 does not exist.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.config import NonNegative
from unigen.model import Parts
from unigen.models.tokens import GrowingHead
from unigen.nn.encoder import Memory
from unigen.nn.layers import within
from unigen.nn.noise import Noise
from unigen.nn.transformer import Context
from unigen.streams import Batch, Stream

PLAN = "plan"  # a stream that another head may add: the target's tokens that every canvas holds
GAP_PARTS = 3  # a gap's vector is this many states wide


class Source(NamedTuple):
    """The encoder's output as an editing head reads it."""

    expected: Tensor  # (batch,) the length of an average finished canvas for a source of this size
    context: Context


class Subsequence(NamedTuple):
    kept: Tensor  # (batch, target time) bool
    places: Tensor  # (batch, time) where in the target each token stands; -1 on padding
    tokens: Tensor  # (batch, time)
    lengths: Tensor  # (batch,)


def real_gaps(lengths: Tensor, time: int) -> Tensor:
    """(batch, time) bool, True for the gaps between two tokens."""
    return within(lengths, time) & (torch.arange(time, device=lengths.device) > 0)


def inner_tokens(lengths: Tensor, time: int) -> Tensor:
    """(batch, time) bool, True between the start token and the end token."""
    return real_gaps(lengths - 1, time)


def random_subsequence(
    targets: Tensor, lengths: Tensor, noise: Noise, plan: Stream | None = None
) -> Subsequence:
    """Of finished canvases keep the ends and any plan, and from none to all of the other tokens."""
    inner = inner_tokens(lengths, targets.shape[1])
    if plan is not None:
        inner = inner & ~F.pad(plan.values, (1, 1))
    counts = (noise.uniform(1)[:, 0] * (inner.sum(dim=1) + 1)).long()
    kept = noise.choose(inner, counts) | (within(lengths, targets.shape[1]) & ~inner)
    sizes = kept.sum(dim=1)
    places = kept.long().argsort(dim=1, descending=True, stable=True)[:, : int(sizes.max())]
    return Subsequence(
        kept, places.where(within(sizes, places.shape[1]), -1), targets.gather(1, places), sizes
    )


def decision_loss(logits: Tensor, truths: Tensor) -> Tensor:
    """The summed cross-entropy of yes-or-no decisions."""
    return -F.logsigmoid(logits.where(truths, -logits).float()).sum()


class EditHead(GrowingHead):
    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(GrowingHead.Config):
        ratio: NonNegative | None = None
        """Output tokens for an average frame. Fitted to the data."""

    def __init__(self, config: Any, parts: Parts) -> None:
        super().__init__(config, parts)
        self.shortfall = nn.Parameter(torch.zeros(parts.size.width))

    def fit(self, sample: Iterable[tuple[Tensor, Batch]]) -> None:
        sample = list(sample)
        super().fit(sample)
        pairs = [(frames, batch[self.config.stream].lengths) for frames, batch in sample]
        frames, lengths = (torch.cat(side) for side in zip(*pairs, strict=True))
        if self.config.ratio is None:
            self.config = replace(self.config, ratio=round(float(lengths.sum() / frames.sum()), 3))

    def source(self, memory: Memory) -> Source:
        return Source(self.config.ratio * memory.lengths.float() + 2, self.read(memory))

    def finished(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The targets as canvases, and their lengths."""
        target = batch[self.config.stream]
        tokens = F.pad(target.values, (1, 1), value=self.codec.start)
        return tokens.where(within(target.lengths + 1, tokens.shape[1]), self.codec.end), target.lengths + 2

    def inputs(self, tokens: Tensor, sizes: Tensor, source: Source) -> Tensor:
        """Embeddings that also tell how short a canvas of `sizes` (batch, 1 or time) is for its source."""
        vectors: Tensor = self.embedding(tokens)
        return vectors + (source.expected[:, None] / sizes).log()[..., None] * self.shortfall

    def states(self, tokens: Tensor, lengths: Tensor, source: Source) -> Tensor:
        visible = within(lengths, tokens.shape[1])[:, None]
        return self.run(self.inputs(tokens, lengths[:, None], source), visible, source.context)

    def gaps(self, tokens: Tensor, lengths: Tensor, source: Source) -> Tensor:
        """(batch, time, GAP_PARTS * width): each gap's left state, its right state, and how well they meet.

        A left-to-right teacher's state foretells the next token, so the third part is useful from the start.
        """
        right = self.states(tokens, lengths, source)
        left = right.index_select(1, (torch.arange(tokens.shape[1], device=tokens.device) - 1).clamp(min=0))
        return torch.cat([left, right, left * self.embedding(tokens)], dim=2)
