"""Timed words as SubRip or WebVTT subtitles."""

import html
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from unigen.words import Word, spell

LINE, LINES = 42, 2  # characters a line, and lines a cue
LONGEST, PAUSE, LINGER = 7.0, 0.6, 0.5  # seconds: of a cue, that end one, and that it stays after its words
SENTENCE_ENDS = tuple(".?!。？！")


def _lines(words: Sequence[Word]) -> list[str]:
    return textwrap.wrap(spell(words).strip(), LINE, break_on_hyphens=False)


def _cues(words: Iterable[Word]) -> Iterator[tuple[list[Word], float]]:
    """Each cue's words, and when it ends."""
    cue: list[Word] = []
    for word in words:
        if cue and (
            word.start - cue[-1].end >= PAUSE
            or word.end - cue[0].start > LONGEST
            or cue[-1].text.endswith(SENTENCE_ENDS)
            or len(_lines([*cue, word])) > LINES
        ):
            yield cue, min(cue[-1].end + LINGER, word.start, max(cue[-1].end, cue[0].start + LONGEST))
            cue = []
        cue.append(word)
    if cue:
        yield cue, cue[-1].end


def clock(seconds: float, point: str) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02}{point}{milliseconds % 1000:03}"


def subtitles(words: Iterable[Word], form: Literal["srt", "vtt"]) -> Iterator[str]:
    """The file's text, a cue at a time."""
    if form == "vtt":
        yield "WEBVTT\n\n"
    for number, (cue, end) in enumerate(_cues(words), start=1):
        text, point = "\n".join(_lines(cue)), "," if form == "srt" else "."
        times = f"{clock(cue[0].start, point)} --> {clock(end, point)}"
        yield f"{number}\n{times}\n{text if form == 'srt' else html.escape(text, quote=False)}\n\n"
