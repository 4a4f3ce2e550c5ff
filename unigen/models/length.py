"""The head that predicts how long an output is."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.config import Count, NonNegative
from unigen.errors import UserError
from unigen.model import Head, Lesson, Loss, Parts
from unigen.nn.encoder import Memory
from unigen.nn.layers import zeroed
from unigen.nn.resampling import frames_at
from unigen.streams import Batch

CLASSIFIERS = ("class", "offset", "token")
LONGEST_PRIOR = 4096


class LengthHead(Head):
    """Ranks the lengths that an output may have: with no source, by how often the data has each."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        kind: Literal["count", "ratio", "class", "offset", "token"] = "count"
        """A count summed over the frames, a straight line in their number, or a classifier."""
        ratio: NonNegative | None = None
        """Output tokens for each frame, and `intercept` more. Fitted to the data."""
        intercept: float = 0.0
        """Tokens added to `ratio` times the frames."""
        classes: Count = 256
        """How many lengths are ranked."""

    room = "classes"
    needs_source: ClassVar[bool] = False

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        self.alone = parts.source_kind is None
        if self.alone:
            if config.kind != "count":
                raise UserError("model.heads.length.kind needs a source to read")
            self.counts = nn.Buffer(torch.zeros(LONGEST_PRIOR))
            return
        if config.kind == "token" and parts.source_kind != "tokens":
            raise UserError("a length token needs a source of text; choose another model.heads.length.kind")
        if config.kind == "count":
            self.count = zeroed(nn.Linear(parts.size.width, 1))
        elif config.kind in CLASSIFIERS:
            self.classify = zeroed(nn.Linear(parts.size.width, config.classes))
        self.scale = parts.size.width**-0.5  # keeps one update from moving a sum over many frames too far

    def fit(self, sample: Iterable[tuple[Tensor, Batch]]) -> None:
        if self.alone:
            lengths = torch.cat([batch[self.config.stream].lengths for _, batch in sample])
            self.counts.copy_(lengths.clamp(max=LONGEST_PRIOR - 1).bincount(minlength=LONGEST_PRIOR))
        elif self.config.ratio is None:
            pairs = [(row, batch[self.config.stream].lengths) for row, batch in sample]
            frames, tokens = (torch.cat(side).double() for side in zip(*pairs, strict=True))
            ratio = float(tokens.sum() / frames.sum())
            if self.config.kind in ("ratio", "offset") and (spread := frames - frames.mean()).any():
                ratio = max(0.0, float(spread @ tokens / (spread @ spread)))
                self.config = replace(
                    self.config, intercept=round(float((tokens - ratio * frames).mean()), 3)
                )
            self.config = replace(self.config, ratio=round(ratio, 3))

    def _line(self, frames: Tensor) -> Tensor:
        lengths: Tensor = self.config.ratio * frames + self.config.intercept
        return lengths

    def _count(self, memory: Memory) -> Tensor:
        counts: Tensor = self.config.ratio * (1 + self.scale * self.count(memory.states)[..., 0].float())
        return (counts * memory.visible[:, 0]).sum(dim=1)

    def _first(self, centres: Tensor) -> Tensor:
        if self.config.kind in ("class", "token"):
            return torch.zeros_like(centres, dtype=torch.long)
        first: Tensor = (centres.long() - self.config.classes // 2).clamp(min=0)
        return first

    def scores(self, memory: Memory) -> tuple[Tensor, Tensor]:
        """(batch, classes) scores of consecutive lengths, and (batch,) the first of those lengths."""
        if self.alone:
            return self.counts.clamp(min=1e-30).log().expand(memory.lengths.shape[0], -1), memory.lengths * 0
        kind = self.config.kind
        centres = self._count(memory) if kind == "count" else self._line(memory.lengths)
        first = self._first(centres)
        nearness = -(
            first[:, None] + torch.arange(self.config.classes, device=first.device) - centres[:, None]
        ).abs()
        if kind not in CLASSIFIERS:
            return nearness, first
        if kind == "token":  # the encoder's input ends with a token that is no part of the text
            summary = frames_at(memory.states, memory.lengths[:, None] - 1)[:, 0]
        else:
            summary = (memory.states * memory.visible.mT).sum(dim=1) / memory.lengths[:, None]
        logits: Tensor = self.classify(summary).float()
        return logits + nearness / 2 if kind == "offset" else logits, first

    def learnable(self, frames: Tensor, batch: Batch) -> Tensor:
        if self.config.kind not in CLASSIFIERS:
            return super().learnable(frames, batch)
        classes: Tensor = batch[self.config.stream].lengths - self._first(self._line(frames))
        return (classes >= 0) & (classes < int(self.config.classes))

    def bound(self, memory: Memory, batch: Batch, lesson: Lesson) -> Tensor | None:
        """One more row's worth of probability is spread over all lengths, so that none is impossible."""
        if not self.alone:
            return None
        lengths: Tensor = batch[self.config.stream].lengths
        seen = self.counts[lengths.clamp(max=LONGEST_PRIOR - 1)] * (lengths < LONGEST_PRIOR)
        return -((seen + 1 / ((lengths + 1) * (lengths + 2))) / (self.counts.sum() + 1)).log()

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        if self.alone:
            return Loss(memory.states.new_zeros(()))
        lengths, ranked = batch[self.config.stream].lengths, self.learnable(memory.lengths, batch)
        if self.config.kind in CLASSIFIERS:
            scores, first = self.scores(memory)
            errors = F.cross_entropy(scores, (lengths - first) * ranked, reduction="none") * ranked
        else:
            predicted = self._count(memory) if self.config.kind == "count" else self._line(memory.lengths)
            errors = F.smooth_l1_loss(predicted, lengths.float(), reduction="none", beta=0.5)
        total = (errors * lengths.clamp(min=1)).sum()  # the trainer divides by tokens, not rows
        return Loss(total, unaligned=int((~ranked).sum()))
