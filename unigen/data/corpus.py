"""A published corpus that is read by name, in its publisher's layout."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from unigen.data.records import Record
from unigen.errors import UserError

type Split = Literal["train", "valid", "test"]


class Corpus(ABC):
    """The first line of a subclass's docstring describes it in `unigen list data`."""

    task: ClassVar[str]
    """The task that the corpus is for."""
    publisher: ClassVar[str]
    """The address at which to get it."""
    licence: ClassVar[str]

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        """The corpus's options, which a user sets as `data.NAME=`."""

    def __init__(self, config: Any, root: Path | None) -> None:
        """`config` is the class's own `Config`; `root` holds corpora under their usual names."""
        self.config = config
        self.root = root or Path()

    @abstractmethod
    def read(self, split: Split) -> Sequence[Record] | None:
        """Records with the fields `source` and `target`, or None if the corpus has no such split."""

    def find(self, *candidates: str, expected: str) -> Path:
        """The first of these paths under the root that exists, as it is or with `.gz` added."""
        for candidate in candidates:
            for path in (self.root / candidate, self.root / f"{candidate}.gz"):
                if path.exists():
                    return path
        raise self.missing(self.root / candidates[0], expected=expected)

    def missing(self, path: Path, *, expected: str) -> UserError:
        """The error that tells a user how to get the corpus and where to put it."""
        return UserError(
            f"{type(self).__name__}: {path} was not found.\n"
            f"  Get the corpus from: {self.publisher}\n"
            f"  Licence: {self.licence}\n"
            f"  Expected under data.root ({self.root.absolute()}): {expected}"
        )
