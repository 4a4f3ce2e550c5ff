"""What a generator returns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from unigen.config import Options
from unigen.streams import Example
from unigen.words import Word

type Pieces = Sequence[tuple[str | None, float | None]]
"""A canvas: each token's text, or None for a mask; and its confidence, if the search has one."""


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
    pieces: Sequence[Pieces] = ()
    """The `trace` again, token by token."""

    def row(self, *, timed: bool = False) -> Options:
        """As JSON has it."""
        row: Options = {"output": self.text, "confidence": round(self.confidence, 4), "passes": self.passes}
        words = [
            {"word": text, "start": round(start, 3), "end": round(end, 3), "confidence": round(confidence, 4)}
            for text, start, end, confidence, _ in self.words
        ]
        extras = {name: getattr(self, name) for name in ("samples", "trace", "unfinished", "cut", "error")}
        return (
            row
            | ({"words": words} if timed else {})
            | dict(self.details)
            | {key: own for key, own in extras.items() if own}
        )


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
                pieces=[canvas for piece in pieces for canvas in piece.pieces],
            )
        if part.last:
            held = []
