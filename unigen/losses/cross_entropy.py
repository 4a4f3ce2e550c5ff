"""Cross-entropy with label smoothing over the ids that an output layer may write."""

import torch
from torch import Tensor
from torch.nn import functional as F

from unigen.losses.log_softmax import log_softmax_at
from unigen.nn.vocabulary import FORBIDDEN, OutputLayer


def token_losses(
    states: Tensor,  # (n, width)
    output: OutputLayer,
    targets: Tensor,  # (n,)
    *,
    smoothing: float = 0.0,
) -> Tensor:
    """(n,) in at least fp32."""
    loss = -log_softmax_at(states, output, targets[:, None])[:, 0]
    if not smoothing:
        return loss
    # Smoothing adds the target's logit less the mean allowed logit, and both are linear in the weights.
    with torch.autocast(states.device.type, enabled=False):
        allowed = (output.bias[:, None] > FORBIDDEN).to(output.weight.dtype)  # (vocabulary, 1)
        margins = F.embedding(targets, output.weight) - (output.weight * allowed).sum(0) / allowed.sum()
        return loss + smoothing * (states * margins).sum(dim=1, dtype=loss.dtype)


def cross_entropy(states: Tensor, output: OutputLayer, targets: Tensor, *, smoothing: float = 0.0) -> Tensor:
    """The sum of `token_losses`."""
    return token_losses(states, output, targets, smoothing=smoothing).sum()
