"""Training examples, encoded once and kept on disk rather than in memory."""

import hashlib
import mmap
import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.base import Codec
from unigen.data.batching import Encoded, collate, cut, tokens_in
from unigen.data.records import ANY_NAME
from unigen.data.sequences import Mapped
from unigen.streams import Batch

JITTER = 0.1  # lengths this near to each other may share a batch, so that batches differ between epochs
MOST_SORTED = 2**18  # rows that are sorted into batches at a time

type Redraw = Callable[[Encoded, int], Encoded]
"""A row as it is in the epoch of this number, after the first."""

type Form = tuple[np.dtype[Any], tuple[int, ...]]
"""An array's type, and its shape after the first axis."""


def _mapped(file: IO[bytes]) -> mmap.mmap:
    file.write(bytes(8))  # an empty file cannot be mapped
    file.flush()
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _padded(content: bytes) -> bytes:
    return content + bytes(8 - len(content) % 8)  # aligns the next array, and parts them


class Store:
    def __init__(
        self,
        rows: Iterable[tuple[str, Encoded]],
        codecs: Mapping[str, Codec],
        scratch: Path,
        redraw: Redraw | None = None,
    ) -> None:
        """`rows` are encoded examples, each with its file and line. The files in `scratch` have no name."""
        self.codecs = codecs
        self.redraw = redraw
        digest, forms, total = hashlib.sha256(), dict[Form, int](), 0
        with tempfile.TemporaryFile(dir=scratch) as file, tempfile.TemporaryFile(dir=scratch) as index:
            end = 0
            for origin, row in rows:
                # A row's size, its origin's offset and bytes, then each stream's offset, length and form.
                entry = array(
                    "q", [tokens_in(row, codecs), end, len(label := origin.encode(errors=ANY_NAME))]
                )
                end += file.write(_padded(label))
                for name in codecs:
                    values = row[name]
                    entry.extend(
                        (end, len(values), forms.setdefault((values.dtype, values.shape[1:]), len(forms)))
                    )
                    end += file.write(content := _padded(values.tobytes()))
                    digest.update(content)
                index.write(entry)
                total += 1
            self._memory = _mapped(file)
            self._index = np.ndarray((total, 3 + 3 * len(codecs)), np.int64, _mapped(index))
        self._forms = list(forms)
        self.fingerprint = digest.hexdigest()

    def __len__(self) -> int:
        return len(self._index)

    @property
    def sizes(self) -> NDArray[np.int64]:
        """(rows,) what each counts for in a batch."""
        return self._index[:, 0]

    @property
    def origins(self) -> Sequence[str]:
        return Mapped(self._origin, range(len(self)))

    def _origin(self, index: int) -> str:
        start, size = self._index[index, 1:3].tolist()
        return self._memory[start : start + size].decode(errors=ANY_NAME)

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
        entry, row = self._index[index].tolist(), dict[str, NDArray[Any]]()
        for at, name in zip(count(3, 3), self.codecs):
            start, length, form = entry[at : at + 3]
            dtype, shape = self._forms[form]
            row[name] = np.ndarray((length, *shape), dtype, self._memory, start)
        return self.redraw(row, epoch) if self.redraw and epoch else row

    def epoch(self, max_tokens: int, seed: int, number: int = 0, join: float = 0) -> Iterator[list[int]]:
        """Every row in shuffled batches of similar lengths; the share `join` has another after it."""
        random = np.random.default_rng([seed, number])
        for rows in self._shards(random):
            joined, partners = random.random(len(rows)) < join, random.integers(len(self), size=len(rows))
            indices = rows + joined * (partners + 1) * len(self)
            if self.redraw:
                indices += number * (len(self) + 1) * len(self)
            sizes = self.sizes[rows] + joined * self.sizes[partners]
            order = np.argsort(sizes * random.uniform(1, 1 + JITTER, len(rows)), kind="stable")
            lengths = [len(own) for own in cut(range(len(rows)), sizes[order].tolist(), max_tokens)]
            batches = np.split(indices[order], np.cumsum(lengths)[:-1])
            yield from (batches[index].tolist() for index in random.permutation(len(batches)))

    def _shards(self, random: np.random.Generator) -> Iterator[NDArray[np.int64]]:
        """The rows in random parts of at most `MOST_SORTED`, each drawn evenly from the whole corpus."""
        shards = max(1, -(-len(self) // MOST_SORTED))
        firsts = np.arange(0, len(self), shards)  # each run of `shards` rows gives one to every part
        turns = random.integers(shards, size=len(firsts)) if shards > 1 else 0
        for shard in range(shards):
            rows = firsts + (shard + turns) % shards
            yield rows[rows < len(self)]

    def epochs(self, max_tokens: int, seed: int, join: float) -> Iterator[list[int]]:
        for number in count():
            yield from self.epoch(max_tokens, seed, number, join)
