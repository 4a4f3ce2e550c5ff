"""Text as words and marks that keep their spacing, so that joining them gives the text back."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
_CLOSING = frozenset({*".,;:!?%)]}…”’»", "'s", "’s", "'S", "’S"})
_OPENING = frozenset("([{“‘«¿¡$£€#")


class Word(NamedTuple):
    gap: str  # the white space before it
    text: str
    start: int = 0  # its first character's place in the text that it came from

    @property
    def end(self) -> int:
        return self.start + len(self.text)


@cache
def _pattern() -> Any:
    import regex  # `re` would cut a word at each combining mark

    letter = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}]]"
    choices = (r"['’][sS]\b", r"\d+(?:[.,:]\d+)+", rf"{letter}+(?:['’](?![sS]\b){letter}+)*", r"(?=\S)\X")
    return regex.compile("|".join(choices), regex.V1)


def split_words(text: str) -> list[Word]:
    """Words, numbers and single marks; 's stands alone, as does each Chinese or Japanese character."""
    words, end = [], 0
    for match in _pattern().finditer(text):
        words.append(Word(text[end : match.start()], match[0], match.start()))
        end = match.end()
    return words


def word_texts(text: str) -> list[str]:
    texts: list[str] = _pattern().findall(text)
    return texts


def join_words(words: Iterable[Word]) -> str:
    return "".join(gap + text for gap, text, _ in words)


def is_unspaced(character: str) -> bool:
    return unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)


def closes(word: str) -> bool:
    """Whether it is written with no space before it."""
    return word in _CLOSING or (not word.isascii() and is_unspaced(word[0]))


def natural_gap(before: str, after: str) -> str:
    """The space between two words that were not neighbours."""
    return "" if not before or before in _OPENING or closes(after) or is_unspaced(before[-1]) else " "


def flip_case(word: str) -> str:
    return word[:1].swapcase() + word[1:]


def changed_runs(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[slice, slice]]:
    """Each stretch outside the longest common subsequence: its place in the old words, and in the new."""
    from rapidfuzz.distance import Indel

    ends = (0, 0)
    for start, other, size in Indel.opcodes(old, new).as_matching_blocks():
        if (start, other) != ends:
            yield slice(ends[0], start), slice(ends[1], other)
        ends = (start + size, other + size)
