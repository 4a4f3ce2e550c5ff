"""How well each frame of a spectrogram fits each phoneme."""

import math

import torch
from torch import Tensor, nn

CEPSTRA = 16  # they describe the spectrum's envelope, and leave out the pitch
PACE = 8.0  # the tables move this much faster than other weights, so that the rest soon has good durations


class FrameAligner(nn.Module):
    """One Gaussian over cepstra for each phoneme. All start alike, so the first alignments are diagonal."""

    def __init__(self, phonemes: int, bins: int) -> None:
        super().__init__()
        cosines = torch.cos((torch.arange(bins)[:, None] + 0.5) * torch.arange(CEPSTRA) * math.pi / bins)
        self.cosines = nn.Buffer(cosines, persistent=False)
        self.centre, self.spread = nn.Buffer(torch.zeros(CEPSTRA)), nn.Buffer(torch.ones(CEPSTRA))
        self.means = nn.Parameter(torch.zeros(phonemes, CEPSTRA))
        self.log_precisions = nn.Parameter(torch.zeros(phonemes, CEPSTRA))

    def fit(self, mel: Tensor) -> None:
        """Standardise the cepstra of these frames (count, bins)."""
        spread, centre = torch.std_mean(mel @ self.cosines, dim=0, correction=0)
        self.centre.copy_(centre)
        self.spread.copy_(spread.clamp(min=1e-3))

    def forward(self, ids: Tensor, mel: Tensor) -> Tensor:
        """(batch, frames, phonemes) log-densities, but for a constant."""
        with torch.autocast(mel.device.type, enabled=False):
            cepstra = (mel @ self.cosines - self.centre) / self.spread
            means = PACE * torch.embedding(self.means, ids)
            logs = 2 * torch.tanh(torch.embedding(self.log_precisions, ids))  # bounded, or silence collapses
            precisions = logs.exp()
            distances = cepstra.square() @ precisions.mT - 2 * cepstra @ (means * precisions).mT
            return -0.5 * (distances + (means.square() * precisions - logs).sum(dim=2)[:, None])
