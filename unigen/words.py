"""Words with their times, from the tokens that spell them."""

from codecs import getincrementaldecoder
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from unigen.codecs.base import TokenCodec
from unigen.text.words import is_unspaced

JITTER = 0.15  # seconds by which two windows may disagree about a word


class Word(NamedTuple):
    text: str
    start: float  # seconds
    end: float
    confidence: float  # the least probability that the CTC head gave any of its tokens
    spaced: bool = True  # a space comes before it; in scripts without spaces each character is a word


def words_of(codec: TokenCodec, tokens: NDArray[Any], spans: NDArray[Any]) -> list[Word]:
    """`spans` (tokens, 3) has each token's start, end and confidence."""
    decoder, words, before = getincrementaldecoder("utf-8")("replace"), list[Word](), ""
    for token, (start, end, confidence) in zip(tokens.tolist(), spans.tolist(), strict=True):
        for letter in decoder.decode(codec.spelling(token)):
            if letter.isspace():
                pass
            elif not before.strip() or (letter.isalnum() and (is_unspaced(letter) or is_unspaced(before))):
                spaced = before.isspace() if words else not is_unspaced(letter)
                if words and words[-1].end > start:  # one token spells parts of both
                    words[-1] = words[-1]._replace(end=(start := (max(start, words[-1].start) + end) / 2))
                words.append(Word(letter, start, end, confidence, spaced))
            else:
                last = words[-1]
                words[-1] = last._replace(
                    text=last.text + letter, end=end, confidence=min(last.confidence, confidence)
                )
            before = letter
    return words


def spell(words: Iterable[Word]) -> str:
    """The words as text, with any space before the first."""
    return "".join(" " * word.spaced + word.text for word in words)


class Seam:
    """Chooses each word once from windows that overlap, though each times it a little differently."""

    def __init__(self) -> None:
        self.last = Word("", 0.0, 0.0, 0.0)

    def take(self, words: Sequence[Word], start: float, own_start: float, own_end: float) -> list[Word]:
        """A window's own words, timed from the recording's start. It hears badly at its very edge."""
        taken, earliest = list[Word](), max(self.last.end, (start + own_start) / 2)
        for number, word in enumerate(words):
            middle, last = start + (word.start + word.end) / 2, self.last
            is_repeat = number > 0 and words[number - 1].text == word.text  # this window heard both
            is_near = not taken and middle - (last.start + last.end) / 2 < JITTER
            if earliest <= middle <= own_end and (word.text != last.text or is_repeat or not is_near):
                self.last = word._replace(start=max(start + word.start, last.end), end=start + word.end)
                taken.append(self.last)
        return taken
