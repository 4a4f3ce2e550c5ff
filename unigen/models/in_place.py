"""A CRF on the encoder's own frames, with no decoder (NAG-BERT, TtT)."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from unigen.config import Count, Natural, NonNegative
from unigen.errors import UserError
from unigen.losses.predictions import Chain
from unigen.model import Head, Lesson, Loss, Parts
from unigen.models.crf import LowRankTransitions
from unigen.models.stretched import COVERED
from unigen.models.tokens import TokenHead
from unigen.nn.encoder import Memory
from unigen.nn.layers import within
from unigen.nn.noise import Noise
from unigen.streams import Batch, Stream

ENDS = 2  # so that end after end is learnt, and the search stays at its end


class InPlaceHead(TokenHead, LowRankTransitions):
    """Frame i writes token i. End tokens shorten the output, and masks after the source lengthen it."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        extra: Natural | None = None
        """Masks after every source, in training and decoding alike. Fitted to the data."""
        rank: Count = 32
        """Of the matrix of transitions between tokens."""
        candidates: Count = 32
        """Training normalises over this many tokens at each position."""
        token_weight: NonNegative = 0.5
        """Of cross-entropy, beside the CRF's likelihood."""
        focus: NonNegative = 0.0
        """Each loss is scaled by (1 - p) to this power, which favours what is still wrong."""

    reads: ClassVar[tuple[str, ...]] = ("tokens",)
    room = "extra"

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts._replace(layers=0), may_write=[parts.codec.tokens().end])
        source = parts.codecs["source"].tokens()
        if source.has_context:
            raise UserError("this model writes in the source's own place, so task.context cannot apply")
        self.source_mask = source.mask
        self.add_transitions(self.embedding.num_embeddings, config.rank)

    def fit(self, sample: Iterable[tuple[Tensor, Batch]]) -> None:
        if self.config.extra is None:
            lacking = torch.cat(
                [batch[self.config.stream].lengths + ENDS - frames for frames, batch in sample]
            )
            extra = int(lacking.double().quantile(COVERED, interpolation="higher"))
            self.config = replace(self.config, extra=max(0, extra))

    def run_encoder(self, encoder: Any, values: Tensor, lengths: Tensor, noise: Noise | None) -> Memory:
        padded = F.pad(values, (0, self.config.extra))
        masked = padded.where(within(lengths, padded.shape[1]), self.source_mask)
        memory: Memory = encoder(masked, lengths + self.config.extra, noise)
        return memory

    def learnable(self, frames: Tensor, batch: Batch) -> Tensor:
        fits: Tensor = batch[self.config.stream].lengths + ENDS <= frames + self.config.extra
        return fits

    def _focused(self, losses: Tensor) -> Tensor:
        scales: Tensor = (1 - (-losses).exp()).clamp(min=1e-6) ** self.config.focus
        return scales * losses

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        target, fits = batch[self.config.stream], self.learnable(memory.lengths - self.config.extra, batch)
        time = min(target.values.shape[1] + ENDS, memory.states.shape[1])
        tokens = F.pad(target.values, (0, ENDS))[:, :time].where(within(target.lengths, time), self.codec.end)
        lengths = (target.lengths + ENDS) * fits
        chain = Chain(
            states=memory.states[:, :time],
            lengths=lengths,
            output=self.output,
            blank=self.codec.blank,
            target=Stream("tokens", tokens, lengths),
            hidden=within(lengths, time),
            transitions=self.transitions,
            candidates=self.config.candidates,
        )
        each = F.cross_entropy(chain.logits[chain.real].float(), tokens[chain.real], reduction="none")
        total = (
            self._focused(chain.negative_log_likelihood()).sum()
            + self.config.token_weight * self._focused(each).sum()
        )
        return Loss(total, unaligned=int((~fits).sum()))
