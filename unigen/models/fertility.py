"""The head whose canvas repeats each source token once for each target token that it gives rise to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.config import Count, NonNegative
from unigen.model import Lesson, Loss, Parts
from unigen.models.denoising import Exercise, hide_all
from unigen.models.masked import MaskedHead
from unigen.nn.encoder import Memory
from unigen.nn.layers import zeroed
from unigen.nn.length_regulator import regulate
from unigen.nn.transformer import Context
from unigen.nn.word_aligner import WordAligner
from unigen.streams import Batch, Stream

STEEPNESS = 1.5  # before training, each step away from a fertility of 1 costs this much log-probability


class FertilityHead(MaskedHead):
    """Predicts how many tokens each source token becomes, and then all those tokens at once.

    Wherever it takes a `condition`, the fertilities (batch, frames) follow that as one more array.
    """

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(MaskedHead.Config):
        inputs: Literal["embeddings", "states"] = "embeddings"  # type: ignore[assignment]
        """What is repeated: the source's embeddings, or the encoder's states."""
        corruption: Literal["all"] = "all"
        ratio: Count = 50
        """The highest fertility. A pair that needs more is left out, and counted."""
        fertility_weight: NonNegative = 0.5
        """Of predicting how many tokens each source token yields."""

    reads: ClassVar[tuple[str, ...]] = ("tokens",)

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        self.aligner = WordAligner(self.codec.size)
        self.classify = zeroed(nn.Linear(parts.size.width, config.ratio + 1))
        self.prior = nn.Buffer(-STEEPNESS * (torch.arange(config.ratio + 1) - 1).abs(), persistent=False)

    def fit(self, sample: Iterable[tuple[Tensor, Batch]]) -> None:
        self.aligner.fit(self._pair(frames, batch) for frames, batch in sample)

    def _pair(self, frames: Tensor, batch: Batch) -> tuple[Stream, Stream]:
        """Of the source, the tokens that have frames: not its context, and not the end token."""
        return replace(batch["source"], lengths=frames - 1), batch[self.config.stream]

    def labels(self, frames: Tensor, batch: Batch) -> Tensor:
        """(batch, frames) the target tokens aligned to each frame. They add up to the target's length."""
        places: Tensor = self.aligner(*self._pair(frames, batch), forced=True)
        counts = places.new_zeros(len(batch), batch["source"].values.shape[1] + 1)  # the end token's frame
        return counts.scatter_add(1, places.clamp(min=0), (places >= 0).long())

    def learnable(self, frames: Tensor, batch: Batch) -> Tensor:
        return self.labels(frames, batch).amax(dim=1) <= int(self.config.ratio)

    def fertility_logits(self, memory: Memory) -> Tensor:
        logits: Tensor = self.classify(memory.states).float() + self.prior
        return logits  # (batch, frames, ratio + 1)

    def condition(self, memory: Memory) -> list[Tensor]:
        assert memory.inputs is not None
        return [
            *self.read(memory).arrays(),
            memory.states if self.config.inputs == "states" else memory.inputs,
        ]

    def canvas(self, tokens: Tensor, lengths: Tensor, condition: Sequence[Tensor]) -> tuple[Memory, Context]:
        *context, source, fertilities = condition
        copies = regulate(source, fertilities, tokens.shape[1])
        return Memory(copies, lengths.clamp(min=1)), Context.of(context)  # an empty row still needs one key

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        target, labels = batch[self.config.stream], self.labels(memory.lengths, batch)
        fits = labels.amax(dim=1) <= self.config.ratio
        target, labels = replace(target, lengths=target.lengths * fits), labels * fits[:, None]
        errors = F.cross_entropy(self.fertility_logits(memory).mT, labels, reduction="none")
        losses = hide_all(Exercise(self, [*self.condition(memory), labels], target, lesson))
        losses = losses + self.config.fertility_weight * (errors * memory.visible[:, 0]).sum(dim=1)
        return Loss(losses[fits].sum(), unaligned=int((~fits).sum()))
