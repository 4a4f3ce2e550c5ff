"""The likelihood of the target under each kind of prediction."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional as F

from unigen.lattices import ctc
from unigen.losses.criterion import Criterion
from unigen.losses.predictions import Frames, Positions, Prediction

if TYPE_CHECKING:
    from unigen.model import Lesson

SUMMED_AT = 2 / 3  # of training


class CrossEntropy(Criterion):
    """Cross-entropy at each position, with the head's label smoothing."""

    reads = ("positions", "chain", "contexts")

    def __call__(self, prediction: Positions, lesson: Lesson) -> Tensor:
        return prediction.cross_entropy()


class _Likelihood(Criterion):
    def __call__(self, prediction: Prediction, lesson: Lesson) -> Tensor:
        return prediction.negative_log_likelihood()


class Crf(_Likelihood):
    """The likelihood under a linear-chain CRF."""

    reads = ("chain",)


class Ctc(_Likelihood):
    """The likelihood summed over the paths that collapse to the target."""

    reads = ("frames",)


class Dag(_Likelihood):
    """The likelihood summed over the paths through a graph."""

    reads = ("graph",)


class Ddrs(Criterion):
    """CTC on several references: at first their mean, then their sum, in the end the easiest."""

    reads = ("frames",)
    reads_references = True

    def __call__(self, prediction: Frames, lesson: Lesson) -> Tensor:
        references, frames = [prediction.target, *prediction.others], prediction.lengths
        symbols = [F.pad(own.values, (1, 0), value=prediction.blank) for own in references]
        joined = prediction.scores_of(torch.cat(symbols, dim=1))
        tables = torch.split(joined, [ids.shape[1] for ids in symbols], dim=2)
        fits = torch.stack([ctc.frames_needed(own.values, own.lengths) <= frames for own in references])
        each = torch.stack(  # (references, batch)
            [
                -ctc.log_sum(scores, frames, own.values, own.lengths * fit)
                for scores, own, fit in zip(tables, references, fits, strict=True)
            ]
        )
        possible = each.where(fits, -ctc.DEAD)  # or one that is too long would win
        summed = -(-possible).logsumexp(dim=0)
        if lesson.progress < SUMMED_AT:
            mean = (each * fits).sum(dim=0) / fits.sum(dim=0).clamp(min=1)
            return mean.lerp(summed, lesson.progress / SUMMED_AT)
        return summed.lerp(possible.amin(dim=0), (lesson.progress - SUMMED_AT) / (1 - SUMMED_AT))
