"""A back-off n-gram model as sorted arrays: 16 bytes an n-gram, and no object for any."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from unigen.storage import replacing

type History = tuple[int, ...]
"""The nodes of the listed n-grams that end a text, longest first. The last is the root."""

ROOT = 0
NO_HISTORY: History = (ROOT,)


@dataclass(frozen=True, slots=True)
class Ngrams:
    """A trie, one order after another. Node 0 is the empty n-gram, and node 1 + s is the symbol s."""

    keys: NDArray[np.int64]  # (nodes,) rising: the parent's node * symbols + the last symbol
    log_probabilities: NDArray[np.float32]  # (nodes,) natural logarithms, as are the back-off weights
    backoffs: NDArray[np.float32]  # (nodes below the highest order,)
    sizes: NDArray[np.int64]  # (order,) the n-grams of each order
    words: Sequence[str] = ()  # each symbol's spelling; none if the symbols are a codec's ids
    _views: tuple[Any, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        # Single items come out of a memory view several times faster than out of an array.
        views = (self.keys.data, self.log_probabilities.data, self.backoffs.data, int(self.sizes[0]))
        object.__setattr__(self, "_views", views)

    @classmethod
    def join(
        cls,
        keys: Sequence[NDArray[Any]],
        log_probabilities: Sequence[NDArray[Any]],
        backoffs: Sequence[NDArray[Any]],
        words: Sequence[str] = (),
    ) -> Ngrams:
        """From one array for each order; the highest has no `backoffs`."""
        return cls(
            np.concatenate([[-1], *keys], dtype=np.int64),
            np.concatenate([[0.0], *log_probabilities], dtype=np.float32),
            np.concatenate([[0.0], *backoffs], dtype=np.float32),
            np.array([len(order) for order in keys], np.int64),
            words,
        )

    def follow(self, history: History, symbol: int) -> tuple[History, float]:
        """The history after a symbol, and the symbol's log-probability."""
        keys, log_probabilities, backoffs, symbols = self._views
        longer, total, found = [], 0.0, False
        for parent in history:
            key = parent * symbols + symbol
            node = 1 + symbol if parent == ROOT else bisect_left(keys, key, parent)
            if node < len(keys) and keys[node] == key:
                if not found:
                    total, found = total + log_probabilities[node], True
                if node < len(backoffs):
                    longer.append(node)
            elif not found:
                total += backoffs[parent]
        return (*longer, ROOT), total

    def save(self, path: Path) -> None:
        arrays = {name: getattr(self, name) for name in ("keys", "log_probabilities", "backoffs", "sizes")}
        with replacing(path) as draft:
            save_file(arrays | {"words": np.frombuffer(" ".join(self.words).encode(), np.uint8)}, draft)

    @classmethod
    def load(cls, path: Path) -> Ngrams:
        arrays = load_file(path)
        words = arrays.pop("words").tobytes().decode()
        return cls(**arrays, words=words.split(" ") if words else ())
