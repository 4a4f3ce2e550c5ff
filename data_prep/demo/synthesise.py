"""Make the speech demos again: `python -m unigen_data_prep.demo.synthesise`. Needs `espeak-ng`."""

import io
import subprocess
from collections.abc import Mapping
from pathlib import Path
from random import Random

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from unigen.data.corpus import Split
from unigen_data_prep.demo.base import draw_splits
from unigen_data_prep.demo.speech import RECORDINGS
from unigen_data_prep.demo.voice import VOICE

_SIZES: Mapping[Split, int] = {"train": 700, "valid": 60, "test": 60}
_VOICES: Mapping[Split, tuple[str, ...]] = {
    "train": (
        *("m1", "m2", "m4", "m5", "m7", "m8", "f1", "f3", "f5", "Andy", "Annie", "Denis", "Gene", "Lee"),
        *("Michael", "anika", "aunty", "belinda", "boris", "ed", "iven", "max", "quincy", "steph"),
    ),
    "valid": ("m3", "f2", "Hugo", "michel"),
    "test": ("m6", "f4", "Mike", "linda"),
}
_ONE_VOICE_SIZES: Mapping[Split, int] = {"train": 180, "valid": 15, "test": 20}
_ONE_VOICE = "f3"
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
# Alternatives are separated by "|", and "#" is a digit.
_PATTERNS = (
    "# # #",
    "call|dial # #",
    "call|dial # # #",
    "go|turn left|right|back #",
    "play|stop track #",
    "play|stop track # #",
    "open|close door|window #",
    "open|close door|window # #",
    "go|turn left|right|back open|close door|window",
    "stop go|turn left|right|back # #",
)
_RATE = 16_000
_MARGIN = _RATE // 20
_COMPRESSION = 0.988  # libsndfile's scale; about 9 kbit/s
_ONE_VOICE_COMPRESSION = (
    0.965  # about 15 kbit/s, since these recordings are what a model learns to sound like
)


def draw_sentence(random: Random) -> str:
    slots = random.choice(_PATTERNS).split()
    return " ".join(random.choice(_DIGITS if slot == "#" else slot.split("|")) for slot in slots)


def speak(sentence: str, *, voice: str, speed: int, pitch: int) -> NDArray[np.float32]:
    """Samples at `_RATE`, with a short margin of silence at each end."""
    command = ["espeak-ng", "--stdout", "-v", f"en-us+{voice}", "-s", str(speed), "-p", str(pitch), sentence]
    wav = subprocess.run(command, capture_output=True, check=True).stdout
    samples = soxr.resample(*soundfile.read(io.BytesIO(wav), dtype="float32"), _RATE)
    samples *= 0.7 / np.abs(samples).max()
    audible = np.flatnonzero(np.abs(samples) > 0.01)
    trimmed: NDArray[np.float32] = np.pad(samples[audible[0] : audible[-1]], _MARGIN)
    return trimmed


def _write(path: Path, samples: NDArray[np.float32], compression: float) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, _RATE, format="OGG", subtype="OPUS", compression_level=compression)


def write_corpus(folder: Path) -> None:
    random = Random(1)
    for split, sentences in draw_splits(draw_sentence, _SIZES).items():
        rows = ["audio\ttext\tvoice"]
        for number, sentence in enumerate(sentences):
            name, voice = f"{split}/{number:03}.opus", _VOICES[split][number % len(_VOICES[split])]
            samples = speak(
                sentence, voice=voice, speed=random.randint(160, 200), pitch=random.randint(35, 65)
            )
            _write(folder / name, samples, _COMPRESSION)
            rows.append(f"{name}\t{sentence}\t{voice}")
        (folder / f"{split}.tsv").write_text("\n".join(rows) + "\n", encoding="utf-8")


def write_voice(folder: Path) -> None:
    random = Random(2)
    for split, sentences in draw_splits(draw_sentence, _ONE_VOICE_SIZES).items():
        rows = ["text\taudio"]
        for number, sentence in enumerate(sentences):
            name = f"{split}/{number:03}.opus"
            # A pitch that the text does not tell, so that a model learns to follow the one it is given.
            samples = speak(sentence, voice=_ONE_VOICE, speed=175, pitch=random.randint(35, 65))
            _write(folder / name, samples, _ONE_VOICE_COMPRESSION)
            rows.append(f"{sentence}\t{name}")
        (folder / f"{split}.tsv").write_text("\n".join(rows) + "\n", encoding="utf-8")


if __name__ == "__main__":
    write_corpus(RECORDINGS)
    write_voice(VOICE)
