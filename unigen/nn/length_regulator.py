"""Stretching a sequence by a whole count for each position: fertilities, or durations."""

import torch
from torch import Tensor


def regulate(states: Tensor, counts: Tensor, places: Tensor) -> Tensor:
    """Repeat each of `states` (batch, time, width) `counts` (batch, time) times.

    `places` is `arange(size)`: as a tensor, it lets a compiled stage take the size from its caller. The
    result is (batch, size, width), and zero past the sum of a row's counts.
    """
    rows, time, width = states.shape
    ends = counts.cumsum(dim=1)
    origins = (ends[:, None] <= places[:, None]).sum(dim=2)  # (batch, size); `time` past the end
    flat = origins.clamp(max=time - 1) + time * torch.arange(rows, device=counts.device)[:, None]
    return torch.embedding(states.reshape(-1, width), flat) * (origins < time)[..., None]
