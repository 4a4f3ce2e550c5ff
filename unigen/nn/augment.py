"""Speed perturbation and SpecAugment, on a whole batch of spectrograms at once."""

from dataclasses import dataclass

import torch
from torch import Tensor

from unigen.config import Natural, NonNegative, Share
from unigen.nn.noise import Noise

FRAMES_PER_SECOND = 100
FRAME_MULTIPLE = 32  # the CPU compiles kernels for each new shape, which costs more than a little padding


@dataclass(frozen=True, kw_only=True, slots=True)
class Augmentation:
    """How speech is varied in training. Zero turns any part off."""

    time_stretch: Share = 0.2
    """A clip becomes longer or shorter by up to this share."""
    frequency_stretch: Share = 0.12
    """The mel axis is stretched or squeezed by up to this share, as by another vocal tract."""
    frequency_masks: Natural = 2
    """Bands hidden in each clip."""
    frequency_mask_share: Share = 0.2
    """The widest hidden band, as a share of the mel bins."""
    time_masks_per_second: NonNegative = 1.5
    """Spans hidden in each second of audio, on average."""
    time_mask_seconds: NonNegative = 0.12
    """The longest hidden span."""


def stretch(features: Tensor, lengths: Tensor, settings: Augmentation, noise: Noise) -> tuple[Tensor, Tensor]:
    """Resample each row of (batch, frames, bins) in time and frequency; return the new lengths too."""
    time, frequency = (2 * noise.uniform(2) - 1).unbind(1)
    stretched = (lengths * (1 + settings.time_stretch * time)).round().long().clamp(min=1)
    size = -(-int(stretched.max()) // FRAME_MULTIPLE) * FRAME_MULTIPLE
    features = _resample(features, lengths / stretched, lengths, size)
    bins = features.shape[2]
    steps = 1 + settings.frequency_stretch * frequency
    return _resample(features.mT, steps, torch.full_like(lengths, bins), bins).mT, stretched


def hide(features: Tensor, lengths: Tensor, settings: Augmentation, noise: Noise) -> Tensor:
    """SpecAugment: zero random bands and spans of centred features (batch, frames, bins)."""
    _, frames, bins = features.shape
    band_counts = torch.full_like(lengths, settings.frequency_masks)
    widest_band = settings.frequency_mask_share * bins
    bands = _spans(band_counts, widest_band, torch.full_like(lengths, bins), bins, noise)
    # Rounded at random, so that short clips get their share.
    span_counts = lengths * (settings.time_masks_per_second / FRAMES_PER_SECOND) + noise.uniform(1)[:, 0]
    spans = _spans(span_counts.long(), settings.time_mask_seconds * FRAMES_PER_SECOND, lengths, frames, noise)
    return features.masked_fill(bands[:, None, :] | spans[:, :, None], 0)


def _resample(values: Tensor, steps: Tensor, lengths: Tensor, size: int) -> Tensor:
    """Read axis 1 at `size` points, `steps` apart, by linear interpolation; a row's last value repeats."""
    last = lengths[:, None] - 1
    points = (torch.arange(size, device=values.device) * steps[:, None]).minimum(last)  # (batch, size)
    rows, below = torch.arange(len(values), device=values.device)[:, None], points.long()
    lower, upper = values[rows, below], values[rows, (below + 1).minimum(last)]
    return lower + (upper - lower) * (points - below)[..., None]


def _spans(counts: Tensor, widest: float, lengths: Tensor, size: int, noise: Noise) -> Tensor:
    """(batch, size) bool, True on `counts` random spans inside each row's length."""
    most = int(counts.max())
    widths = noise.uniform(most) * widest * (torch.arange(most, device=counts.device) < counts[:, None])
    widths = widths.minimum(lengths[:, None] / 2)  # (batch, most)
    starts = noise.uniform(most) * (lengths[:, None] - widths)
    offsets = torch.arange(size, device=counts.device) + 0.5 - starts[..., None]  # (batch, most, size)
    return ((offsets >= 0) & (offsets < widths[..., None])).any(1)
