"""Speech as a model writes it: mel frames with their pitch, energy and phoneme boundaries."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.audio import AudioCodec
from unigen.codecs.base import Codec
from unigen.codecs.phonemes import PhonemeCodec
from unigen.errors import UserError
from unigen.synthesis.pitch import log_pitch
from unigen.synthesis.spectrogram import FLOOR, MelSettings, log_mel, magnitudes

MEL, PITCH, ENERGY, STARTS = slice(-3), -3, -2, -1
"""A frame's columns: log-mel bins, log Hz, log magnitude, and 1 where a phoneme is known to start."""

LONGEST_PIECE = 1024  # frames to turn into samples at once

type Vocoder = Callable[[NDArray[Any]], NDArray[np.float32]]
"""From (frames, bins) to (frames * hop,) samples."""

type Alignment = Callable[[Sequence[str], int, float], NDArray[Any]]
"""Each phoneme's first frame, given the phonemes, the number of frames and a frame's seconds."""


class Utterance(NamedTuple):
    text: str
    recording: Any  # whatever `AudioCodec` takes
    alignment: Alignment | None = None


class Speech(NamedTuple):
    samples: NDArray[np.float32]  # mono, from -1 to 1
    rate: int
    mel: NDArray[np.float32]  # (frames, bins)
    durations: NDArray[np.floating]  # (phonemes,) in seconds


def durations_in(frames: NDArray[Any]) -> NDArray[np.int64]:
    """(phonemes,) how many frames each has."""
    return np.diff(np.flatnonzero(frames[:, STARTS]), append=len(frames))


class MelCodec(Codec):
    """Takes an `Utterance`, and gives back `Speech`."""

    kind = "mel"
    values_per_token = 3  # about as many frames as a token of the source has

    def __init__(
        self,
        settings: MelSettings,
        phonemes: PhonemeCodec,
        vocoder: Vocoder,
        *,
        max_seconds: float,
        aligned: bool,
    ) -> None:
        """With `aligned`, a model is to take its durations from each utterance's alignment."""
        self.settings = settings
        self.phonemes = phonemes
        self.vocoder = vocoder
        self.aligned = aligned
        self.audio = AudioCodec(settings.rate, max_seconds)

    def encode(self, value: Any) -> NDArray[np.float32]:
        return self.analyse(value if self.aligned else value._replace(alignment=None))

    def analyse(self, utterance: Utterance) -> NDArray[np.float32]:
        samples = self.audio.encode(utterance.recording)
        if not len(samples):
            name = "the recording" if isinstance(utterance.recording, bytes | tuple) else utterance.recording
            raise UserError(f"{name or 'a blank path'} holds no sound")
        spectra = magnitudes(samples, self.settings)
        energy, starts = np.log(np.linalg.norm(spectra, axis=1) + FLOOR), np.zeros(len(spectra))
        if utterance.alignment:
            phonemes = self.phonemes.decode(self.phonemes.encode(utterance.text))
            starts[utterance.alignment(phonemes, len(spectra), self.settings.frame_seconds)] = 1
        columns = [log_mel(spectra, self.settings), log_pitch(spectra, self.settings), energy, starts]
        return np.column_stack(columns).astype(np.float32)

    def decode(self, array: NDArray[Any]) -> Speech:
        mel = array[:, MEL].copy()  # not a view, which would keep its whole batch alive
        samples = np.concatenate([self.vocoder(piece) for piece in _pieces(mel)])
        samples /= max(1.0, float(np.abs(samples).max()))  # quieter rather than clipped
        return Speech(samples, self.settings.rate, mel, durations_in(array) * self.settings.frame_seconds)

    def probe(self, tokens: int) -> NDArray[np.float32]:
        return np.zeros((tokens * self.values_per_token, self.settings.bins - MEL.stop), np.float32)


def _pieces(mel: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Cut where it is quietest, so that a vocoder's memory is bounded and no seam is heard."""
    while len(mel) > LONGEST_PIECE:
        cut = LONGEST_PIECE // 2 + mel[LONGEST_PIECE // 2 : LONGEST_PIECE].max(axis=1).argmin()
        yield mel[:cut]
        mel = mel[cut:]
    yield mel
