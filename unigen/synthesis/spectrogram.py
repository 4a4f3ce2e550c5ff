"""Log-mel spectrograms in the convention of SpeechT5's vocoder, and Griffin-Lim to invert them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from unigen.config import Count, NonNegative, Positive
from unigen.errors import UserError

FLOOR = 1e-5  # of a mel magnitude: below the noise of 16-bit audio
MOMENTUM = 0.99  # of fast Griffin-Lim (Perraudin et al., 2013)
BLOCK = 128  # frames whose spectra stay in a core's cache for a whole iteration
_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000.0, 15.0, np.log(6.4) / 27  # Slaney's scale is linear up to a knee


@dataclass(frozen=True, kw_only=True, slots=True)
class MelSettings:
    """The defaults are those of `microsoft/speecht5_hifigan`. Windows are Hann, and sizes are in samples."""

    rate: Count = 16_000
    """Samples a second."""
    bins: Count = 80
    """Mel bands."""
    hop: Count = 256
    """Samples from one frame to the next."""
    window: Count = 1024
    """Samples in a frame: a multiple of twice `hop`."""
    lowest_hz: NonNegative = 80.0
    """The lower edge of the first band."""
    highest_hz: Positive = 7600.0
    """The upper edge of the last band: at most half the rate."""

    def __post_init__(self) -> None:
        if self.window % (2 * self.hop):
            raise UserError(f"task.mel.window={self.window} must be a multiple of twice task.mel.hop")
        if not self.lowest_hz < self.highest_hz <= self.rate / 2:
            raise UserError("task.mel.highest_hz must be above task.mel.lowest_hz, and at most half the rate")

    @property
    def frame_seconds(self) -> float:
        return self.hop / self.rate


@cache
def hann(size: int) -> NDArray[np.float32]:
    return np.hanning(size + 1)[:-1].astype(np.float32)


@cache
def _filters(settings: MelSettings) -> NDArray[np.float32]:
    """(frequencies, bins) triangles of equal area. The libraries that have them import PyTorch or numba."""
    low, high = (
        hz * _KNEE_MEL / _KNEE_HZ if hz < _KNEE_HZ else _KNEE_MEL + np.log(hz / _KNEE_HZ) / _LOG_STEP
        for hz in (settings.lowest_hz, settings.highest_hz)
    )
    mels = np.linspace(low, high, settings.bins + 2)
    edges = _KNEE_HZ * np.where(mels < _KNEE_MEL, mels / _KNEE_MEL, np.exp(_LOG_STEP * (mels - _KNEE_MEL)))
    hz = np.fft.rfftfreq(settings.window, 1 / settings.rate)
    triangles = [
        np.interp(hz, corners, [0, 2 / (corners[2] - corners[0]), 0])
        for corners in sliding_window_view(edges, 3)
    ]
    return np.stack(triangles, axis=1).astype(np.float32)


@cache
def _unmix(settings: MelSettings) -> NDArray[Any]:
    return np.linalg.pinv(_filters(settings))


def _transform(padded: NDArray[Any], settings: MelSettings) -> NDArray[Any]:
    from scipy.fft import rfft

    spectra: NDArray[Any] = rfft(
        sliding_window_view(padded, settings.window)[:: settings.hop] * hann(settings.window)
    )
    return spectra


def magnitudes(samples: NDArray[Any], settings: MelSettings) -> NDArray[Any]:
    """(1 + samples // hop, frequencies). Frame n is centred on sample n * hop."""
    sizes: NDArray[Any] = np.abs(_transform(np.pad(samples, settings.window // 2, mode="reflect"), settings))
    return sizes


def log_mel(spectra: NDArray[Any], settings: MelSettings) -> NDArray[Any]:
    """(frames, bins) in base 10, from `magnitudes`."""
    mel: NDArray[Any] = np.log10(np.maximum(spectra @ _filters(settings), FLOOR))
    return mel


def _overlap(windows: NDArray[Any], hop: int) -> NDArray[Any]:
    """The sum of (frames, window) pieces that start `hop` samples apart."""
    parts = windows.reshape(len(windows), -1, hop)
    total = np.zeros((len(parts) + parts.shape[1] - 1, hop), np.float32)
    for shift in range(parts.shape[1]):
        total[shift : shift + len(parts)] += parts[:, shift]
    return total.ravel()


def griffin_lim(mel: NDArray[Any], settings: MelSettings, iterations: int) -> NDArray[np.float32]:
    """(frames * hop,) samples whose spectrogram is near `mel`. The same input gives the same samples."""
    from scipy.fft import irfft

    # Not `@`: a BLAS would start threads of its own beside the engine's.
    wanted = np.maximum(np.einsum("tb,bf->tf", 10**mel, _unmix(settings)), 0)
    window, hop = hann(settings.window), settings.hop
    gain = 1 / np.maximum(_overlap(np.tile(window**2, (len(mel), 1)), hop), 0.1)
    blocks = [slice(start, start + BLOCK) for start in range(0, len(mel), BLOCK)]
    before = np.zeros(wanted.shape, np.complex64)

    def reach(block: slice) -> slice:
        return slice(block.start * hop, (block.stop - 1) * hop + settings.window)

    def invert(spectra_of: Callable[[slice], NDArray[Any]]) -> NDArray[Any]:
        samples = np.zeros_like(gain)
        for block in blocks:
            samples[reach(block)] += _overlap(irfft(spectra_of(block)) * window, hop)
        samples *= gain
        return samples

    def improved(samples: NDArray[Any], block: slice) -> NDArray[Any]:
        consistent = _transform(samples[reach(block)], settings)
        spectra: NDArray[Any] = consistent - MOMENTUM / (1 + MOMENTUM) * before[block]
        before[block] = consistent
        spectra *= wanted[block] / (np.abs(spectra) + 1e-12)
        return spectra

    angles = 2 * np.pi * np.random.default_rng(0).random(wanted.shape, np.float32)
    samples = invert(lambda block: wanted[block] * (np.cos(angles[block]) + 1j * np.sin(angles[block])))
    for _ in range(iterations):
        samples = invert(partial(improved, samples))
    return samples[settings.window // 2 :][: len(mel) * hop]
