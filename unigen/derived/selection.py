"""A summary as words that are copied from the source, with a few others between them."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from unigen.derived.base import Derived, fingerprint
from unigen.streams import Example
from unigen.text.words import word_texts

BLANK, COPY, FLIPPED, OTHER, FIRST_WORD = range(5)  # what a frame may write; OTHER is never written
MOST_WORDS, RAREST = 200, 5


def _summary_words(example: Example) -> Iterator[tuple[str, bool]]:
    """Each word, and whether it can be copied in order."""
    from rapidfuzz.distance import Indel

    source, target = word_texts(example["source"]), word_texts(example["target"])
    folded = ([word[:1].lower() + word[1:] for word in side] for side in (source, target))
    for block in Indel.opcodes(*folded):
        yield from ((word, block.tag == "equal") for word in target[block.dest_start : block.dest_end])


class Selection(Derived):
    """(words, 2): each word's fingerprint, and the class that writes it if no copy can; otherwise COPY."""

    kind = "selection"

    def fit(self, values: Iterable[Example]) -> None:
        counts = Counter(word for example in values for word, copied in _summary_words(example) if not copied)
        self.adopt([word for word, count in counts.most_common(MOST_WORDS) if count >= RAREST])

    def encode(self, value: Example) -> NDArray[np.int64]:
        rows = [
            (fingerprint(word), COPY if copied else FIRST_WORD + self.ids.get(word, OTHER - FIRST_WORD))
            for word, copied in _summary_words(value)
        ]
        return np.array(rows, np.int64).reshape(-1, 2)
