"""A batch's trees as the arrays of one cached step, and what each row keeps of that step."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigen.drafting.tree import Node
from unigen.drafting.writing import Writer
from unigen.streams import Array

CHUNK = 512  # tokens of a prompt in one pass, which bounds attention's memory


class Layout:
    """A row has the tokens that the cache lacks, the last being its tree's root, and then the guesses."""

    def __init__(self, rows: Sequence[Writer], trees: Sequence[Sequence[Node]]) -> None:
        self.rows, self.trees = rows, list(trees)
        self.roots = [min(len(row.tokens) - row.fed, CHUNK) - 1 for row in rows]
        for at, row in enumerate(rows):
            if len(row.tokens) - row.fed > CHUNK:
                self.trees[at] = [Node(row.tokens[row.fed + CHUNK - 1], -1)]
        width = max(root + len(tree) for root, tree in zip(self.roots, self.trees, strict=True))
        self.among = np.repeat(np.tri(width, dtype=bool)[None], len(rows), axis=0)
        """(batch, K, K) a guess sees its ancestors."""
        tokens, positions, wanted = [], [], list[int]()
        for at, (row, root, tree) in enumerate(zip(rows, self.roots, self.trees, strict=True)):
            padding, stem = [0] * (width - root - len(tree)), row.fed + root
            tokens.append([*row.tokens[row.fed : stem], *(node.token for node in tree), *padding])
            positions.append([*range(row.fed, stem), *(stem + node.depth for node in tree), *padding])
            wanted += range(at * width + root, at * width + root + len(tree))
            for place, node in enumerate(tree):
                if node.depth < place:
                    self.among[at, root + place] = self.among[at, root + node.parent]
                    self.among[at, root + place, root + place] = True
        self.tokens, self.positions, self.wanted = (
            np.array(own, np.int64) for own in (tokens, positions, wanted)
        )

    def settle(self, logits: NDArray[Any], states: Array, *, looks_on: bool) -> NDArray[np.bool_]:
        """Let each row write for as long as its tree has what it wrote. Return the positions to keep."""
        kept, first = np.zeros(self.tokens.shape, bool), 0
        for at, (row, root, tree) in enumerate(zip(self.rows, self.roots, self.trees, strict=True)):
            place, row.passes, known = 0, row.passes + 1, row.fed + root + 1
            while known == len(row.tokens) - tree[place].depth:  # false while a prompt is being read
                children = {
                    token: child for token, child in tree[place].children.items() if child < len(tree)
                }
                if (token := row.write(logits[first + place], children)) not in children:
                    break
                place = children[token]
            kept[at], row.fed = self.among[at, root + place], known + tree[place].depth
            row.state, row.unreached = states[first + place], []
            while looks_on and (place := min(tree[place].children.values(), default=len(tree))) < len(tree):
                row.unreached.append(int(logits[first + place].argmax()))
            first += len(tree)
        return kept
