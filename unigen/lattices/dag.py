"""Paths through a directed acyclic graph that spell a known target.

A path starts on vertex 0 and ends on a row's last vertex; each vertex between them writes one token.
`scores` (batch, vertices, n) are the log-probabilities of the target's tokens, and `links` (batch, vertices,
vertices) the probabilities of each step: zero unless it leads forward to a real vertex.
"""

import torch
from torch import Tensor

from unigen.lattices.ctc import DEAD


def _steps(scores: Tensor, sizes: Tensor, target_lengths: Tensor) -> Tensor:
    """(n, batch, vertices) scores, dead where too few vertices are left for the rest of the target."""
    vertices, tokens = (torch.arange(size, device=scores.device) for size in scores.shape[1:])
    latest = (sizes - 1 - target_lengths)[:, None] + tokens  # (batch, n)
    return scores.masked_fill(vertices[:, None] > latest[:, None], DEAD).permute(2, 0, 1)


def _start(steps: Tensor) -> Tensor:
    start = steps.new_full(steps.shape[1:], DEAD)
    start[:, 0] = 0
    return start


def log_sum(scores: Tensor, links: Tensor, sizes: Tensor, target_lengths: Tensor) -> Tensor:
    """(batch,) the log-probability of the target. A row needs two vertices more than it has tokens."""
    # Each step is a product with the links, so no (n, vertices, vertices) tensor is kept for the gradient.
    steps, links = _steps(scores, sizes, target_lengths).double(), links.double()
    tiny = torch.finfo(links.dtype).tiny

    def follow(sums: Tensor) -> Tensor:
        top = sums.amax(dim=1, keepdim=True).detach()
        return ((sums - top).exp()[:, None] @ links)[:, 0].clamp(min=tiny).log() + top

    arrivals = [follow(_start(steps))]
    for step in steps.unbind():
        arrivals.append(follow(arrivals[-1] + step))
    rows = torch.arange(len(sizes), device=sizes.device)
    return torch.stack(arrivals)[target_lengths, rows, sizes - 1].to(scores.dtype)


@torch.no_grad()
def viterbi(scores: Tensor, links: Tensor, sizes: Tensor, target_lengths: Tensor) -> Tensor:
    """(batch, vertices) the number of the token that each vertex writes on the best path, or -1."""
    steps, links = _steps(scores, sizes, target_lengths), links.log().clamp(min=DEAD)
    best = [_start(steps)]
    for step in steps:
        best.append((best[-1][..., None] + links).amax(dim=1) + step)
    rows, vertex = torch.arange(len(sizes), device=sizes.device), sizes - 1
    tokens = torch.full_like(best[0], -1, dtype=torch.long)
    for token in reversed(range(len(steps))):
        real = token < target_lengths
        vertex = (best[token + 1] + links[rows, :, vertex]).argmax(dim=1).where(real, vertex)
        tokens[rows, vertex] = torch.where(real, token, -1)
    return tokens


def visits(links: Tensor) -> Tensor:
    """(batch, vertices) the probability that a path passes each vertex."""
    identity = torch.eye(links.shape[1], dtype=links.dtype, device=links.device)
    solved: Tensor = torch.linalg.solve_triangular(identity - links.mT, identity[:, :1], upper=False)
    return solved[..., 0]
