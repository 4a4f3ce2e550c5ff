"""Cross-entropy after moving the target's tokens to the positions that suit them best."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from torch import Tensor

from unigen.config import Count, Positive, Share
from unigen.lattices.matching import best_matching, fill_gaps, monotonic_cost
from unigen.losses.counting import or_likelihood, starts, windows
from unigen.losses.criterion import Criterion, FineTuning
from unigen.losses.predictions import Frames, Positions

if TYPE_CHECKING:
    from unigen.model import Lesson


class Axe(Criterion):
    """AXE: the best alignment that keeps the order. A position may stay empty."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Criterion.Config):
        skip_penalty: Positive = 3.0
        """Multiplies the cost of a target token that gets no position of its own."""

    reads = ("positions",)
    writes_blank = True

    def __call__(self, prediction: Positions, lesson: Lesson) -> Tensor:
        costs, lengths = -prediction.scores, prediction.lengths
        return monotonic_cost(costs[..., 1:], costs[..., 0], lengths, lengths, self.config.skip_penalty)


class Oaxe(Criterion):
    """OaXE: the best alignment in any order."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(FineTuning):
        n: Count = 1
        """Match windows of this many positions to the target's n-grams."""
        truncation: Share = 0.15
        """A match whose tokens are less probable than this, on average, carries no loss."""

    reads = ("positions",)

    def __call__(self, prediction: Positions, lesson: Lesson) -> Tensor:
        n = self.config.n
        scores, count = windows(prediction.scores[..., 1:], n) / n, starts(prediction.lengths, n)
        owners = best_matching(scores, count, count)
        matched = scores.gather(2, owners.clamp(min=0)[..., None])[..., 0]
        losses = -(matched * ((owners >= 0) & (matched.exp() >= float(self.config.truncation)))).sum(dim=1)
        return or_likelihood(losses, prediction, n)


class NgramOaxe(Oaxe):
    """OaXE on bigrams, which keeps phrases together."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Oaxe.Config):
        n: Count = 2


class Coco(Criterion):
    """CoCO: CTC, plus cross-entropy on every frame after matching the tokens to frames in any order."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(FineTuning):
        ctc_share: Share = 0.1
        """CTC's share of the loss. The rest is the cross-entropy."""

    reads = ("frames",)

    def __call__(self, prediction: Frames, lesson: Lesson) -> Tensor:
        scores, share = prediction.scores, float(self.config.ctc_share)
        owners = best_matching(scores[..., 1:], prediction.lengths, prediction.target.lengths)
        columns = 1 + fill_gaps(scores[..., 1:], owners)  # an empty target leaves the blank's
        unordered = -scores.gather(2, columns[..., None]).sum(dim=(1, 2))
        return share * prediction.negative_log_likelihood() + (1 - share) * unordered
