"""Recordings to mono samples at one rate. Features are the model's first stage, not the codec's job."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.base import Codec
from unigen.codecs.recordings import opened
from unigen.errors import RowTooLong, UserError

SILENCE = 2**-15  # one step of 16-bit audio


def _mono(samples: NDArray[Any]) -> NDArray[Any]:
    """The mean of the channels, or the loudest one where they cancel, as with a reversed lead."""
    mixed, power = (
        samples @ np.full(samples.shape[1], 1 / samples.shape[1], np.float32),
        np.einsum("tc,tc->c", samples, samples),
    )
    cancels = np.square(mixed).sum() < power.max() / (10 * samples.shape[1] ** 2)
    return np.ascontiguousarray(samples[:, power.argmax()]) if cancels else mixed


class AudioCodec(Codec):
    """Takes a path, a `Clip`, a file's bytes, or `(samples, rate)` with floats (time[, channels])."""

    kind = "audio"

    def __init__(self, rate: int, max_seconds: float, window: float = 0.0, *, in_order: bool = False) -> None:
        """Decoding cuts a longer recording into windows of `window` seconds, unless that is 0.

        `in_order` says that the target's words follow the audio, so that each has a time.
        """
        self.rate = rate
        self.max_seconds = max_seconds
        self.window = min(window, max_seconds)
        self.in_order = in_order
        self.min_width = rate // 10
        self.values_per_token = rate // 25  # the encoder runs at 25 frames a second

    def encode(self, value: Any) -> NDArray[np.float32]:
        if isinstance(value, str) and not value.strip():
            return np.zeros(0, np.float32)
        with opened(value) as (rate, frames, read, _):
            most = int(self.max_seconds * rate)
            if frames > most or len(samples := read(most + 1)) > most:
                limit = f"task.max_seconds={self.max_seconds:g}"
                raise RowTooLong(f"the recording lasts {frames / rate:.1f} s, more than {limit}; split it")
        if samples.ndim == 2:
            samples = _mono(samples)
        peak = np.abs(samples).max(initial=0)
        if not np.isfinite(peak):
            raise UserError("the recording holds samples that are not numbers")
        if peak <= SILENCE:
            return np.zeros(0, np.float32)
        if rate != self.rate:
            import soxr

            samples = soxr.resample(samples, rate, self.rate)
        return np.asarray(samples)

    def decode(self, array: NDArray[Any]) -> tuple[NDArray[Any], int]:
        return array, self.rate

    def probe(self, tokens: int) -> NDArray[np.float32]:
        return np.random.default_rng(0).normal(0, 0.1, tokens * self.values_per_token).astype(np.float32)
