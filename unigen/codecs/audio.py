"""Recordings to mono samples at one rate. Features are the model's first stage, not the codec's job."""

import io
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.base import Codec
from unigen.errors import RowTooLong, UserError

SILENCE = 2**-15  # one step of 16-bit audio
MOST_CHANNELS = 64
OVERSHOOT = 0.5  # seconds by which a clip may end after its recording, as Kaldi allows


@dataclass(frozen=True, slots=True)
class Clip:
    """A stretch of a recording, in seconds. Only that stretch is read."""

    path: Path
    start: float = 0.0
    end: float | None = None

    def __str__(self) -> str:
        return f"{self.path}#t={self.start:g},{'' if self.end is None else f'{self.end:g}'}".rstrip(",")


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

    def __init__(self, rate: int, max_seconds: float) -> None:
        self.rate = rate
        self.max_seconds = max_seconds
        self.min_width = rate // 10
        self.values_per_token = rate // 25  # the encoder runs at 25 frames a second

    def encode(self, value: Any) -> NDArray[np.float32]:
        samples, rate = value if isinstance(value, tuple) else self._read(value)
        samples = np.asarray(samples, np.float32)
        if samples.ndim not in (1, 2) or samples.shape[1:] > (MOST_CHANNELS,) or rate <= 0:
            raise UserError(
                f"expected (time[, channels]) samples and a rate; found {samples.shape} at {rate} Hz"
            )
        self._check_length(len(samples) / rate)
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

    def _read(self, value: Any) -> tuple[NDArray[Any], int]:
        import soundfile

        start, end = 0.0, None
        if isinstance(value, Clip):
            value, start, end = value.path, value.start, value.end
        if not isinstance(value, str | bytes | PathLike):
            raise UserError(f"expected a recording's path or (samples, rate), not {type(value).__name__}")
        if isinstance(value, str) and not value.strip():
            return np.zeros(0), self.rate
        name = "the recording" if isinstance(value, bytes) else value
        try:
            source = io.BytesIO(value) if isinstance(value, bytes) else Path(value).open("rb")  # noqa: SIM115
            # Given a descriptor, libsndfile reads without calling back into Python.
            handle = source if isinstance(source, io.BytesIO) else source.fileno()
            with source, soundfile.SoundFile(handle, closefd=False) as file:
                rate = file.samplerate
                first, last = round(start * rate), file.frames if end is None else round(end * rate)
                if not 0 <= first <= min(last, file.frames) or last > file.frames + OVERSHOOT * rate:
                    raise UserError(
                        f"{name} lasts {file.frames / rate:.2f} s, so has no {start:g} to {end} s"
                    )
                self._check_length((last - first) / rate)  # before anything is decoded
                if first:
                    file.seek(first)
                return file.read(last - first, dtype="float32"), rate
        except soundfile.LibsndfileError as error:
            raise UserError(f"cannot read {name} as audio: {error.error_string}") from None
        except (OSError, ValueError) as error:
            raise UserError(f"cannot read {name}: {getattr(error, 'strerror', error)}") from None

    def _check_length(self, seconds: float) -> None:
        if seconds > self.max_seconds:
            limit = f"task.max_seconds={self.max_seconds:g}"
            raise RowTooLong(f"the recording lasts {seconds:.1f} s, more than {limit}; split it")

    def decode(self, array: NDArray[Any]) -> tuple[NDArray[Any], int]:
        return array, self.rate

    def probe(self, tokens: int) -> NDArray[np.float32]:
        return np.random.default_rng(0).normal(0, 0.1, tokens * self.values_per_token).astype(np.float32)
