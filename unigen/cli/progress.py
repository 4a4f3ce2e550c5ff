"""What `generate` tells the person while it works."""

import sys
from collections.abc import Iterator

from unigen.console import note
from unigen.outputs import Part
from unigen.subtitles import clock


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
