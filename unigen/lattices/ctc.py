"""The CTC lattice of a known target, summed or maximised over its paths.

Scores are (batch, frames, 1 + n) and need not be normalised: column 0 scores the blank, and column
1 + i the target's token i, so equal tokens have equal columns. Padding may hold any finite score.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from unigen.nn.layers import within

DEAD = -1e9  # a score that no path survives, and that leaves gradients finite


def frames_needed(targets: Tensor, target_lengths: Tensor) -> Tensor:
    """(batch,) the shortest path's length: a frame a token, and a blank between equal neighbours."""
    repeats = (targets[:, 1:] == targets[:, :-1]) & within(target_lengths, targets.shape[1])[:, 1:]
    return target_lengths + repeats.sum(1)


def log_sum(scores: Tensor, frame_lengths: Tensor, targets: Tensor, target_lengths: Tensor) -> Tensor:
    """(batch,) the log of the sum of exp(path score); minus infinity where no path exists."""
    batch, frames, columns = scores.shape
    if not batch or not frames:
        return scores.sum((1, 2)).masked_fill(target_lengths > 0, -torch.inf)
    # PyTorch sees a repeat only in equal labels, so a run of one token uses the run's first column.
    starts = F.pad(targets[:, 1:] != targets[:, :-1], (1, 0), value=True)
    labels = (starts * torch.arange(1, max(columns, 2), device=scores.device)).cummax(1).values
    # Its gradient is right only behind a log-softmax, so normalise and add the normalisers back.
    normalisers = scores.logsumexp(-1)  # (batch, frames)
    normalised = (scores - normalisers[..., None]).transpose(0, 1)
    losses = F.ctc_loss(normalised, labels, frame_lengths, target_lengths, reduction="none")
    return normalisers.where(within(frame_lengths, frames), 0).sum(1) - losses


def columns_of(nodes: Tensor) -> Tensor:
    """The lattice's nodes are blank, token 0, blank, token 1 and so on."""
    return nodes % 2 * (nodes + 1) // 2


def _lattice(scores: Tensor, targets: Tensor, dead: float) -> tuple[Tensor, Tensor]:
    """Each node's scores (frames, batch, nodes), and (batch, nodes) the cost of reaching it over a blank."""
    nodes = torch.arange(2 * scores.shape[2] - 1, device=scores.device)
    skip = scores.new_full((len(scores), len(nodes)), dead)
    skip[:, 3::2].masked_fill_(targets[:, 1:] != targets[:, :-1], 0)  # only between unequal tokens
    return scores.transpose(0, 1)[..., columns_of(nodes)], skip


def forced_log_sum(
    scores: Tensor, frame_lengths: Tensor, targets: Tensor, target_lengths: Tensor, forced: Tensor
) -> Tensor:
    """`log_sum` over the paths that pass the nodes `forced` (batch, frames); -1 leaves a frame free."""
    emitted, skip = _lattice(scores, targets, DEAD)
    nodes, forced = torch.arange(skip.shape[1], device=skip.device), forced.T[..., None]
    sums = [torch.zeros_like(skip).masked_fill(nodes > 0, DEAD)]
    for frame in emitted.masked_fill((forced >= 0) & (forced != nodes), DEAD).unbind():
        before = F.pad(sums[-1], (2, 0), value=DEAD)
        sums.append(before[:, 2:].logaddexp(before[:, 1:-1]).logaddexp(before[:, :-2] + skip) + frame)
    last = F.pad(
        torch.stack(sums)[frame_lengths, torch.arange(len(skip), device=skip.device)], (1, 0), value=DEAD
    )
    return last.gather(1, 2 * target_lengths[:, None] + torch.arange(2, device=skip.device)).logsumexp(1)


@torch.no_grad()
def viterbi(scores: Tensor, frame_lengths: Tensor, targets: Tensor, target_lengths: Tensor) -> Tensor:
    """(batch, frames) the nodes of the best path, 0 on padding. Every row must have a path."""
    batch, frames, _ = scores.shape
    emitted, skip = _lattice(scores, targets, -torch.inf)

    # best[t, :, 2 + node] scores t frames that end on the node; two dead nodes in front ease the shifts.
    best = scores.new_full((frames + 1, batch, 2 + skip.shape[1]), -torch.inf)
    best[0, :, 2] = 0
    stay, advance, jump = best[..., 2:], best[..., 1:-1], best[..., :-2]
    for frame in range(frames):
        before = stay[frame].maximum(advance[frame]).maximum(jump[frame] + skip)
        torch.add(before, emitted[frame], out=stay[frame + 1])

    real = within(frame_lengths, frames)
    moves = torch.where(jump[:-1] + skip > stay[:-1].maximum(advance[:-1]), 2, advance[:-1] > stay[:-1])
    moves *= real.T[..., None]  # (frames, batch, nodes): how many nodes back each one came from
    rows, node = torch.arange(batch, device=scores.device), 2 * target_lengths
    ends_on_token = advance[frame_lengths, rows, node] > stay[frame_lengths, rows, node]
    node = (node - ends_on_token.long())[:, None]
    path = node.new_empty(batch, frames)
    for frame in reversed(range(frames)):
        path[:, frame : frame + 1] = node
        node = node - moves[frame].gather(1, node)
    return path * real
