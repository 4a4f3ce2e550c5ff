"""Where in its passage an answer lies, and that place as pointers."""

import re
from collections.abc import Iterable
from heapq import nsmallest

import numpy as np
from numpy.typing import NDArray

from unigen.derived.parses import Spans
from unigen.streams import Example
from unigen.text.trees import INTENT, SLOT, Node, read_brackets
from unigen.text.words import split_words, word_texts

PASSAGE, ANSWER = f"{INTENT}PASSAGE", f"{SLOT}ANSWER"
NEARBY = 3  # word ends to try on each side of the best stretch of characters
AROUND = 80  # characters on each side of an answer that may repeat the question


def nearest_span(written: str, passage: str) -> tuple[int, int]:
    """The whole words of the passage that are most like the text."""
    from rapidfuzz.fuzz import partial_ratio_alignment, ratio

    found, words = partial_ratio_alignment(written, passage), split_words(passage)
    assert found is not None
    starts = nsmallest(NEARBY, (word.start for word in words), key=lambda at: abs(at - found.dest_start))
    ends = nsmallest(NEARBY, (word.end for word in words), key=lambda at: abs(at - found.dest_end))
    spans = [(start, end) for start in starts for end in ends if start < end]
    return max(spans, key=lambda span: ratio(written.casefold(), passage[slice(*span)].casefold()))


def answering_span(answer: str, passage: str, question: str) -> tuple[int, int]:
    """Of the places that spell the answer, the one among most of the question's words."""
    asked = set(word_texts(question.casefold()))

    def shared(span: tuple[int, int]) -> int:
        around = passage[max(0, span[0] - AROUND) : span[1] + AROUND]
        return len(asked.intersection(word_texts(around.casefold())))

    spans = [match.span() for match in re.finditer(rf"(?<!\w){re.escape(answer)}(?!\w)", passage)]
    return max(spans, key=shared) if spans else nearest_span(answer, passage)


def written_span(written: str, passage: str) -> tuple[int, int] | None:
    """The stretch that a model means, whether it spelt the answer or pointed to it."""
    if not written.startswith(f"[{PASSAGE} "):
        return nearest_span(written, passage) if written else None
    tree, words = read_brackets(written, strict=False)
    if not tree.children:
        return None
    # Brackets may change how the passage splits into words, but not its letters.
    letters = [place for place, letter in enumerate(passage) if not letter.isspace()]
    start, end = (len("".join(words[:place])) for place in (tree.children[0].start, tree.children[0].end))
    return letters[start], letters[end - 1] + 1


class AnswerSpans(Spans):
    """A parser's tree with one slot, or with none where there is no answer."""

    def fit(self, values: Iterable[Example]) -> None:
        self.adopt(["]", PASSAGE, ANSWER])

    def encode(self, value: Example) -> NDArray[np.int64]:
        passage, answer = value["source"], value["target"].strip()
        words = split_words(passage)
        tree = Node(PASSAGE, 0, len(words))
        if answer and words:
            start, end = answering_span(answer, passage, passage.tag or "")
            inside = [place for place, word in enumerate(words) if word.start < end and word.end > start]
            tree.children.append(Node(ANSWER, inside[0], inside[-1] + 1))
        return np.fromiter(self.sequence(tree), np.int64)
