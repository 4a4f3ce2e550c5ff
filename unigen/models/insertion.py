"""The Insertion Transformer's head."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from unigen.config import Positive
from unigen.lattices.edit import gap_sizes, neighbours
from unigen.losses.log_softmax import log_softmax_at
from unigen.model import Lesson, Loss, Parts
from unigen.models.editing import (
    GAP_PARTS,
    PLAN,
    EditHead,
    Source,
    decision_loss,
    inner_tokens,
    random_subsequence,
    real_gaps,
)
from unigen.nn.encoder import Memory
from unigen.nn.layers import zeroed
from unigen.streams import Batch


def span_weights(kept: Tensor, temperature: float) -> Tensor:
    """(batch, time): over each run of tokens that are not kept, a softmax that peaks at the run's centre."""
    left, right = neighbours(kept)
    doubled = (2 * torch.arange(kept.shape[1], device=kept.device) - left - right).abs()
    weights = (doubled // 2 / -temperature).exp() * ~kept  # the centre's is 1, however low the temperature
    totals = torch.zeros_like(weights).scatter_add(1, left, weights)
    return weights / totals.gather(1, left).clamp(min=1)


class InsertionHead(EditHead):
    """Says for each gap whether anything is missing, and names one of the missing tokens."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(EditHead.Config):
        temperature: Positive = 2.0
        """Low values teach the centre of a missing span, as in a binary tree; high ones teach any token."""

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        self.opening = zeroed(nn.Linear(GAP_PARTS * parts.size.width, 1))
        self.mix = zeroed(nn.Linear(GAP_PARTS * parts.size.width, parts.size.width))

    def slots(self, tokens: Tensor, lengths: Tensor, source: Source) -> tuple[Tensor, Tensor]:
        """For each gap, the logit that it takes a token, and a state for the output layer."""
        gaps = self.gaps(tokens, lengths, source)
        mixed = self.mix(gaps)
        return self.opening(gaps)[..., 0].float(), gaps[..., : self.shortfall.shape[0]] + mixed

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        targets, lengths = self.finished(batch)
        part = random_subsequence(targets, lengths, lesson.noise, batch.streams.get(PLAN))
        openings, states = self.slots(part.tokens, part.lengths, self.source(memory))
        gaps = real_gaps(part.lengths, part.tokens.shape[1])
        ending = decision_loss(openings[gaps], gap_sizes(part.places)[gaps] > 0)

        missing = inner_tokens(lengths, targets.shape[1]) & ~part.kept
        rows = torch.arange(len(targets), device=targets.device)[:, None]
        slots = (rows * states.shape[1] + part.kept.cumsum(dim=1))[missing]
        logs = log_softmax_at(
            states.flatten(0, 1).index_select(0, slots), self.output, targets[missing, None]
        )
        naming = -(span_weights(part.kept, self.config.temperature)[missing] * logs[:, 0]).sum()
        return Loss(2 * (ending + naming))  # a canvas has half a target's gaps on average
