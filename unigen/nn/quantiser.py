"""Sliced vector quantisation."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class SlicedQuantiser(nn.Module):
    """Replaces each slice of a vector by the nearest entry of that slice's own codebook.

    Slices and entries have length one, so that no entry can drift out of reach. The codebooks are parameters,
    pulled by a loss toward the mean of the slices that chose them. A moving average has the same fixed point,
    but would depend on how a batch is split.
    """

    def __init__(self, slices: int, codes: int, dimensions: int) -> None:
        super().__init__()
        self.codebooks = nn.Parameter(F.normalize(torch.randn(slices, codes, dimensions), dim=-1))

    def cut(self, vectors: Tensor) -> Tensor:
        """(..., slices * dimensions) to (..., slices, dimensions)."""
        slices = torch.unflatten(vectors, -1, (len(self.codebooks), -1))
        return F.normalize(slices.to(self.codebooks.dtype), dim=-1)

    def nearest(self, slices: Tensor) -> Tensor:
        """(..., slices) codes."""
        with torch.no_grad(), torch.autocast(slices.device.type, enabled=False):
            return torch.einsum("...sd,scd->...sc", slices, F.normalize(self.codebooks, dim=-1)).argmax(
                dim=-1
            )

    def entries(self, codes: Tensor) -> Tensor:
        """(..., slices, dimensions) for codes (..., slices)."""
        slices, size, _ = self.codebooks.shape
        table = F.normalize(self.codebooks, dim=-1).flatten(0, 1)
        return F.embedding(codes + size * torch.arange(slices, device=codes.device), table)

    def forward(self, vectors: Tensor, commitment: float) -> tuple[Tensor, Tensor, Tensor]:
        """The codes, their entries with the gradient passed straight through, and each vector's loss."""
        slices = self.cut(vectors)
        codes = self.nearest(slices)
        entries = self.entries(codes)
        errors = (entries - slices.detach()).square() + commitment * (slices - entries.detach()).square()
        return codes, slices + (entries - slices).detach(), errors.sum(dim=(-2, -1))

    def usage(self, codes: Tensor) -> dict[str, float]:
        """For codes (n, slices): the share of the entries that they use, and a slice's mean perplexity."""
        counts = torch.stack([column.bincount(minlength=self.codebooks.shape[1]) for column in codes.T])
        entropies = torch.special.entr(counts / max(len(codes), 1)).sum(dim=1)
        return {
            "code_usage": (counts > 0).float().mean().item(),
            "code_perplexity": entropies.exp().mean().item(),
        }
