"""Stretching a sequence by a whole count for each position: fertilities, or durations."""

import torch
from torch import Tensor

from unigen.nn.resampling import frames_at


def regulate(states: Tensor, counts: Tensor, size: int) -> Tensor:
    """Repeat each of `states` (batch, time, width) `counts` (batch, time) times.

    The result is (batch, size, width), and zero past the sum of a row's counts. In a stage, `size` is the
    length of an input's axis.
    """
    places = torch.arange(size, device=counts.device)
    origins = (counts.cumsum(dim=1)[:, None] <= places[:, None]).sum(dim=2)  # (batch, size)
    return frames_at(states, origins) * (origins < states.shape[1])[..., None]
