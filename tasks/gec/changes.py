"""The edits that turn a sentence into its correction, with places counted in characters."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from unigen.metrics.correction import edits_between
from unigen.text.words import Word, split_words

_LITERAL = re.compile(r"[@_/\\]|\w\.[a-z\d]")  # marks an address, a path or a file's name


def _stretches(old: Sequence[Word], new: Sequence[Word]) -> Iterator[tuple[int, int, int, int]]:
    """Each run of changed words as its start and end on both sides; one word for one is its own run."""
    shift = 0
    for start, end, (words,) in edits_between([word.text for word in old], [word.text for word in new]):
        if end - start == len(words):
            yield from ((place, place + 1, place + shift, place + shift + 1) for place in range(start, end))
        else:
            yield start, end, start + shift, start + shift + len(words)
        shift += len(words) - (end - start)


def changes(
    source: str, written: str, offset: int, marks: Sequence[tuple[int, float]], confidence: float
) -> list[dict[str, Any]]:
    """No edit touches a line break, an address, or only spacing. `marks` has a tagger's probabilities."""
    if source == written:
        return []
    old, new, edits = split_words(source), split_words(written), []
    chunks = re.finditer(r"\w\S*\w", source)
    done, literal = (0, 0), [chunk.span() for chunk in chunks if _LITERAL.search(chunk[0])]
    for first, last, other_first, other_last in _stretches(old, new):
        # With the white space on both sides, then without what the two texts share of it.
        start, end = old[first - 1].end if first else 0, old[last].start if last < len(old) else len(source)
        begin = new[other_first - 1].end if other_first else 0
        stop = new[other_last].start if other_last < len(new) else len(written)
        start, begin = max(start, done[0]), max(begin, done[1])
        before, after = source[start:end], written[begin:stop]
        if before[:1].isspace() and after[:1].isspace():
            start, begin = end - len(before.lstrip()), stop - len(after.lstrip())
        before, after = source[start:end], written[begin:stop]
        if before[-1:].isspace() and after[-1:].isspace():
            end, stop = start + len(before.rstrip()), begin + len(after.rstrip())
        done = (end, stop)
        if "\n" in source[start:end] or any(left < end and start < right for left, right in literal):
            continue
        tagged = range(old[first].start, end) if first < last else [old[max(0, first - 1)].start]
        sure = min((probability for place, probability in marks if place in tagged), default=confidence)
        edits.append(
            {
                "start": offset + start,
                "end": offset + end,
                "original": source[start:end],
                "replacement": written[begin:stop],
                "confidence": round(sure, 4),
            }
        )
    return edits
