"""The head that tells how many tokens a mask stands for (Mask-CTC's dynamic length prediction)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.config import Count, Share
from unigen.errors import UserError
from unigen.losses.log_softmax import at_least_fp32
from unigen.model import Head, Lesson, Loss, Parts, Sibling
from unigen.models.denoising import Exercise
from unigen.models.masked import MaskedHead
from unigen.nn.encoder import Memory
from unigen.nn.layers import within
from unigen.streams import Batch


def merge_and_insert(masked: Tensor, real: Tensor, spurious: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A canvas with one mask for each run of `masked`, and more where `spurious` (batch, n + 1) marks a gap.

    Returns each place's index in the target, how many tokens it stands for (-1 for a token), and the lengths.
    """
    size = masked.shape[1]
    before, after = F.pad(masked, (1, 0)), F.pad(masked, (0, 1))  # of each gap
    spurious = spurious & ~before & ~after & F.pad(real, (1, 0), value=True)
    opens = masked & ~before[:, :size]
    runs = opens.cumsum(dim=1)
    sizes = torch.zeros_like(before, dtype=torch.long).scatter_add(1, runs, masked.long()).gather(1, runs)
    # Gaps take the even slots, and tokens the odd ones.
    kept = torch.stack([spurious, F.pad(real & (opens | ~masked), (0, 1))], dim=2).flatten(1)
    counts = F.pad(sizes.where(masked, -1), (0, 1))
    counts = torch.stack([torch.zeros_like(counts), counts], dim=2).flatten(1)
    lengths = kept.sum(dim=1)
    order = (~kept).byte().argsort(dim=1, stable=True)[:, : max(1, int(lengths.max()))]
    return (order // 2).clamp(max=size - 1), counts.gather(1, order), lengths


class MaskLengthHead(Head):
    """A layer on the `masked` head's states."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        most: Count = 15
        """The most tokens that a mask may become in one pass."""
        spurious: Share = 0.15
        """In training, the share of the gaps between two tokens that get a mask for nothing."""

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        self.output = nn.Linear(parts.size.width, config.most + 1)

    def connect(self, heads: Mapping[str, Head]) -> None:
        if not isinstance(masked := heads.get("masked"), MaskedHead):
            raise UserError("the mask_length head needs a masked head")
        self.masked = Sibling(masked)

    def forward(self, tokens: Tensor, lengths: Tensor, condition: Sequence[Tensor]) -> Tensor:
        """(batch, time, most + 1) logits."""
        logits: Tensor = self.output(self.masked().states(tokens, lengths, condition))
        return logits

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        head = self.masked()
        this = Exercise(head, head.condition(memory), batch[self.config.stream], lesson)
        spurious = lesson.noise.uniform(this.gold.shape[1] + 1) < self.config.spurious
        places, counts, lengths = merge_and_insert(this.some(), this.real, spurious)
        tokens = this.gold.gather(1, places).where(counts < 0, head.codec.mask)
        scored = (counts >= 0) & within(lengths, counts.shape[1])
        logits = at_least_fp32(self(tokens, lengths, this.condition)[scored])
        return Loss(F.cross_entropy(logits, counts[scored].clamp(max=self.config.most), reduction="sum"))
