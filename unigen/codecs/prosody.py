"""How one input is to be spoken."""

from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from unigen.codecs.base import Codec
from unigen.codecs.phonemes import PhonemeCodec
from unigen.config import Natural
from unigen.errors import UserError

PROSODY = "prosody"
"""The stream's name."""

SPEED, PITCH, ENERGY, SECONDS = range(4)  # its columns

LONGEST_SECONDS = 5.0  # of one phoneme or pause
MOST_SECONDS = 120.0  # of all that an input fixes: a sentence's attention grows with the square of its frames

Factor = Annotated[float, msgspec.Meta(ge=0.25, le=4)]
Seconds = Annotated[float, msgspec.Meta(gt=0, le=LONGEST_SECONDS)]


@dataclass(frozen=True, kw_only=True, slots=True)
class Factors:
    speed: Factor = 1.0
    """2 speaks twice as fast, at the same pitch."""
    pitch: Factor = 1.0
    """Multiplies the predicted pitch."""
    energy: Factor = 1.0
    """Multiplies the predicted loudness."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Script(Factors):
    source: Any
    durations: dict[Natural, Seconds] = field(default_factory=dict)
    """By a phoneme's place among those of the output, from 0."""


class ProsodyCodec(Codec):
    """A `Script` as one row for each phoneme: speed, pitch, energy, and its seconds or 0."""

    kind = "prosody"

    def __init__(self, phonemes: PhonemeCodec) -> None:
        self.phonemes = phonemes

    def encode(self, value: Any) -> NDArray[np.float32]:
        count = len(self.phonemes.decode(self.phonemes.encode(value.source)))
        rows = np.tile(np.array([value.speed, value.pitch, value.energy, 0], np.float32), (count, 1))
        for place, seconds in value.durations.items():
            if place >= count:
                raise UserError(f"durations names phoneme {place}, but the text has {count}, counted from 0")
            rows[place, SECONDS] = seconds
        if rows[:, SECONDS].sum() > MOST_SECONDS:
            raise UserError(f"durations adds up to more than {MOST_SECONDS:g} s; split the text")
        return rows

    def decode(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    def probe(self, tokens: int) -> NDArray[np.float32]:
        return np.tile(np.array([1, 1, 1, 0], np.float32), (tokens, 1))
