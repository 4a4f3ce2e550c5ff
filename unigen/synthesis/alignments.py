"""Phone boundaries from Festival labels or a TextGrid, carried over to a text's own phonemes."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.phonemes import PAUSES
from unigen.data.lines import read_lines
from unigen.errors import UserError

SILENCE, VOWEL = "_", "V"
LEAST_AGREEMENT = 0.5  # the share of sounds that a file and its text must have in common
LONGEST_OVERRUN = 0.25  # seconds by which labels may outlast their recording

_SILENT = {"", "pau", "sil", "sp", "h#", "<eps>", *PAUSES}
_VOWELS = "aeiouyæɐɑɒɔəɘɚɛɜɝɤɨɪɯɵøœʉʊʌʏᵻ"
_ARPABET = {"ch": "t", "dh": "ð", "jh": "d", "ng": "ŋ", "sh": "ʃ", "th": "θ", "zh": "ʒ", "y": "j"}
_VARIANTS = {"ɹ": "r", "ɡ": "g", "ɟ": "g", "c": "k", "ɾ": "t", "ʔ": "t", "ɫ": "l", "ʎ": "l", "ɲ": "n"}


class Label(NamedTuple):
    start: float  # seconds
    end: float
    name: str


def read_labels(path: Path) -> list[Label]:
    labels = _read_textgrid(path) if path.suffix.lower() == ".textgrid" else _read_festival(path)
    if not labels:
        raise UserError(f"{path} holds no phones")
    return labels


def _read_festival(path: Path) -> list[Label]:
    lines = [line.strip() for line in read_lines(path)]
    if "#" not in lines:
        raise UserError(
            f"{path}: expected a .TextGrid, or Festival labels, which follow a line with only '#'"
        )
    labels: list[Label] = []
    first = lines.index("#") + 1
    for number, line in enumerate(lines[first:], start=first + 1):
        if not line:
            continue
        start = labels[-1].end if labels else 0.0
        try:
            end, _, name, *_ = line.split()
            labels.append(Label(start, float(end), name))
        except ValueError:
            raise UserError(
                f"{path}:{number}: expected 'END_SECONDS COLOUR PHONE', not {line!r:.60}"
            ) from None
        if not start <= labels[-1].end < math.inf:
            raise UserError(f"{path}:{number}: the phone ends at {end} s, but starts at {start:g} s")
    return labels


def _read_textgrid(path: Path) -> list[Label]:
    from praatio import textgrid  # type: ignore[import-untyped]
    from praatio.utilities.errors import PraatioException  # type: ignore[import-untyped]

    try:
        grid = textgrid.openTextgrid(str(path), includeEmptyIntervals=True, reportingMode="silence")
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}") from None
    except (PraatioException, ValueError, LookupError, TypeError) as error:
        raise UserError(f"{path} is not a TextGrid in Praat's text format: {error}") from None
    tiers = [tier for tier in grid.tiers if isinstance(tier, textgrid.IntervalTier)]
    named = [tier for tier in tiers if "phon" in tier.name.lower()] or tiers
    if len(named) != 1:
        raise UserError(
            f"{path} needs one interval tier called 'phones'; it has: {', '.join(grid.tierNames)}"
        )
    return [Label(*interval) for interval in named[0].entries]


def _sound(name: str, *, arpabet: bool) -> str:
    """A class that is coarse enough for phone sets to agree on."""
    plain = name.strip().lower().lstrip("ˈˌ")
    if plain in _SILENT:
        return SILENCE
    first = _ARPABET.get(plain, plain[0]) if arpabet else plain[0]
    return VOWEL if first in _VOWELS else _VARIANTS.get(first, first)


def _sounds(labels: Sequence[Label]) -> list[tuple[str, float]]:
    """Each sound with its start. A silence opens and closes the list, as one does a text's phonemes."""
    arpabet = all(label.name.isascii() for label in labels)
    sounds = [(SILENCE, 0.0)]
    for start, _, name in [*labels, Label(labels[-1].end, math.inf, "")]:
        sound = _sound(name, arpabet=arpabet)
        if not sound == sounds[-1][0] == SILENCE:
            sounds.append((sound, start))
    return sounds


def start_frames(path: Path, phonemes: Sequence[str], frames: int, frame_seconds: float) -> NDArray[Any]:
    """Each phoneme's first frame. They rise strictly from 0, and the last phoneme runs to the end.

    Labels and phonemes are paired by edit distance. A label without a partner goes to the phoneme before it,
    and a phoneme without one gets a single frame.
    """
    from rapidfuzz.distance import Levenshtein

    labels, count = read_labels(path), len(phonemes)
    if labels[-1].end > frames * frame_seconds + LONGEST_OVERRUN:
        raise UserError(
            f"{path} runs to {labels[-1].end:g} s, and its recording to {frames * frame_seconds:.2f} s"
        )
    theirs, times = zip(*_sounds(labels), strict=True)
    ours = [_sound(phoneme, arpabet=False) for phoneme in phonemes]
    if count > frames or Levenshtein.normalized_similarity(ours, theirs) < LEAST_AGREEMENT:
        raise UserError(f"the phones in {path} are not those of its text, in ARPAbet or IPA")
    starts = np.full(count, frames)
    for edit in Levenshtein.opcodes(ours, theirs):
        if edit.tag in ("equal", "replace"):  # a frame belongs to the phone that holds its centre
            seconds = np.array(times[edit.dest_start : edit.dest_end])
            starts[edit.src_start : edit.src_end] = np.ceil(seconds / frame_seconds - 1e-6)
    # Rising strictly means that what is left after one frame for each earlier phoneme never falls.
    spare = np.minimum.accumulate((starts - np.arange(count))[::-1])[::-1].clip(0, frames - count)
    spare[0] = 0
    return np.asarray(spare + np.arange(count))
