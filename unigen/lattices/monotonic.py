"""Monotonic alignment: from the first token to the last, each frame stays or advances by one.

That is the CTC lattice of distinct tokens with no blank. Scores are (batch, frames, tokens) and need not be
normalised. Every row needs a token, and at least as many frames as tokens.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from unigen.lattices import ctc
from unigen.nn.layers import within


def _as_ctc(scores: Tensor, frames: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    distinct = torch.arange(scores.shape[2], device=scores.device).expand(len(scores), -1)
    scores = scores.where(within(tokens, scores.shape[2])[:, None], ctc.DEAD)
    return F.pad(scores, (1, 0), value=ctc.DEAD), frames, distinct, tokens


def log_sum(scores: Tensor, frames: Tensor, tokens: Tensor) -> Tensor:
    """(batch,) the log of the sum of exp(path score)."""
    return ctc.log_sum(*_as_ctc(scores, frames, tokens))


def best_durations(scores: Tensor, frames: Tensor, tokens: Tensor) -> Tensor:
    """(batch, tokens) each token's frames on the best path: at least one, and none on padding."""
    owners = ctc.viterbi(*_as_ctc(scores, frames, tokens)) // 2  # (batch, frames)
    counts = owners.new_zeros(len(scores), scores.shape[2])
    return counts.scatter_add(1, owners, within(frames, scores.shape[1]).long())
