"""What a generator returns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from unigen.streams import Example
from unigen.words import Word


@dataclass(frozen=True, slots=True)
class Output:
    text: str = ""
    confidence: float = 0.0
    """The expected similarity to a reference, 0 to 1, as calibrated on the validation set."""
    passes: int = 0
    """Decoder network calls."""
    values: Example = field(default_factory=dict)
    """Each written stream, decoded."""
    trace: Sequence[str] = ()
    """The canvas after each pass, if it was asked for."""
    unfinished: bool = False
    """The model had not ended the output when it reached the length limit."""
    error: str | None = None
    """Why the input was refused."""
    words: Sequence[Word] = ()
    """With `timestamps`, each word's time in the recording."""
    cut: bool = False
    """The search could not meet the length budget, so the text's end was cut off."""
    samples: Sequence[str] = ()
    """With `samples=`, every text that was drawn. The first is `text`."""
    details: Example = field(default_factory=dict)
    """What the task adds: a correction's `edits`, a request's `parse`."""


class Part(NamedTuple):
    """An output, or a piece of a long recording's. The pieces' texts add up to the whole."""

    output: Output
    last: bool = True
    seconds: tuple[float, float] | None = None  # of a long recording: how many are done, and of how many


def whole(parts: Iterable[Part]) -> Iterator[Output]:
    """One output for each input."""
    held: list[Part] = []
    for part in parts:
        if part.seconds is None:
            yield part.output  # a recording that fails midway is refused as a whole
        else:
            held.append(part)
        if part.last and part.seconds:
            pieces = [own.output for own in held]
            text = "".join(piece.text for piece in pieces)
            weights = [len(piece.text) if text else 1 for piece in pieces]
            yield Output(
                text,
                fmean((piece.confidence for piece in pieces), weights),
                sum(piece.passes for piece in pieces),
                {"target": text},
                [canvas for piece in pieces for canvas in piece.trace],
                any(piece.unfinished for piece in pieces),
                words=[word for piece in pieces for word in piece.words],
            )
        if part.last:
            held = []
