"""A dictionary of texts on disk, for what `unigen check` must remember of every row."""

import sqlite3
import weakref
from collections.abc import Iterator

from unigen.data.records import ANY_NAME

CACHE_KIB = 8192


class Ledger:
    def __init__(self) -> None:
        self._base = sqlite3.connect("")  # a private temporary file
        weakref.finalize(self, self._base.close)
        self._base.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
        self._base.execute("CREATE TABLE entries (key BLOB PRIMARY KEY, place INT, value BLOB) WITHOUT ROWID")
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def earlier(self, key: bytes, value: str) -> str | None:
        """The key's value if it has one; otherwise it gets this one."""
        entry = key, self._count, value.encode(errors=ANY_NAME)
        if self._base.execute("INSERT OR IGNORE INTO entries VALUES (?, ?, ?)", entry).rowcount:
            self._count += 1
            return None
        return next(self._values("WHERE key = ?", key))

    def first(self, most: int) -> Iterator[str]:
        """Values in the order in which they came."""
        return self._values("WHERE place < ? ORDER BY place", most)

    def _values(self, clause: str, given: bytes | int) -> Iterator[str]:
        rows = self._base.execute(f"SELECT value FROM entries {clause}", (given,))
        return (value.decode(errors=ANY_NAME) for (value,) in rows)
