"""A codec turns one stream's values into arrays and back, without PyTorch."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from unigen.streams import Example, Stream


class Codec(ABC):
    kind: ClassVar[str]

    padding: float = 0
    min_width: int = 1
    """Batches are padded to at least this length."""
    values_per_token: int = 1
    """How many values cost the network about as much as one token; batch sizes count tokens."""

    is_derived: ClassVar[bool] = False
    """Its values are whole examples, from whose other streams it makes a method's own."""

    follows_data: ClassVar[bool] = False
    """It is fitted to each run's data, even where `init=` has one."""

    @abstractmethod
    def encode(self, value: Any) -> NDArray[Any]:
        """(time, ...) for one row; empty for a blank one. Raises `UserError` to refuse the row."""

    @abstractmethod
    def decode(self, array: NDArray[Any]) -> Any: ...

    @abstractmethod
    def probe(self, tokens: int) -> NDArray[Any]:
        """A valid encoded row of about this size, for compiling an engine."""

    def fit(self, values: Iterable[Any]) -> None:  # noqa: B027
        """Learn a vocabulary or statistics from the training values."""

    @property
    def is_unfitted(self) -> bool:
        """Whether `load` has brought only what `fit` starts from."""
        return False

    def save(self, folder: Path) -> None:  # noqa: B027
        """Write what `fit` learnt; `folder` exists."""

    def load(self, folder: Path) -> None:  # noqa: B027
        """Read what `save` wrote."""

    def tokens(self) -> TokenCodec:
        """This codec, for a part that has declared that it needs tokens."""
        assert isinstance(self, TokenCodec)
        return self

    def collate(self, rows: Sequence[NDArray[Any]]) -> Stream:
        lengths = [len(row) for row in rows]
        shape = (len(rows), max(self.min_width, *lengths), *rows[0].shape[1:])
        values = np.full(shape, self.padding, rows[0].dtype)
        for index, row in enumerate(rows):
            values[index, : len(row)] = row
        return Stream(self.kind, values, np.array(lengths, np.int64))


class TokenCodec(Codec):
    """A codec with a vocabulary. It owns its special ids: nothing else may assume their values."""

    kind = "tokens"

    size: int
    pad: int
    unknown: int
    start: int
    end: int
    mask: int
    blank: int

    has_context: bool = False
    """Whether a row may go on after an `end` token, with context that is to be read but not rewritten."""

    is_borrowed: bool = False
    """Whether it came with someone else's weights, whose output layer is not tied to the embedding."""

    has_vectors: bool = False
    """Whether a pretrained encoder embeds its ids, so that a model needs no table for them."""

    @property
    def special(self) -> set[int]:
        return {self.pad, self.unknown, self.start, self.end, self.mask, self.blank}

    @property
    def ordinary(self) -> list[int]:
        return sorted(set(range(self.size)) - self.special)

    def probe(self, tokens: int) -> NDArray[np.int64]:
        return np.resize(self.ordinary[::-1], tokens)

    def spelling(self, token: int) -> bytes:
        """The UTF-8 that a token adds to a text, with any space before it."""
        word = self.encode("a")
        return bytes(self.decode(np.append(word, token))[len(self.decode(word)) :].encode())

    def sketch(self, ids: NDArray[Any]) -> str:
        """An unfinished canvas as text, with its masks showing."""
        runs = np.split(ids, np.flatnonzero(ids == self.mask))
        words = [self.decode(runs[0]), *(f"_ {self.decode(run[1:])}".strip() for run in runs[1:])]
        return " ".join(words).strip()


def value_for(codec: Codec, example: Example, name: str) -> Any:
    """What the codec of the stream `name` takes of an example."""
    return example if codec.is_derived else example[name]


def distinct(codecs: Mapping[str, Codec]) -> dict[str, Codec]:
    """Each codec once, under the name of the first stream that uses it."""
    owners = {codec: name for name, codec in reversed(list(codecs.items()))}
    return {name: codec for name, codec in codecs.items() if owners[codec] == name}
