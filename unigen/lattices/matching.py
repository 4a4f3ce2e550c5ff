"""The cheapest way to lay a target's tokens on a canvas's positions, in order or in any order."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor


def monotonic_cost(
    aligned: Tensor,  # (batch, positions, n) the cost of each token at each position
    skipped: Tensor,  # (batch, positions) the cost of leaving a position empty
    lengths: Tensor,
    target_lengths: Tensor,
    crowding: float,  # multiplies the cost of a token that uses up no position
) -> Tensor:
    """(batch,) the least cost of an alignment that keeps the order."""
    skips = torch.nn.functional.pad(skipped.cumsum(dim=1), (1, 0))
    costs = [skips]  # after each number of tokens: (batch, 1 + positions)
    for token in aligned.unbind(2):
        crowded = costs[-1] + crowding * torch.cat([token[:, :1], token], dim=1)
        arrived = torch.cat([crowded[:, :1], crowded[:, 1:].minimum(costs[-1][:, :-1] + token)], dim=1)
        costs.append((arrived - skips).cummin(dim=1).values + skips)  # then any run of skips
    return torch.stack(costs)[target_lengths, torch.arange(len(lengths), device=lengths.device), lengths]


@torch.no_grad()
def best_matching(scores: Tensor, lengths: Tensor, target_lengths: Tensor) -> Tensor:
    """(batch, positions) the token matched to each position, or -1, for scores (batch, positions, n)."""
    owners = np.full(scores.shape[:2], -1)
    sizes = zip(lengths.tolist(), target_lengths.tolist(), strict=True)
    for own, table, (length, count) in zip(owners, scores.cpu().numpy(), sizes, strict=True):
        positions, tokens = linear_sum_assignment(table[:length, :count], maximize=True)
        own[positions] = tokens
    return torch.from_numpy(owners).to(scores.device)


@torch.no_grad()
def fill_gaps(scores: Tensor, owners: Tensor) -> Tensor:
    """Split each run of -1 in a matching between its two neighbours, where that scores best."""
    size = owners.shape[1]
    places = torch.arange(size, device=owners.device).expand_as(owners)
    before = places.where(owners >= 0, -1).cummax(dim=1).values
    after = places.where(owners >= 0, size).flip(1).cummin(dim=1).values.flip(1)
    before, after = before.where(before >= 0, after), after.where(after < size, before)
    before, after = before.clamp(0, size - 1), after.clamp(0, size - 1)
    left, right = owners.gather(1, before), owners.gather(1, after)
    with_left, with_right = (scores.gather(2, side.clamp(min=0)[..., None])[..., 0] for side in (left, right))
    gains = (with_left - with_right).double().cumsum(dim=1)  # of giving the gap to `left` up to here
    peaks = torch.full_like(gains, -torch.inf).scatter_reduce(1, before, gains, "amax").gather(1, before)
    splits = torch.zeros_like(owners).scatter_reduce(1, before, places * (gains == peaks), "amax")
    return left.where(places <= splits.gather(1, before), right)
