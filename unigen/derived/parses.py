"""A tree as a parser writes it: a sequence of labels and pointers, or an intent and a tag for each word."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from unigen.console import note
from unigen.derived.base import Derived
from unigen.errors import UserError
from unigen.streams import Example
from unigen.text.trees import DEEPEST, INTENT, Node, read_brackets, slots_of, tags_of, well_formed

CLOSE = 0


class Labelled(Derived):
    def number(self, name: str) -> int:
        if name not in self.ids:
            raise UserError(
                f"the model that this run starts from has no label {name!r}; start from its encoder"
            )
        return self.ids[name]

    @property
    def intents(self) -> int:
        """They come first among the labels."""
        return sum(name.startswith(INTENT) for name in self.names)


class Pointers(Labelled):
    """Labels that open brackets, CLOSE, and after those ids a pointer to each word of the request."""

    kind = "pointers"
    copies_all = True

    def fit(self, values: Iterable[Example]) -> None:
        labels = {node.label for example in values for node in read_brackets(example["target"])[0].walk()}
        self.adopt(["]", *sorted(labels)])

    def sequence(self, node: Node, parent: Node | None = None) -> Iterator[int]:
        yield self.number(node.label)
        end = node.start
        for child in node.children:
            yield from range(len(self.names) + end, len(self.names) + child.start)
            yield from self.sequence(child, node)
            end = child.end
        yield from range(len(self.names) + end, len(self.names) + node.end)
        yield CLOSE

    def encode(self, value: Example) -> NDArray[np.int64]:
        return np.fromiter(self.sequence(read_brackets(value["target"])[0]), np.int64)

    def tree(self, ids: Sequence[int], words: int) -> Node:
        """A well-formed tree from any ids that begin with an intent."""
        root = Node(self.names[ids[0]], 0, words)
        path = [root]
        for own in ids[1:]:
            if own >= len(self.names):
                place = own - len(self.names)
                for node in path[1:] if self.copies_all else path[1:][-1:]:
                    node.start, node.end = min(node.start, place), max(node.end, place + 1)
            elif own == CLOSE:
                path = path[:-1] or path
            elif len(path) < DEEPEST:
                path[-1].children.append(Node(self.names[own], words, 0))
                path.append(path[-1].children[-1])
        for node in root.walk():
            for child in node.children:
                if child.is_intent and not child.end:  # it has no pointers, and so spans its slot
                    child.start, child.end = node.start, node.end
        return well_formed(root)


class Spans(Pointers):
    """Only a node's first and last words are pointed to, so the length depends on the tree's shape alone."""

    copies_all = False

    def sequence(self, node: Node, parent: Node | None = None) -> Iterator[int]:
        yield self.number(node.label)
        if parent and not (node.is_intent and (node.start, node.end) == (parent.start, parent.end)):
            yield from (len(self.names) + node.start, len(self.names) + node.end - 1)
        for child in node.children:
            yield from self.sequence(child, node)
        yield CLOSE


class SlotTags(Labelled):
    """The intent, then a BIO tag for each word."""

    kind = "slots"

    def fit(self, values: Iterable[Example]) -> None:
        trees = [read_brackets(example["target"])[0] for example in values]
        tags = {tag for tree in trees for tag in tags_of(tree)} - {"O"}
        self.adopt([*sorted({tree.label for tree in trees}), "O", *sorted(tags)])
        if nested := sum(any(slot.children for slot in tree.children) for tree in trees):
            note(f"{nested} of {len(trees)} trees nest an intent, which tags cannot say; span_pointer can.")

    def encode(self, value: Example) -> NDArray[np.int64]:
        tree = read_brackets(value["target"])[0]
        return np.array([self.number(name) for name in (tree.label, *tags_of(tree))], np.int64)

    def tree(self, intent: int, tags: Sequence[int]) -> Node:
        return Node(self.names[intent], 0, len(tags), slots_of(self.names[tag] for tag in tags))
