"""CTC on the source's own words, with no decoder (NAUS, NACC)."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from unigen.derived.base import Derived
from unigen.derived.selection import BLANK, COPY, FIRST_WORD, FLIPPED
from unigen.lattices import ctc
from unigen.model import Head, Lesson, Loss, Parts
from unigen.nn.encoder import Memory
from unigen.nn.layers import zeroed
from unigen.nn.resampling import frames_at
from unigen.streams import Batch

RULED_OUT = -50.0


class SelectionHead(Head):
    """Each word's frame writes a blank, that word, or one of a few common words."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        stream: str = "selection"

    writes: ClassVar[tuple[str, ...]] = ("selection",)
    helped_by = ("words",)
    room = None

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        assert isinstance(parts.codec, Derived)
        classes = FIRST_WORD + len(parts.codec.names)
        self.output = zeroed(nn.Linear(parts.size.width, classes))
        self.prior = nn.Buffer(-5.0 * (torch.arange(classes) > COPY), persistent=False)
        self.scale = 4 * parts.size.width**-0.5  # a full-rate step must not swing a new layer's logits

    def forward(self, memory: Memory, frames: Tensor) -> Tensor:
        """(batch, words, classes) log-probabilities."""
        logits: Tensor = self.scale * self.output(frames_at(memory.states, frames)).float() + self.prior
        return logits.log_softmax(dim=2)

    def learnable(self, frames: Tensor, batch: Batch) -> Tensor:
        fits: Tensor = batch[self.config.stream].lengths <= batch["words"].lengths
        return fits

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        words, target = batch["words"], batch[self.config.stream]
        prints, classes = target.values.unbind(2)
        scores, aligns = self(memory, words.values[..., 0]), self.learnable(memory.lengths, batch)
        written = scores.gather(2, classes[:, None].expand(-1, scores.shape[1], -1))  # (batch, words, n)
        ways = [written.where(classes[:, None] != COPY, RULED_OUT)] + [
            scores[..., kind, None].where(words.values[..., column, None] == prints[:, None], RULED_OUT)
            for column, kind in ((1, COPY), (2, FLIPPED))
        ]
        emitted = torch.cat([scores[..., BLANK, None], torch.stack(ways).logsumexp(dim=0)], dim=2)
        distinct = torch.arange(prints.shape[1], device=prints.device).expand_as(
            prints
        )  # equal words need no blank
        sums = ctc.log_sum(emitted, words.lengths, distinct, target.lengths * aligns)
        return Loss(-sums[aligns].sum(), unaligned=int((~aligns).sum()))
