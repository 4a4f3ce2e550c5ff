"""Speech as files: a recording to hear, and a picture to see."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unigen.storage import replacing

INCHES_A_SECOND, WIDEST_INCHES = 4, 60


class SoundFormat(NamedTuple):
    container: str  # as libsndfile names them
    encoding: str
    media_type: str
    rate: int | None = None  # the one that it must have


SOUND_FORMATS = {
    "wav": SoundFormat("WAV", "PCM_16", "audio/wav"),
    "flac": SoundFormat("FLAC", "PCM_16", "audio/flac"),
    "mp3": SoundFormat("MP3", "MPEG_LAYER_III", "audio/mpeg", 24_000),
    "opus": SoundFormat("OGG", "OPUS", "audio/ogg", 24_000),
    "pcm": SoundFormat("RAW", "PCM_16", "audio/pcm", 24_000),
}


def sound_file(samples: NDArray[Any], rate: int, form: str) -> bytes:
    import soundfile
    import soxr

    container, encoding, _, needed = SOUND_FORMATS[form]
    samples = soxr.resample(samples, rate, needed).clip(-1, 1) if needed else samples
    soundfile.write(file := io.BytesIO(), samples, needed or rate, encoding, format=container)
    return file.getvalue()


def write_wav(path: Path, samples: NDArray[Any], rate: int) -> None:
    with replacing(path) as draft:
        draft.write_bytes(sound_file(samples, rate, "wav"))


def draw_alignments(
    path: Path,
    phonemes: Sequence[str],
    panels: Mapping[str, tuple[NDArray[Any], NDArray[Any]]],
    frame_seconds: float,
) -> None:
    """Under each title, a spectrogram (frames, bins) divided by the phonemes' durations in seconds."""
    from matplotlib.figure import Figure

    seconds = frame_seconds * max(len(mel) for mel, _ in panels.values())
    figure = Figure(
        figsize=(min(2 + INCHES_A_SECOND * seconds, WIDEST_INCHES), 3 * len(panels)), layout="constrained"
    )
    grid = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, (title, (mel, durations)) in zip(grid, panels.items(), strict=True):
        ends, bins = np.cumsum(durations), mel.shape[1]
        axes.imshow(
            mel.T, origin="lower", aspect="auto", extent=(0, frame_seconds * len(mel), 0, bins), cmap="magma"
        )
        axes.vlines(ends, 0, bins, color="white", linewidth=0.5)
        axes.secondary_xaxis("top").set_xticks(ends - durations / 2, phonemes, size=8)
        axes.set(title=title, ylabel="mel bin", xlim=(0, seconds))
    grid[-1].set_xlabel("seconds")
    with replacing(path) as draft:
        figure.savefig(draft, format="png", dpi=100)
