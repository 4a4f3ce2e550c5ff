"""A limit on an output's length, in words or characters."""

from collections.abc import Callable
from dataclasses import dataclass

from unigen.text.sentences import sentence_spans
from unigen.text.words import split_words

BUDGET = "budget"
"""The key under which a request carries its `Budget`."""


@dataclass(frozen=True, slots=True)
class Budget:
    words: int | None = None  # as white space separates them
    characters: int | None = None
    present: Callable[[str], str] = str  # from what a decoder writes to the final text

    def load(self, text: str) -> float:
        """A final text's size as a share of what is allowed."""
        sizes = ((len(text.split()), self.words), (len(text), self.characters))
        return max((size / most for size, most in sizes if most), default=0.0)

    def allows(self, written: str) -> bool:
        return self.load(self.present(written)) <= 1

    def cut(self, text: str) -> str:
        """The longest start that fits: whole sentences if they fill half of the budget, else whole words."""
        ends = [end for _, end in sentence_spans(text) if 0.5 <= self.load(text[:end]) <= 1]
        words = split_words(text)
        breaks = [word.start - len(word.gap) for word in words if word.gap] or [word.end for word in words]
        return text[: max(ends or (end for end in breaks if self.load(text[:end]) <= 1), default=0)]
