"""The Levenshtein Transformer's head."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.config import Count, Share
from unigen.lattices.edit import align, gap_sizes
from unigen.losses.cross_entropy import cross_entropy
from unigen.model import Lesson, Loss, Parts
from unigen.models.editing import (
    GAP_PARTS,
    EditHead,
    Source,
    decision_loss,
    inner_tokens,
    random_subsequence,
    real_gaps,
)
from unigen.nn.encoder import Memory
from unigen.nn.layers import zeroed
from unigen.nn.noise import Noise
from unigen.streams import Batch


class LevenshteinHead(EditHead):
    """Deletes tokens, counts the masks that each gap needs, and fills them."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(EditHead.Config):
        smoothing: Share = 0.1
        """Label smoothing of its cross-entropy."""
        most_masks: Count = 127
        """A gap gets at most this many tokens in one round; a longer one takes several rounds."""
        sampling: Share = 0.5
        """Deletion learns from sampled fills in this share of rows, and from the likeliest in the others."""

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        self.counts = zeroed(nn.Linear(GAP_PARTS * parts.size.width, config.most_masks + 1))
        self.verdicts = zeroed(nn.Linear(GAP_PARTS * parts.size.width, 2))

    def review(self, tokens: Tensor, lengths: Tensor, source: Source) -> tuple[Tensor, Tensor]:
        """Logits for keeping each token (batch, time), and for each gap's count (batch, time, classes)."""
        gaps = self.gaps(tokens, lengths, source)
        keeping, pull = self.verdicts(gaps).float().unbind(dim=2)
        # Classes have no order of their own, so each is drawn towards an even share of what is missing.
        share = (source.expected - lengths).clamp(min=0) / (lengths - 1)
        distances = (torch.arange(self.config.most_masks + 1, device=tokens.device) - share[:, None]).abs()
        return keeping, self.counts(gaps).float() - F.softplus(pull)[..., None] * distances[:, None]

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        source, (targets, lengths) = self.source(memory), self.finished(batch)
        inner = inner_tokens(lengths, targets.shape[1])

        part = random_subsequence(targets, lengths, lesson.noise)
        gaps = real_gaps(part.lengths, part.tokens.shape[1])
        sizes = gap_sizes(part.places).clamp(max=self.config.most_masks)
        counts = self.review(part.tokens, part.lengths, source)[1]
        counting = F.cross_entropy(counts[gaps], sizes[gaps], reduction="sum")

        masked = inner & ~part.kept
        states = self.states(targets.where(~masked, self.codec.mask), lengths, source)[masked]
        filling = cross_entropy(states, self.output, targets[masked], smoothing=self.config.smoothing)

        attempt = targets.masked_scatter(masked, self._fills(states, masked, lesson.noise))
        right = align(attempt, lengths, targets, lengths) >= 0
        deleting = decision_loss(self.review(attempt, lengths, source)[0][inner], right[inner])
        return Loss(2 * (counting + filling) + deleting)  # the first two see half a target on average

    @torch.no_grad()
    def _fills(self, states: Tensor, masked: Tensor, noise: Noise) -> Tensor:
        """(masks,) the model's own tokens."""
        logits: Tensor = self.output(states)
        sampled = (noise.uniform(1) < self.config.sampling).expand_as(masked)[masked]
        draws = noise.uniform(masked.shape[1])[masked][sampled, None]
        totals = logits[sampled].float().softmax(dim=1).cumsum(dim=1)
        samples = torch.searchsorted(totals, (1 - draws) * totals[:, -1:])[:, 0]
        return logits.argmax(dim=1).masked_scatter(sampled, samples)
