"""Where a paragraph's sentences lie."""

import re
from collections.abc import Iterator

_BREAK = re.compile(r"""(?<![.!?])[.!?]++["'”’)\]]*+(?=\s)|[。！？]++|(?=\n[ \t\r]*+\n)""")
_FOLLOWING = re.compile(r"""\s*+["'“‘(\[]*+(.?)""")
_SHORTENED = re.compile(
    r"(?:\b(?:mrs?|ms|dr|prof|st|mt|jr|sr|vs|no|fig|gen|gov|sen|rep|lt|col|sgt|inc|co|corp|[^\W\d])|\.\w+)\.\Z",
    re.I,
)
_LONGEST_SHORTENED = 8


def _ends(text: str) -> Iterator[int]:
    for match in _BREAK.finditer(text):
        end = match.end()
        if match[0] and match[0][0] in ".!?":
            following = _FOLLOWING.match(text, end)
            assert following is not None
            shortened = _SHORTENED.search(text[max(0, end - _LONGEST_SHORTENED) : end])
            goes_on = following[1].islower() and (len(match[0]) > 1 or text.endswith("etc.", 0, end))
            if shortened or goes_on:
                continue
        yield end
    yield len(text)


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """Each sentence's start and end, without the white space around it. A blank line ends one too."""
    spans, start = [], 0
    for end in _ends(text):
        part = text[start:end]
        if part.strip():
            spans.append((end - len(part.lstrip()), start + len(part.rstrip())))
        start = end
    return spans
