"""A linear chain with K candidates at each position."""

import torch
from torch import Tensor


def log_partition(nodes: Tensor, edges: Tensor, lengths: Tensor) -> Tensor:
    """(batch,) for scores (batch, time, K) and (batch, time - 1, K, K); zero for an empty row."""
    first, *others = nodes.unbind(1)
    sums = [first]
    for node, edge in zip(others, edges.unbind(1), strict=True):
        sums.append((sums[-1][..., None] + edge).logsumexp(dim=1) + node)
    rows = torch.arange(len(lengths), device=lengths.device)
    return torch.stack(sums)[lengths - 1, rows].logsumexp(dim=1) * (lengths > 0)
