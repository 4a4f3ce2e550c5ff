"""Training examples, encoded once and kept on disk rather than in memory."""

import hashlib
import mmap
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from unigen.codecs.base import Codec
from unigen.data.batching import Encoded, collate, cut, tokens_in
from unigen.streams import Batch

JITTER = 0.1  # lengths this near to each other may share a batch, so that batches differ between epochs


class Store:
    def __init__(self, rows: Iterable[tuple[str, Encoded]], codecs: Mapping[str, Codec]) -> None:
        """`rows` are encoded examples, each with its file and line."""
        self.codecs = codecs
        self.origins: list[str] = []
        self.sizes: list[int] = []
        self._places: list[dict[str, tuple[tuple[int, ...], Any, int]]] = []  # shape, dtype, offset
        digest = hashlib.sha256()
        with tempfile.TemporaryFile() as file:
            file.write(bytes(8))  # an empty file cannot be mapped
            for origin, row in rows:
                self.origins.append(origin)
                self.sizes.append(tokens_in(row, codecs))
                self._places.append({})
                for name, array in row.items():
                    self._places[-1][name] = (array.shape, array.dtype, file.tell())
                    content = array.tobytes() + bytes(8 - array.nbytes % 8)  # aligns the next, and parts them
                    file.write(content)
                    digest.update(content)
            file.flush()
            self._memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self.fingerprint = digest.hexdigest()

    def __len__(self) -> int:
        return len(self.sizes)

    def batch(self, indices: Sequence[int]) -> Batch:
        rows: list[Encoded] = [
            {
                name: np.ndarray(shape, dtype, self._memory, offset)
                for name, (shape, dtype, offset) in self._places[index].items()
            }
            for index in indices
        ]
        return collate(rows, indices, self.codecs)

    def epoch(self, max_tokens: int, seed: int, number: int = 0) -> list[list[int]]:
        """Every row once, in shuffled batches of similar lengths."""
        random = np.random.default_rng([seed, number])
        order = np.argsort(self.sizes * random.uniform(1, 1 + JITTER, len(self)), kind="stable")
        batches = cut(order.tolist(), self.sizes, max_tokens)
        return [batches[index] for index in random.permutation(len(batches))]

    def epochs(self, max_tokens: int, seed: int) -> Iterator[list[int]]:
        for number in count():
            yield from self.epoch(max_tokens, seed, number)
