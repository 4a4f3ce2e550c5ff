"""From audio samples to the 25 vectors a second that an encoder reads."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchaudio.functional import melscale_fbanks  # type: ignore[import-untyped]

from unigen.nn.augment import FRAMES_PER_SECOND, Augmentation, hide, stretch
from unigen.nn.layers import divide_down, within
from unigen.nn.noise import Noise

FLOOR = 1e-5  # of a clip's mean mel power: what is quieter counts as silence, whatever the gain
SPREAD = 3.0  # roughly the standard deviation of log-mel speech


def _divide_up(counts: Tensor, divisor: int) -> Tensor:
    return divide_down(counts + (divisor - 1), divisor)


def _mean_over_time(values: Tensor, lengths: Tensor) -> Tensor:
    """(batch, 1, bins). A running sum adds in one order however long the padding is, unlike `sum`."""
    last = (lengths - 1)[:, None, None].expand(-1, 1, values.shape[2])
    return values.cumsum(1).gather(1, last) / lengths[:, None, None]


class LogMel(nn.Module):
    """Log-mel frames of 20 ms, every 10 ms, relative to each clip's loudness."""

    window: Tensor
    even: Tensor
    odd: Tensor
    filters: Tensor

    def __init__(self, sample_rate: int, bins: int) -> None:
        super().__init__()
        self.hop = sample_rate // FRAMES_PER_SECOND
        window = torch.hann_window(2 * self.hop)
        fourier = torch.fft.rfft(torch.eye(2 * self.hop, dtype=torch.float64))[: self.hop]
        filters = melscale_fbanks(self.hop + 1, 20.0, sample_rate / 2, bins, sample_rate)
        self.register_buffer("window", window, persistent=False)
        self.register_buffer("filters", filters, persistent=False)
        for name, first in (("even", 0), ("odd", 1)):  # (hop, frequencies), real parts and then imaginary
            own = fourier[:, first::2]
            self.register_buffer(name, torch.cat([own.real, own.imag], 1).float(), persistent=False)

    def frames(self, lengths: Tensor) -> Tensor:
        # A window reads two whole hops, so that only a clip shorter than one window meets its padding.
        return (divide_down(lengths, self.hop) - 1).clamp(min=1)

    def forward(self, samples: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Return (batch, frames, bins) and each row's number of frames."""
        batch, count = samples.shape[0], samples.shape[1] // self.hop
        hops = samples[:, : count * self.hop].reshape(batch, count, self.hop)
        mel = self._mel(hops[:, :-1], hops[:, 1:])
        frames = self.frames(lengths)
        loudness = _mean_over_time(mel.mean(2, keepdim=True), frames).clamp(min=1e-20)
        return torch.log(mel / loudness + FLOOR), frames

    def _mel(self, first: Tensor, second: Tensor) -> Tensor:
        """Mel power of the windows that these two hops make."""
        if not torch.compiler.is_exporting():
            squares = torch.view_as_real(torch.fft.rfft(torch.cat([first, second], 2) * self.window)).square()
            return (squares[..., 0] + squares[..., 1]) @ self.filters
        # ONNX Runtime multiplies much faster than it transforms. One step of the fast transform halves the
        # products: even frequencies see only the sum of a window's halves, and odd ones their difference.
        first, second = first * self.window[: self.hop], second * self.window[self.hop :]
        mels = []
        for start, parts in enumerate([(first + second) @ self.even, (first - second) @ self.odd]):
            real, imaginary = (parts * parts).chunk(2, dim=2)
            mels.append((real + imaginary) @ self.filters[start::2])
        return mels[0] + mels[1]


class Subsampling(nn.Module):
    """Two narrow convolutions that each halve time and frequency, then a projection."""

    def __init__(self, bins: int, width: int, channels: int = 16) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.Conv2d(inputs, channels, 3, stride=2, padding=1) for inputs in (1, channels)
        )
        self.project = nn.Linear(channels * -(-bins // 4), width)
        self.norm = nn.LayerNorm(width)

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        maps = features[..., None].permute(0, 3, 1, 2)  # (batch, channels, frames, bins), channels last
        for convolution in self.convolutions:
            real = within(lengths, maps.shape[2]).to(maps.dtype)[:, None, :, None]
            maps = F.leaky_relu(convolution(maps * real))  # its gradient is cheaper than ReLU's on the CPU
            lengths = _divide_up(lengths, 2)
        return self.norm(self.project(maps.permute(0, 2, 3, 1).flatten(2))), lengths


class AudioFrontEnd(nn.Module):
    """Log-mel features, centred by utterance, augmented in training and subsampled four times."""

    def __init__(
        self, width: int, *, sample_rate: int = 16000, mel_bins: int = 64, augmentation: Augmentation
    ) -> None:
        super().__init__()
        self.log_mel = LogMel(sample_rate, mel_bins)
        self.augmentation = augmentation
        self.subsampling = Subsampling(mel_bins, width)

    def frames(self, lengths: Tensor) -> Tensor:
        """The number of states, at least one, that clips of so many samples give without augmentation."""
        return _divide_up(self.log_mel.frames(lengths), 4)

    def features(self, samples: Tensor, lengths: Tensor, noise: Noise | None = None) -> tuple[Tensor, Tensor]:
        """Return centred log-mel frames (batch, frames, bins) and their lengths."""
        features, frames = self.log_mel(samples, lengths)
        # One mean for all bins: in a short clip, a mean for each would remove the speech's own spectrum.
        features = (features - _mean_over_time(features.mean(2, keepdim=True), frames)) / SPREAD
        if noise is not None:
            features, frames = stretch(features, frames, self.augmentation, noise)
            spectrum = _mean_over_time(features, frames)
            features = hide(features - spectrum, frames, self.augmentation, noise) + spectrum
        return features, frames

    def forward(self, samples: Tensor, lengths: Tensor, noise: Noise | None = None) -> tuple[Tensor, Tensor]:
        """Turn zero-padded samples (batch, n >= 1600) into states (batch, frames, width) and lengths."""
        with torch.autocast(samples.device.type, enabled=False):  # bf16 would drown the quiet bins
            features, frames = self.features(samples, lengths, noise)
        states, frames = self.subsampling(features, frames)
        return states, frames
