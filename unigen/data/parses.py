"""Bracketed constituency parses, one a line, found again by the text that they cover."""

import re
from typing import NamedTuple

from unigen.data.lines import read_lines
from unigen.errors import UserError

PIECE = re.compile(r"[()]|[^\s()]+")
WRAPPERS = ("", "ROOT", "TOP")
ESCAPES = {
    "-LRB-": "(",
    "-RRB-": ")",
    "-LSB-": "[",
    "-RSB-": "]",
    "-LCB-": "{",
    "-RCB-": "}",
    "``": '"',
    "''": '"',
}
ESCAPE = re.compile("|".join(map(re.escape, ESCAPES)))
QUOTES = str.maketrans(dict.fromkeys("'`‘’‚“”„«»", '"'))


class Constituent(NamedTuple):
    label: str
    start: int  # in characters of the squeezed text
    end: int
    is_word: bool


def squeeze(text: str) -> str:
    """The text without what a parser's tokeniser changes: spaces, escapes and the style of quotes."""
    return "".join(ESCAPE.sub(lambda match: ESCAPES[match[0]], text).translate(QUOTES).split())


def parse(line: str) -> tuple[str, list[Constituent]]:
    """A parse's squeezed text, and its constituents, each before those inside it. A word has its tag."""
    pieces, text = PIECE.findall(line), ""
    found: list[Constituent] = []
    unclosed: list[int] = []
    for at, piece in enumerate(pieces):
        if not unclosed and (at or piece != "("):
            raise UserError(f"expected one tree in brackets, but {piece!r} lies outside it")
        if piece == "(":
            unclosed.append(len(found))
            found.append(Constituent("", len(text), len(text), is_word=False))
        elif piece == ")":
            closed = unclosed.pop()
            found[closed] = found[closed]._replace(end=len(text))
        elif pieces[at - 1] == "(":  # a label, without its function tags: NP-SBJ-1 is an NP
            found[-1] = found[-1]._replace(label=re.split("[-=]", piece)[0] or piece)
        elif (label := found[unclosed[-1]].label) != "-NONE-":  # a trace has no text
            start, text = len(text), text + squeeze(piece)
            found.append(Constituent(label, start, len(text), is_word=True))
    if unclosed:
        raise UserError(f"the tree lacks {len(unclosed)} closing bracket{'s' * (len(unclosed) > 1)}")
    if not text:
        raise UserError("the tree has no words")
    return text, [part for part in found if part.is_word or part.label not in WRAPPERS]


def read_parses(path: str) -> tuple[dict[str, str], list[str]]:
    """Each squeezed text's first parse, and every label in the file. Blank lines are skipped."""
    lines: dict[str, str] = {}
    labels: set[str] = set()
    for number, line in enumerate(read_lines(path), start=1):
        if line.strip():
            try:
                text, constituents = parse(line)
            except UserError as error:
                raise UserError(f"{path}:{number}: {error}") from None
            lines.setdefault(text, line)
            labels.update(part.label for part in constituents)
    return lines, sorted(labels)
