"""What `generate` tells the person while it works."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from unigen.console import note
from unigen.outputs import Part
from unigen.subtitles import clock

PLAIN, DIM, NEW = "\x1b[0m", "\x1b[2m", "\x1b[1;32m"
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f]")  # a canvas of random bytes must not drive the terminal


def parts_of_one(parts: Iterator[Part]) -> Iterator[Part]:
    """The next input's parts."""
    for part in parts:
        yield part
        if part.last:
            return


def position(part: Part) -> str:
    assert part.seconds is not None
    return " of ".join(clock(seconds, ".").partition(".")[0] for seconds in part.seconds)


def report(origin: str, part: Part, *, with_text: bool) -> bool:
    """Say how far a long recording is, and what went wrong; return whether the input was refused.

    Text is shown only on a terminal, so that no log keeps it.
    """
    output = part.output
    if part.seconds and with_text and sys.stderr.isatty():
        note(f"[{position(part)}] {output.text.strip()}")
    elif part.seconds:
        note(f"{origin}: {position(part)}")
    if output.error:
        note(f"error: {origin}: {output.error.removeprefix(f'{origin}: ')}")
    if output.unfinished:
        note(f"{origin}: the model had not finished when the output reached its length limit")
    if output.cut:
        note(f"{origin}: this search cannot write to the length budget, so the output's end was cut off")
    return bool(output.error)


def show_trace(origin: str, canvases: Sequence[str]) -> None:
    """A line for each pass. On a terminal, gaps are dim and what the pass wrote stands out."""
    before: list[str] = []
    for number, canvas in enumerate(canvases, start=1):
        words = _UNPRINTABLE.sub(" ", canvas).split(" ")
        shown = list(words)
        if sys.stderr.isatty() and not os.environ.get("NO_COLOR"):
            kept = SequenceMatcher(None, before, words, autojunk=False).get_matching_blocks()
            old = {place for _, start, size in kept for place in range(start, start + size)}
            styles = (DIM if word == "_" else PLAIN if at in old else NEW for at, word in enumerate(words))
            shown = [f"{style}{word}{PLAIN}" for style, word in zip(styles, words, strict=True)]
        note(f"{origin} pass {number}: {' '.join(shown)}")
        before = words
