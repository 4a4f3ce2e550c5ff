"""Stretching or shrinking a source (batch, frames, width) to canvases of given lengths."""

import torch
from torch import Tensor

from unigen.nn.encoder import Memory
from unigen.nn.layers import divide_down

TEMPERATURE = 0.3  # in source frames


def frames_at(states: Tensor, frames: Tensor) -> Tensor:
    """(batch, time, width): each row's states at `frames` (batch, time), the last for any past the end."""
    rows, size, width = states.shape
    flat = frames.clamp(max=size - 1) + size * torch.arange(rows, device=frames.device)[:, None]
    return torch.embedding(states.reshape(-1, width), flat)


def uniform_copy(source: Memory, lengths: Tensor, time: int) -> Tensor:
    """The nearest frame, with the first and the last positions on the first and the last frames."""
    spans = (lengths - 1).clamp(min=1)[:, None]
    places = torch.arange(time, device=lengths.device) * (source.lengths - 1)[:, None]
    return frames_at(source.states, divide_down(2 * places + spans, 2 * spans))


def mix(source: Memory, scores: Tensor) -> Tensor:
    """The real frames, weighted by a softmax of scores (batch, time, frames)."""
    return scores.where(source.visible, -1e9).softmax(dim=2) @ source.states


def _distances(source: Memory, lengths: Tensor, time: int) -> Tensor:
    """(batch, time, frames) from the middle of each position to the middle of each frame."""
    positions, frames = (
        torch.arange(size, device=lengths.device) + 0.5 for size in (time, source.states.shape[1])
    )
    return (positions * (source.lengths / lengths.clamp(min=1))[:, None])[..., None] - frames


def soft_copy(source: Memory, lengths: Tensor, time: int) -> Tensor:
    return mix(source, _distances(source, lengths, time).abs() / -TEMPERATURE)


def kernel_copy(source: Memory, lengths: Tensor, time: int) -> Tensor:
    return mix(source, _distances(source, lengths, time).square() / -TEMPERATURE)
