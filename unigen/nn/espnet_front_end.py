"""ESPnet's log-mel features and convolutional subsampling, computed for each row as if it were alone."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.nn.layers import divide_down, within
from unigen.nn.log_mel import _mean_over_time

type Window = Literal["hann", "hamming", "blackman", "bartlett"]

QUIETEST = 1e-10  # mel power


class CentredLogMel(nn.Module):
    """Windows are centred on every `hop`-th sample, and a row is mirrored at its own two ends."""

    def __init__(self, fourier: int, window: Window | None, length: int, hop: int, bins: int) -> None:
        super().__init__()
        self.hop, self.reach = hop, -(-length // 2)  # samples on each side of a centre
        shape = getattr(torch, f"{window}_window")(length) if window else torch.ones(length)
        shape = F.pad(shape, (0, 2 * self.reach + 1 - length))
        shape[self.reach] /= 2  # both sides count the centre
        self.window = nn.Buffer(shape, persistent=False)
        basis = torch.fft.rfft(torch.eye(fourier, dtype=torch.float64)[: self.reach + 1])
        self.cosines = nn.Buffer(basis.real.float(), persistent=False)  # (reach + 1, frequencies)
        self.sines = nn.Buffer(basis.imag.float(), persistent=False)
        self.filters = nn.Buffer(torch.zeros(fourier // 2 + 1, bins))

    def frames(self, lengths: Tensor) -> Tensor:
        return divide_down(lengths, self.hop) + 1

    def _mirrored(self, samples: Tensor, lengths: Tensor, width: int) -> Tensor:
        steps, ends = torch.arange(self.reach + 1, device=samples.device), lengths[:, None]
        padded = F.pad(samples, (0, width - self.reach - samples.shape[1]))
        padded = padded.scatter(1, ends + steps, samples.gather(1, (ends - 2 - steps).clamp(min=0)))
        return torch.cat([padded[:, 1 : self.reach + 1].flip(1), padded], dim=1)

    def forward(self, samples: Tensor, lengths: Tensor, least: int) -> Tensor:
        """(batch, frames >= least, bins)"""
        count, size = torch.sym_max(samples.shape[1] // self.hop + 1, least), 2 * self.reach + 1
        spanned = -(-size // self.hop)
        hops = self._mirrored(samples, lengths, (count + spanned) * self.hop)
        hops = hops.reshape(samples.shape[0], count + spanned, self.hop)
        pieces = [hops.narrow(1, at, count)[..., : size - at * self.hop] for at in range(spanned)]
        windows = torch.cat(pieces, dim=2) * self.window
        # Engines multiply faster than they transform. Folding a window at its centre halves the products.
        before, after = windows[..., : self.reach + 1].flip(2), windows[..., self.reach :]
        real, imaginary = (after + before) @ self.cosines, (after - before) @ self.sines
        return ((real * real + imaginary * imaginary) @ self.filters).clamp(min=QUIETEST).log()


class Normalisation(nn.Module):
    """Stored statistics first, then those of the utterance. The padding becomes zero."""

    def __init__(self, bins: int, *, own_means: bool, own_variances: bool) -> None:
        super().__init__()
        self.own_means, self.own_variances = own_means, own_variances
        self.mean, self.deviation = nn.Buffer(torch.zeros(bins)), nn.Buffer(torch.ones(bins))

    def forward(self, features: Tensor, frames: Tensor) -> Tensor:
        real = within(frames, features.shape[1]).to(features.dtype)[..., None]
        features = (features - self.mean) / self.deviation
        if self.own_means or self.own_variances:
            centred = features - _mean_over_time(features, frames)
            features = centred if self.own_means else features
            if self.own_variances:
                features = features / _mean_over_time(centred * centred, frames).sqrt().clamp(min=1e-20)
        return features * real


class PatchSubsampling(nn.Module):
    """Unpadded square convolutions as products over patches, which an engine can run in int8."""

    def __init__(self, bins: int, width: int, shapes: Sequence[tuple[int, int]]) -> None:
        """`shapes` has each convolution's kernel and stride."""
        super().__init__()
        self.shapes = shapes
        self.convolutions = nn.ModuleList(
            nn.Linear(kernel * kernel * (width if number else 1), width)
            for number, (kernel, _) in enumerate(shapes)
        )
        self.project = nn.Linear(int(self.frames(torch.tensor(bins, device="cpu"))) * width, width)
        self.least = 1  # the frames that one output reads
        for kernel, stride in reversed(shapes):
            self.least = (self.least - 1) * stride + kernel

    def frames(self, lengths: Tensor) -> Tensor:
        for kernel, stride in self.shapes:
            lengths = divide_down((lengths - kernel).clamp(min=0), stride) + 1
        return lengths

    def forward(self, features: Tensor) -> Tensor:
        (batch, frames, bins), device = features.shape, features.device
        maps = features.reshape(batch, -1, 1)  # (batch, frames * bins, channels)
        for convolution, (kernel, stride) in zip(self.convolutions, self.shapes, strict=True):
            frames, bands = (frames - kernel) // stride + 1, (bins - kernel) // stride + 1
            square = torch.arange(kernel, device=device)
            square = (square[:, None] * bins + square).flatten()
            first = (torch.arange(bands, device=device)[:, None] * stride + square).flatten()
            places = (torch.arange(frames, device=device)[:, None] * (stride * bins) + first).flatten()
            patches = maps.index_select(1, places).reshape(batch, frames * bands, -1)
            maps, bins = convolution(patches).relu(), bands
        states: Tensor = self.project(maps.reshape(batch, frames, -1))
        return states
