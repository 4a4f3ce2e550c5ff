"""Masked diffusion (MDLM): a masked head whose loss is a bound on the likelihood."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from unigen.config import Share
from unigen.losses.cross_entropy import token_losses
from unigen.model import Lesson, Parts
from unigen.models.denoising import Corruption, Exercise
from unigen.models.diffusion import Diffusing
from unigen.models.masked import MaskedHead
from unigen.models.tokens import token_counts
from unigen.nn.encoder import Memory
from unigen.nn.masked_lm import MaskedLanguageModel, masked_settings
from unigen.nn.noise import Noise
from unigen.nn.vocabulary import OutputLayer
from unigen.streams import Batch, Stream


def partly_masked(target: Stream, noise: Noise, mask: int) -> Tensor:
    """The target with each token masked at a rate drawn for its row."""
    tokens: Tensor = target.values.where(noise.uniform(target.values.shape[1]) >= noise.uniform(1), mask)
    return tokens


class AbsorbingHead(MaskedHead, Diffusing):
    """Learns to open any number of masks. With a pretrained masked language model, it is that model."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(MaskedHead.Config):
        smoothing: Share = 0.0
        corruption: Corruption = "absorb"

    def __init__(self, config: Any, parts: Parts) -> None:
        if pretrained := masked_settings(parts.backbone):
            build = partial(MaskedLanguageModel, pretrained, reads_source="source" in parts.codecs)
            parts = parts._replace(pretrained_stack=build)
        super().__init__(config, parts)
        if isinstance(self.stack, MaskedLanguageModel):
            self.output = OutputLayer(self.embedding, self.forbidden, tied=False)
            self.stack.tables = [self.embedding.weight, self.output.weight]
        self._pieces: Tensor | None = None  # each token's piece in that model, between `borrow` and `fit`

    def borrow(self, folder: Path, weights: Mapping[str, Tensor]) -> None:
        if isinstance(self.stack, MaskedLanguageModel):
            self._pieces = self.stack.start_from(folder, weights, self.codec, self.embedding, self.output)

    def fit(self, sample: Iterable[tuple[Tensor, Batch]]) -> None:
        """Tokens that differ only in case or spacing share their piece's probability, as the data does."""
        if self._pieces is not None:
            counts = token_counts(sample, self.config.stream, len(self._pieces)) + 0.01
            totals = counts.new_zeros(int(self._pieces.max()) + 1).index_add(0, self._pieces, counts)
            self.output.bias[: len(counts)] += (counts / totals[self._pieces]).log()
            self._pieces = None

    def bound(self, memory: Memory, batch: Batch, lesson: Lesson) -> Tensor:
        this = Exercise(self, self.condition(memory), batch[self.config.stream], lesson)
        masked = this.some()
        states = self.states(this.masks.where(masked, this.gold), this.target.lengths, this.condition)
        losses = token_losses(states[masked], self.output, this.gold[masked])
        return torch.zeros_like(masked, dtype=losses.dtype).masked_scatter(masked, losses).sum(
            1
        ) * this.weights(masked)

    def noised(self, target: Stream, noise: Noise, table: Tensor) -> Tensor:
        return torch.embedding(table, partly_masked(target, noise, self.codec.mask))
