"""Exact match, intent accuracy and slot F1 on bracketed trees. A malformed tree has nothing right."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from unigen.errors import UserError
from unigen.metrics.base import CountedMetric, Tally, check_aligned, share
from unigen.text.trees import read_brackets


def _nodes(text: str) -> list[tuple[str, int, str]]:
    """Each node's label, place and letters, which do not depend on the spacing."""
    tree, words = read_brackets(text)
    starts = list(accumulate(map(len, words), initial=0))
    return [(node.label, starts[node.start], "".join(words[node.start : node.end])) for node in tree.walk()]


@dataclass(frozen=True, slots=True)
class TreeScore(CountedMetric):
    name: Literal["exact_match", "intent_accuracy", "slot_f1"]

    def _counts(self, output: str, reference: str) -> tuple[int, int]:
        gold = _nodes(reference)
        try:
            found = _nodes(output)
        except UserError:
            found = []
        if self.name == "slot_f1":
            ours, theirs = (
                Counter(node for node in own if node[0].startswith("SL:")) for own in (found, gold)
            )
            return 2 * (ours & theirs).total(), ours.total() + theirs.total()
        return found == gold if self.name == "exact_match" else bool(found) and found[0][0] == gold[0][0], 1

    def tally(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Tally:
        check_aligned(outputs, references)
        rows = zip(outputs, *references, strict=True)
        return share(
            self.name, [max(self._counts(output, own) for own in choices) for output, *choices in rows]
        )
