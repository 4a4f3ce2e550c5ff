"""Laying a tree over a request's own words, whatever a model or a corpus wrote for them."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise

from unigen.errors import UserError
from unigen.text.trees import SLOT, Node, read_brackets, well_formed
from unigen.text.words import Word


def _places(words: Sequence[str], leaves: Sequence[str], *, strict: bool) -> list[tuple[int, int]]:
    """For each leaf, the stretch of words that it stands for."""
    if "".join(words) == "".join(leaves):  # only the spacing differs
        ours, theirs = (list(accumulate(map(len, own), initial=0)) for own in (words, leaves))
        return [(bisect_right(ours, start) - 1, bisect_left(ours, end)) for start, end in pairwise(theirs)]
    from rapidfuzz.distance import Indel, Levenshtein

    places = []
    folded = ([word.casefold() for word in own] for own in (leaves, words))
    for kind, first, last, start, end in (Indel if strict else Levenshtein).opcodes(*folded):
        if strict and kind in ("delete", "replace"):
            raise UserError(f"the tree has the word {leaves[first]!r}, which its text lacks")
        places += [(min(start + step, end), min(start + step + 1, end)) for step in range(last - first)]
    return places


def over(words: Sequence[Word], tree: Node, leaves: Sequence[str], *, strict: bool = False) -> Node:
    texts = [word.text for word in words]
    if texts != leaves:
        places = _places(texts, leaves, strict=strict)
        for node in tree.walk():
            if node.start < node.end:
                node.start, node.end = places[node.start][0], places[node.end - 1][1]
        tree.start, tree.end = 0, len(words)
    return well_formed(tree)


def repaired(written: str, words: Sequence[Word], labels: Sequence[str]) -> Node:
    """A well-formed tree over the words, with only known labels: a misspelt one becomes the nearest."""
    tree, leaves = read_brackets(written, strict=False)
    for node in tree.walk():
        if node.label not in labels:
            from rapidfuzz import fuzz

            kind = [label for label in labels if label.startswith(SLOT) == node.label.startswith(SLOT)]
            if kind:
                node.label = max(kind, key=partial(fuzz.ratio, node.label))
            else:
                node.end = node.start
    return over(words, tree, leaves)
