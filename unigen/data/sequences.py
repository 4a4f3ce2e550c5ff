"""Sequences that stand in for lists where a corpus may not fit in memory."""

import io
import pickle
import tempfile
import weakref
from abc import abstractmethod
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched, chain
from typing import Any, overload

from unigen.errors import UserError

BLOCK = 128  # items that are written and read together
IN_MEMORY = 2**20  # bytes up to which a spool needs no file


class Lazy[Item](Sequence[Item]):
    """Makes each item when it is asked for."""

    @abstractmethod
    def item(self, place: int) -> Item: ...

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Lazy | list) and list(self) == list(other)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...
    def __getitem__(self, index: int | slice) -> Item | list[Item]:
        places = range(len(self))[index]
        return self.item(places) if isinstance(places, int) else list(map(self.item, places))


class Mapped[Given, Item](Lazy[Item]):
    """A function of each item of another sequence, computed again at each reading."""

    def __init__(self, function: Callable[[Given], Item], items: Sequence[Given]) -> None:
        self._function, self._items = function, items

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Item]:
        return map(self._function, self._items)

    def item(self, place: int) -> Item:
        return self._function(self._items[place])


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Tasks mark text with subclasses of `str`, whose constructors must not run on their own results."""
        if isinstance(value, str) and hasattr(value, "__dict__"):
            return str.__new__, (type(value), str.__str__(value)), vars(value)
        return NotImplemented


def pickled(value: object) -> bytes:
    _Pickler(content := io.BytesIO()).dump(value)
    return content.getvalue()


class Spool[Item](Lazy[Item]):
    """The items of an iterable, kept in a temporary file. That has no name, so nothing else can write it."""

    def __init__(self, items: Iterable[Item]) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._starts, self._count = array("q"), 0
        self._latest: tuple[int, Sequence[Item]] = (-1, ())
        for block in batched(items, BLOCK, strict=False):
            self._write(block)

    def _write(self, block: Sequence[Item]) -> None:
        content = pickled(block)
        self._starts.append(self._file.tell())
        self._count += len(block)
        try:
            self._file.write(content)
            self._file.flush()
        except OSError as error:
            raise UserError(
                f"cannot keep the data in {tempfile.gettempdir()}: {error.strerror}; set TMPDIR elsewhere"
            ) from None

    def _block(self, number: int) -> Sequence[Item]:
        if self._latest[0] != number:
            self._file.seek(self._starts[number])
            self._latest = number, pickle.load(self._file)
        return self._latest[1]

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Item]:
        return chain.from_iterable(map(self._block, range(len(self._starts))))

    def item(self, place: int) -> Item:
        return self._block(place // BLOCK)[place % BLOCK]
