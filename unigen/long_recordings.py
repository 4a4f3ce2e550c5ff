"""A recording that is too long to decode at once, in windows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import batched, chain
from typing import Any

from unigen.codecs.recordings import Window, windows
from unigen.engine import Engine
from unigen.errors import UserError
from unigen.outputs import Output, Part
from unigen.words import Seam, spell

CONTEXT = 0.5  # seconds that a window reaches into its neighbours


def in_windows(
    recording: Any,
    engine: Engine,
    decode: Callable[[Engine, Sequence[Any]], Sequence[Output]],
    *,
    seconds: float,
    each: int,
    overlap: bool,
    timestamps: bool,
) -> Iterator[Part]:
    """`decode` takes `each` windows' samples. They `overlap` only if words have times, to tell them apart."""

    def work(engine: Engine, group: Sequence[Window]) -> list[tuple[Window, Output]]:
        return list(zip(group, decode(engine, [window.samples for window in group]), strict=True))

    seam, begun = Seam(), False
    groups = batched(windows(recording, seconds, CONTEXT * overlap), each, strict=False)
    for window, output in chain.from_iterable(engine.map(work, groups)):
        if output.error:
            raise UserError(output.error)
        words = seam.take(output.words, window.start, window.own_start, window.own_end)
        text = spell(words) if overlap else output.text and f" {output.text}"
        piece = replace(output, text=text if begun else text.lstrip(), words=words if timestamps else ())
        yield Part(piece, window.own_end == window.duration, (window.own_end, window.duration))
        begun = begun or bool(text)
