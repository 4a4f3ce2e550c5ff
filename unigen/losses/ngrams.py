"""Losses that reward a target's n-grams wherever they stand."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional as F

from unigen.config import Count, Positive
from unigen.errors import UserError
from unigen.lattices import ctc, dag
from unigen.losses.counting import clipped_matches, or_likelihood, starts, windows
from unigen.losses.criterion import Criterion, FineTuning
from unigen.losses.log_softmax import at_least_fp32
from unigen.losses.predictions import Frames, Graph, Positions
from unigen.nn.layers import within
from unigen.streams import Stream

if TYPE_CHECKING:
    from unigen.model import Lesson

EISL_FLOOR = -20.0


def _bigrams(first: Tensor, steps: Tensor, second: Tensor) -> Tensor:
    """(batch, n - 1) for each target bigram, the sum over i and j of first[i] * steps[i, j] * second[j]."""
    with torch.autocast(steps.device.type, enabled=False):
        return (first[..., :-1] * (steps @ second[..., 1:])).sum(dim=1)


class BagOfNgrams(Criterion):
    """BoN: the share of the target's n-grams that the output is expected to miss."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(FineTuning):
        n: Count = 2
        """The tokens in an n-gram."""

    reads = ("positions",)

    def __call__(self, prediction: Positions, lesson: Lesson) -> Tensor:
        n, scores = self.config.n, prediction.scores[..., 1:]
        count = starts(prediction.lengths, n)
        expected = (windows(scores, n).exp() * within(count, scores.shape[1])[..., None]).sum(dim=1)
        return or_likelihood(count - clipped_matches(expected, prediction.target, n), prediction, n)


class Eisl(Criterion):
    """EISL: each target n-gram's log-probability, mostly at the position that suits it best."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(FineTuning):
        n: tuple[Count, ...] = (2, 3, 4)
        """The sizes of n-gram, whose losses are averaged."""
        temperature: Positive = 1.0
        """Of the softmax over an n-gram's positions; lower favours the best one more."""
        gumbel: bool = True
        """Add Gumbel noise to the choice of position."""

        def __post_init__(self) -> None:
            if not self.n:
                raise UserError("loss.eisl.n needs at least one size")

    reads = ("positions",)

    def __call__(self, prediction: Positions, lesson: Lesson) -> Tensor:
        scores, lengths = prediction.scores[..., 1:].clamp(min=EISL_FLOOR), prediction.lengths
        total = scores.new_zeros(len(scores))
        for n in self.config.n:
            count = starts(lengths, n)
            real, placed = within(count, scores.shape[1]), windows(scores, n) / n  # (batch, position, n-gram)
            choice = placed + lesson.noise.gumbel(*placed.shape[1:]) if self.config.gumbel else placed
            shares = (choice / self.config.temperature).masked_fill(~real[..., None], ctc.DEAD).softmax(dim=1)
            total = total - ((shares * placed).sum(dim=1) * real).sum(dim=1) / count.clamp(min=1)
        return or_likelihood(total * lengths / len(self.config.n), prediction, min(self.config.n))


class Nmla(Criterion):
    """NMLA: one minus the expected bigram F1 of a CTC canvas's collapsed output."""

    Config = FineTuning

    reads = ("frames",)

    def __call__(self, prediction: Frames, lesson: Lesson) -> Tensor:
        target = prediction.target
        expected, length = self.expectations(prediction)
        both = (target.lengths + length - 2).clamp(min=1)
        missed = target.lengths * (1 - 2 * clipped_matches(expected, target, 2) / both)
        return or_likelihood(missed, prediction, 2)

    @staticmethod
    def expectations(prediction: Frames) -> tuple[Tensor, Tensor]:
        """Of the collapsed output: the count of each target bigram (batch, n - 1), and the length."""
        real, ids, shares = prediction.real, prediction.target.values, prediction.logits.softmax(dim=2)
        picked = at_least_fp32(shares.gather(2, prediction.symbols[:, None].expand(-1, real.shape[1], -1)))
        blanks, tokens = picked[..., 0], picked[..., 1:] * real[..., None]

        logs = blanks.clamp(min=1e-20).log()
        between = (logs.cumsum(dim=1) - logs)[:, None] - logs.cumsum(dim=1)[..., None]  # blanks from i to j
        expected = _bigrams(tokens, between.clamp(max=0).exp().triu(1), tokens)
        merged = (tokens[:, :-1, :-1] * tokens[:, 1:, 1:]).sum(dim=1) * (ids[:, :-1] == ids[:, 1:])

        same = at_least_fp32((shares[:, 1:] * shares[:, :-1]).sum(dim=2)) - blanks[:, 1:] * blanks[:, :-1]
        return expected - merged, ((1 - blanks - F.pad(same, (1, 0))) * real).sum(dim=1)


class FuzzyAlignment(Criterion):
    """One minus the expected bigram precision of a graph's paths, with a brevity penalty."""

    Config = FineTuning

    reads = ("graph",)

    def __call__(self, prediction: Graph, lesson: Lesson) -> Tensor:
        framed, expected, length = self.expectations(prediction)
        penalty = (1 - framed.lengths / length).clamp(max=0).exp()
        precision = clipped_matches(expected, framed, 2) / (length - 1)
        missed: Tensor = prediction.target.lengths * (1 - penalty * precision)
        return missed

    @staticmethod
    def expectations(prediction: Graph) -> tuple[Stream, Tensor, Tensor]:
        """The target between its two boundaries, its bigrams' counts, and the vertices on a path."""
        target, last = prediction.target, prediction.lengths - 1
        tokens = F.pad(prediction.token_scores.exp(), (1, 1))  # (batch, vertices, 2 + n)
        vertices, places = (torch.arange(size, device=last.device) for size in tokens.shape[1:])
        starting = (vertices == 0)[:, None], places == 0
        ending = (vertices == last[:, None])[..., None], (places == target.lengths[:, None] + 1)[:, None]
        for vertex, place in (starting, ending):  # a boundary is written by its own vertex, and only there
            tokens = tokens.where(~(vertex | place), (vertex & place).to(tokens.dtype))
        ids = F.pad(target.values, (1, 1), value=-1).where(~ending[1][:, 0], -2)
        visits = dag.visits(prediction.links)
        expected = _bigrams(tokens * visits[..., None], prediction.links, tokens)
        return Stream(target.kind, ids, target.lengths + 2), expected, visits.sum(dim=1)
