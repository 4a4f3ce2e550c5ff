"""Self-attention over tokens in insertion order, by their offsets at the moment that each was inserted."""

import torch
from torch import Tensor, nn

from unigen.nn.layers import Size

REACH = 16  # offsets further than this share one vector on each side


def insertion_offsets(places: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`places` (batch, steps) says where each step's token stands now, or is -1 for padding.

    For each of the last `count` steps, returns (batch, count, steps) how far to its right every token stood
    just after that step, and which tokens were there at all.
    """
    steps = torch.arange(places.shape[1], device=places.device)
    mine = torch.arange(count, device=places.device) + (places.shape[1] - count)
    held = places >= 0
    precedes = held[:, :, None] & (places[:, :, None] < places[:, None, :])
    ranks = precedes.long().cumsum(dim=1).index_select(1, mine)
    own = (ranks * (steps == mine[:, None])).sum(dim=2, keepdim=True)
    return ranks - own, held[:, None, :] & (steps <= mine[:, None])


def offset_classes(offsets: Tensor, visible: Tensor) -> Tensor:
    """What `OffsetProduct` takes in place of a mask: 0 hides a key."""
    return (offsets.clamp(-REACH, REACH) + REACH + 1) * visible


class OffsetProduct(nn.Module):
    """Stands in for `DotProduct`, and adds a learnt vector and bias for each offset to the keys."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.heads = size.attention_heads
        distances = (torch.arange(2 * REACH + 2) - REACH - 1).abs()
        slopes = 4.0 ** -torch.arange(self.heads)  # the first heads start by looking nearby
        self.vectors = nn.Parameter(torch.zeros(size.width // self.heads, len(distances)))
        self.bias = nn.Parameter(-slopes[:, None, None] * distances)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, classes: Tensor) -> Tensor:
        q, k, v = (
            torch.unflatten(part, -1, (self.heads, -1)).transpose(1, 2) for part in (queries, keys, values)
        )
        q = q * q.shape[-1] ** -0.5  # (batch, heads, queries, width / heads)
        classes = classes[:, None].expand(-1, self.heads, -1, -1)
        scores = q @ k.mT + (q @ self.vectors + self.bias).gather(3, classes)
        mixed: Tensor = scores.masked_fill(classes == 0, -torch.inf).softmax(-1) @ v
        return mixed.transpose(1, 2).flatten(2)
