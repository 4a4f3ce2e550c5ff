"""Edit alignment without substitution: a text keeps its longest common subsequence with the target."""

import torch
from torch import Tensor
from torch.nn import functional as F

from unigen.nn.layers import within


@torch.no_grad()
def align(tokens: Tensor, lengths: Tensor, targets: Tensor, target_lengths: Tensor) -> Tensor:
    """(batch, time) each token's place in its target; -1 on padding, and where the fewest edits delete it."""
    (batch, time), width = tokens.shape, targets.shape[1]
    equal = tokens[:, :, None] == targets[:, None, :]
    equal &= within(lengths, time)[:, :, None] & within(target_lengths, width)[:, None, :]

    # shared[i, :, j] is the longest common subsequence of the first i tokens and the first j of the target.
    shared = tokens.new_zeros(time + 1, batch, width + 1)
    for i in range(time):
        shared[i + 1, :, 1:] = shared[i, :, 1:].maximum(shared[i, :, :-1] + equal[:, i]).cummax(1).values

    places, end = torch.full_like(tokens, -1), target_lengths[:, None]
    for i in reversed(range(time)):
        reached = shared[i + 1].gather(1, end)
        needed = reached > shared[i].gather(1, end)
        match = (shared[i + 1] < reached).sum(1, keepdim=True) - 1  # the first place that reaches as many
        places[:, i : i + 1], end = match.where(needed, -1), match.where(needed, end)
    return places


def gap_sizes(places: Tensor) -> Tensor:
    """(batch, time) how many of the target's tokens are missing just before each token that has a place."""
    previous = F.pad(places.cummax(1).values, (1, 0), value=-1)[:, :-1]
    return (places - previous - 1).clamp(min=0)


def neighbours(present: Tensor) -> tuple[Tensor, Tensor]:
    """For each position of (..., time) bool, the nearest present one before it, and the nearest after it.

    Where there is none, the row's first or last position stands in.
    """
    last = present.shape[-1] - 1
    places = torch.arange(last + 1, device=present.device)
    left = places.where(present, 0).cummax(-1).values
    right = places.where(present, last).flip(-1).cummin(-1).values.flip(-1)
    return F.pad(left[..., :-1], (1, 0)), F.pad(right[..., 1:], (0, 1), value=last)
