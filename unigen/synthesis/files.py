"""Speech as files: a recording to hear, and a picture to see."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigen.storage import replacing

INCHES_A_SECOND, WIDEST_INCHES = 4, 60


def write_wav(path: Path, samples: NDArray[Any], rate: int) -> None:
    import soundfile

    with replacing(path) as draft, draft.open("wb") as file:
        soundfile.write(file, samples, rate, "PCM_16", format="WAV")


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
