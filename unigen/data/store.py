"""Training examples, encoded once and kept on disk rather than in memory."""

import hashlib
import mmap
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from unigen.codecs.base import Codec
from unigen.data.batching import Encoded, collate, cut, tokens_in
from unigen.streams import Batch

JITTER = 0.1  # lengths this near to each other may share a batch, so that batches differ between epochs

type Redraw = Callable[[Encoded, int], Encoded]
"""A row as it is in the epoch of this number, after the first."""


class Store:
    def __init__(
        self,
        rows: Iterable[tuple[str, Encoded]],
        codecs: Mapping[str, Codec],
        scratch: Path,
        redraw: Redraw | None = None,
    ) -> None:
        """`rows` are encoded examples, each with its file and line. The file in `scratch` has no name."""
        self.codecs = codecs
        self.redraw = redraw
        self.origins: list[str] = []
        self.sizes: list[int] = []
        self._places: list[dict[str, tuple[tuple[int, ...], Any, int]]] = []  # shape, dtype, offset
        digest = hashlib.sha256()
        with tempfile.TemporaryFile(dir=scratch) as file:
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
        return collate([self._row(index) for index in indices], indices, self.codecs)

    def _row(self, index: int) -> Encoded:
        """An index is `(epoch * (len + 1) + partner + 1) * len + row`, where a partner is joined on."""
        rest, first = divmod(index, len(self))
        epoch, second = divmod(rest, len(self) + 1)
        row = self._single(first, epoch)
        if second:
            partner = self._single(second - 1, epoch)
            return {name: np.concatenate([row[name], partner[name]]) for name in row}
        return row

    def _single(self, index: int, epoch: int) -> Encoded:
        places = self._places[index].items()
        row = {name: np.ndarray(shape, dtype, self._memory, at) for name, (shape, dtype, at) in places}
        return self.redraw(row, epoch) if self.redraw and epoch else row

    def epoch(self, max_tokens: int, seed: int, number: int = 0, join: float = 0) -> list[list[int]]:
        """Every row in shuffled batches of similar lengths; the share `join` has another after it."""
        random, own = np.random.default_rng([seed, number]), np.array(self.sizes)
        joined, partners = random.random(len(self)) < join, random.integers(len(self), size=len(self))
        indices = np.arange(len(self)) + joined * (partners + 1) * len(self)
        if self.redraw:
            indices += number * (len(self) + 1) * len(self)
        sizes = own + joined * own[partners]
        order = np.argsort(sizes * random.uniform(1, 1 + JITTER, len(self)), kind="stable")
        batches = cut(order.tolist(), sizes.tolist(), max_tokens)
        return [indices[batches[index]].tolist() for index in random.permutation(len(batches))]

    def epochs(self, max_tokens: int, seed: int, join: float) -> Iterator[list[int]]:
        for number in count():
            yield from self.epoch(max_tokens, seed, number, join)
