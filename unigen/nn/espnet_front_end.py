"""ESPnet's log-mel features and convolutional subsampling, computed for each row as if it were alone."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.nn.layers import divide_down, within
from unigen.nn.log_mel import _mean_over_time

type Window = Literal["hann", "hamming", "blackman", "bartlett"]

QUIETEST = 1e-10  # mel power


class CentredLogMel(nn.Module):
    """Windows are centred on every `hop`-th sample, and a row is mirrored at its own two ends.

    Engines multiply faster than they transform, and two symmetries each halve the products. Cosines see only
    the sum of the samples at equal distances from a centre, and sines their difference. The upper half of
    the spectrum is the lower half with the odd distances negated.
    """

    def __init__(self, fourier: int, window: Window | None, length: int, hop: int, bins: int) -> None:
        super().__init__()
        self.hop, self.reach = hop, (length + 1) // 2 | 1  # samples on each side of a centre
        distances = torch.arange(self.reach + 1).view(-1, 2).T  # the even ones, and the odd ones
        offsets = torch.cat([distances, -distances]).flatten() + self.reach
        shape = getattr(torch, f"{window}_window")(length) if window else torch.ones(length)
        before = self.reach - (length + 1) // 2
        shape = F.pad(shape, (before, 2 * self.reach + 1 - length - before))
        shape[self.reach] /= 2  # both sides count the centre
        frequencies = torch.arange(1, fourier // 4 + 1, dtype=torch.float64)
        angles = distances[..., None] * frequencies * (2 * torch.pi / fourier)
        self.offsets = nn.Buffer(offsets, persistent=False)
        self.window = nn.Buffer(shape[offsets], persistent=False)
        self.cosines = nn.Buffer(angles.cos().float(), persistent=False)
        self.sines = nn.Buffer(angles.sin().float(), persistent=False)
        self.filters = nn.Buffer(torch.zeros(2, fourier // 4, bins))  # see `halves`

    @staticmethod
    def halves(filters: Tensor) -> Tensor:
        """Mel filters (frequencies, bins), from each end of the spectrum to its middle, without the ends."""
        quarter = len(filters) // 2
        halves = torch.stack([filters, filters.flip(0)])[:, 1 : quarter + 1]
        halves[1, -1] = 0  # the middle is in both
        return halves

    def frames(self, lengths: Tensor) -> Tensor:
        return divide_down(lengths, self.hop) + 1

    def _mirrored(self, samples: Tensor, lengths: Tensor, spare: int) -> Tensor:
        steps, ends = torch.arange(self.reach + 1, device=samples.device), lengths[:, None]
        padded = F.pad(samples, (0, self.reach + 1 + spare))
        padded = padded.scatter(1, ends + steps, samples.gather(1, (ends - 2 - steps).clamp(min=0)))
        return torch.cat([padded[:, 1 : self.reach + 1].flip(1), padded], dim=1)

    def forward(self, samples: Tensor, lengths: Tensor, least: int) -> Tensor:
        """(batch, frames >= least, bins)"""
        batch, count = samples.shape[0], torch.sym_max(samples.shape[1] // self.hop + 1, least)
        places = torch.arange(count, device=samples.device)[:, None] * self.hop + self.offsets
        windows = self._mirrored(samples, lengths, least * self.hop).gather(
            1, places.view(1, -1).expand(batch, -1)
        )
        parts = (windows.reshape(batch, count, -1) * self.window).chunk(4, dim=2)
        real = [(parts[odd] + parts[2 + odd]) @ self.cosines[odd] for odd in (0, 1)]
        imaginary = [(parts[odd] - parts[2 + odd]) @ self.sines[odd] for odd in (0, 1)]
        mels = []
        for join, filters in zip((torch.add, torch.sub), self.filters, strict=True):
            first, second = join(real[0], real[1]), join(imaginary[0], imaginary[1])
            mels.append((first * first + second * second) @ filters)
        return torch.clamp(mels[0] + mels[1], min=QUIETEST).log()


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
        self.convolutions: Any = nn.ModuleList(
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

    @staticmethod
    def _places(frames: int, bins: int, kernel: int, stride: int, device: torch.device) -> Tensor:
        """(frames, bands * kernel * kernel) of the output: where its patches lie in a flattened map."""
        square = torch.arange(kernel, device=device)
        corners = torch.arange(0, bins - kernel + 1, stride, device=device)
        first = (corners[:, None, None] + square[:, None] * bins + square).flatten()
        return torch.arange((frames - kernel) // stride + 1, device=device)[:, None] * (stride * bins) + first

    def forward(self, features: Tensor) -> Tensor:
        batch, frames, bins = features.shape
        maps = features.flatten(1)
        for convolution, (kernel, stride) in zip(self.convolutions, self.shapes, strict=True):
            places = self._places(frames, bins, kernel, stride, features.device)
            frames, bins, places = places.shape[0], (bins - kernel) // stride + 1, places.flatten()
            if maps.ndim == 2:  # single values, and the bias as one more product: either saves a slow pass
                patches = maps.gather(1, places.expand(batch, -1)).reshape(batch, frames * bins, -1)
                weight = torch.cat([convolution.weight.T, convolution.bias[None]])
                maps = (F.pad(patches, (0, 1), value=1.0) @ weight).relu()
            else:  # (batch, frames * bins, channels)
                maps = convolution(maps.index_select(1, places).reshape(batch, frames * bins, -1)).relu()
        states: Tensor = self.project(maps.reshape(batch, frames, -1))
        return states
