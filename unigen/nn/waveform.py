"""wav2vec 2.0's convolutions over raw samples, as products over patches, which an engine can run in int8."""

from typing import Any

import torch
from torch import Tensor, nn

from unigen.nn.layers import divide_down, within


def standardise(samples: Tensor, lengths: Tensor) -> Tensor:
    """Zero mean and unit variance over each row's own samples."""
    real, counts = within(lengths, samples.shape[1]).to(samples.dtype), lengths[:, None]
    centred = (samples - samples.sum(dim=1, keepdim=True) / counts) * real
    return centred * torch.rsqrt((centred * centred).sum(dim=1, keepdim=True) / counts + 1e-7)


class PatchConvolution(nn.Module):
    """One of transformers' convolution layers, with its norm and activation, on (batch, time, channels)."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        (self.kernel,), (self.stride,) = layer.conv.kernel_size, layer.conv.stride
        weight = layer.conv.weight.detach().mT.flatten(1)  # (outputs, kernel * inputs)
        self.project = nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
        self.project.weight, self.project.bias = nn.Parameter(weight.contiguous()), layer.conv.bias
        self.norm: Any = getattr(layer, "layer_norm", nn.Identity())
        self.activation = layer.activation

    def frames(self, lengths: Tensor) -> Tensor:
        return divide_down((lengths - self.kernel).clamp(min=0), self.stride) + 1

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        """`lengths` are those of the output."""
        count = (inputs.shape[1] - self.kernel) // self.stride + 1
        places = torch.arange(count, device=inputs.device)[:, None] * self.stride
        places = (places + torch.arange(self.kernel, device=inputs.device)).flatten()
        patches = inputs.index_select(1, places).reshape(
            inputs.shape[0], count, self.kernel * inputs.shape[2]
        )
        if isinstance(self.norm, nn.GroupNorm):
            return self.activation(self._normalised_over_time(patches, lengths))  # type: ignore[no-any-return]
        return self.activation(self.norm(self.project(patches)))  # type: ignore[no-any-return]

    def _normalised_over_time(self, patches: Tensor, lengths: Tensor) -> Tensor:
        """The patches' small covariance gives each channel's variance, so the norm joins the product."""
        real = within(lengths, patches.shape[1]).to(patches.dtype)[..., None]
        counts, weight = lengths[:, None, None], self.project.weight.T  # (kernel, channels)
        centred = (patches - real.mT @ patches / counts) * real
        exact = centred.double()  # a filter may cancel nearly all of its input
        variances = ((exact.mT @ exact / counts) @ weight.double() * weight).sum(dim=1, keepdim=True)
        scaled = weight * (torch.rsqrt(variances + self.norm.eps).to(weight.dtype) * self.norm.weight)
        biased = torch.cat([scaled, self.norm.bias.expand(scaled.shape[0], 1, -1)], dim=1)
        return torch.cat([centred, real], dim=2) @ biased
