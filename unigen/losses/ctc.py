"""CTC from a decoder's states: the loss, and the best alignment for glancing."""

import torch
from torch import Tensor
from torch.nn import functional as F

from unigen.lattices.ctc import log_sum, viterbi
from unigen.losses.log_softmax import at_least_fp32, log_softmax_at
from unigen.nn.layers import within
from unigen.nn.vocabulary import OutputLayer


def _symbols(targets: Tensor, target_lengths: Tensor, blank: int) -> Tensor:
    """(batch, 1 + n): the id that each of the lattice's columns scores."""
    return F.pad(targets.where(within(target_lengths, targets.shape[1]), blank), (1, 0), value=blank)


def ctc_loss(
    states: Tensor,  # (batch, frames, width)
    output: OutputLayer,
    frame_lengths: Tensor,  # (batch,), at least `frames_needed`
    targets: Tensor,  # (batch, n), padded with anything
    target_lengths: Tensor,  # (batch,)
    *,
    blank: int,
) -> Tensor:
    """(batch,) negative log-likelihoods, in at least fp32."""
    batch, frames, _ = states.shape
    rows, times = within(frame_lengths, frames).nonzero(as_tuple=True)
    real = rows * frames + times  # padding is kept out of the product with the vocabulary
    symbols = _symbols(targets, target_lengths, blank)
    picked = log_softmax_at(states.flatten(0, 1).index_select(0, real), output, symbols[rows])
    scores = picked.new_zeros(batch * frames, symbols.shape[1]).index_copy(0, real, picked)
    return -log_sum(scores.view(batch, frames, symbols.shape[1]), frame_lengths, targets, target_lengths)


@torch.no_grad()
def best_paths(
    states: Tensor,  # (batch, frames, width)
    output: OutputLayer,
    frame_lengths: Tensor,  # (batch,), at least `frames_needed`
    targets: Tensor,  # (batch, n), padded with anything
    target_lengths: Tensor,  # (batch,)
    *,
    blank: int,
) -> Tensor:
    """(batch, frames) ids of the likeliest path that collapses to each target, blank on padding."""
    symbols = _symbols(targets, target_lengths, blank)
    # Every path pays each frame's normaliser once, so raw logits rank the paths alike.
    logits = torch.baddbmm(output.bias[symbols][:, None], states, F.embedding(symbols, output.weight).mT)
    return symbols.gather(1, viterbi(at_least_fp32(logits), frame_lengths, targets, target_lengths))
