"""Lightweight convolution (Wu et al., 2019), in the place of a layer's self-attention."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.nn.layers import Size

KERNEL = 7


class LightConv(nn.Module):
    """A gate, then one softmax-normalised kernel for each group of channels."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(size.width)
        self.gate, self.output = nn.Linear(size.width, 2 * size.width), nn.Linear(size.width, size.width)
        self.kernels = nn.Parameter(torch.randn(size.attention_heads, KERNEL))

    def forward(self, states: Tensor, visible: Tensor, *_: object) -> tuple[Tensor, None]:
        gated = F.pad(F.glu(self.gate(self.norm(states))) * visible.mT, (0, 0, KERNEL // 2, KERNEL // 2))
        weights = self.kernels.softmax(dim=1).repeat_interleave(states.shape[2] // len(self.kernels), dim=0)
        shifted = (gated[:, tap : tap + states.shape[1]] * weights[:, tap] for tap in range(KERNEL))
        return self.output(torch.stack(list(shifted)).sum(dim=0)), None
