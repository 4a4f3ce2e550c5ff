"""N-grams of a target: where a canvas could hold them, and how many of them it is expected to match."""

import torch
from torch import Tensor
from torch.nn import functional as F

from unigen.losses.predictions import Prediction
from unigen.nn.layers import within
from unigen.streams import Stream


def starts(lengths: Tensor, n: int) -> Tensor:
    """(batch,) how many n-grams each row has."""
    return (lengths - n + 1).clamp(min=0)


def windows(table: Tensor, n: int) -> Tensor:
    """For (batch, i, j): the sum of n entries from each one, down its diagonal. Off the end counts as 0."""
    padded, (_, rows, columns) = F.pad(table, (0, n - 1, 0, n - 1)), table.shape
    return torch.stack([padded[:, k : k + rows, k : k + columns] for k in range(n)]).sum(dim=0)


def clipped_matches(expected: Tensor, target: Stream, n: int) -> Tensor:
    """(batch,) the sum, over the target's distinct n-grams, of the lesser of two counts: the target's own,
    and `expected` (batch, starts), which is for the n-gram that starts at each token."""
    size = expected.shape[1]
    real = within(starts(target.lengths, n), size)
    equal = windows((target.values[:, :, None] == target.values[:, None]).long(), n)[:, :size, :size] == n
    own = (equal & real[:, None]).sum(dim=2).clamp(min=1)
    return ((expected / own).clamp(max=1) * real).sum(dim=1)  # each of a repeated n-gram's starts has a share


def or_likelihood(losses: Tensor, prediction: Prediction, n: int) -> Tensor:
    """(batch,) `losses`, but the negative log-likelihood for a target too short to have an n-gram."""
    short = prediction.target.lengths < n
    return losses.where(~short, prediction.negative_log_likelihood()) if short.any() else losses
