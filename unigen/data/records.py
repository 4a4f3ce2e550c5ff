"""One row of a user's data, which remembers where it came from."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, islice, takewhile
from pathlib import Path
from typing import Any

from unigen.codecs.recordings import Clip
from unigen.errors import UserError

type Columns = Mapping[str, tuple[str, ...]]
"""Each field that a task needs, in order, with the other header names accepted for it."""

PAIR: Columns = {"source": (), "target": ()}
ANY_NAME = "surrogatepass"  # the error handler for storing an origin: a file's name need not be valid UTF-8


def reference_names(references: int) -> list[str]:
    """What a row's targets are called, as fields and as streams."""
    return ["target", *(f"target_{number}" for number in range(2, references + 1))]


def further_references(names: Container[str]) -> list[str]:
    """Those of `target_2`, `target_3` and so on that are among the names."""
    if "target_2" not in names:  # asked several times for every row
        return []
    return list(takewhile(names.__contains__, (f"target_{number}" for number in count(2))))


@dataclass(frozen=True, slots=True)
class Record:
    """Named values as a file gave them. The accessors check them, and their errors name the origin."""

    fields: Mapping[str, Any]
    origin: str
    """File and line, such as `train.tsv:12`."""
    folder: Path = Path()
    """Relative paths start here."""
    before: Sequence[Record] = field(default=(), repr=False, compare=False)
    """The records before it in its document, the nearest first, for a task that has a `document` column."""

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """Several times as fast to spool as a frozen dataclass's own."""
        return type(self), (self.fields, self.origin, self.folder, tuple(self.before))

    def with_fields(self, **changes: Any) -> Record:
        return replace(self, fields={**self.fields, **changes})

    def preceding(self, most: int) -> Iterator[Record]:
        return islice(self.before, most)

    def text(self, name: str) -> str:
        """The field as text, unchanged."""
        value = self._value(name)
        if isinstance(value, str):
            return value
        if type(value) is int:  # Parquet stores a column of digits as numbers
            return str(value)
        raise UserError(f"{self.origin}: {name!r} must be text, but is of type {type(value).__name__}")

    def path(self, name: str) -> Path:
        """The file that the field names. It need not exist."""
        value = self._value(name)
        if isinstance(value, Mapping):
            value = value.get("path")
        if not isinstance(value, str | Path) or not str(value).strip() or "\0" in str(value):
            raise UserError(f"{self.origin}: {name!r} must be the path of a file, but is {value!r:.60}")
        return self.folder / value

    def media(self, name: str) -> Path | bytes | Clip:
        """A recording or image: its bytes or clip where the record holds that, otherwise its path."""
        value = self._value(name)
        content = value.get("bytes") if isinstance(value, Mapping) else value
        return content if isinstance(content, bytes | Clip) else self.path(name)

    def _value(self, name: str) -> Any:
        if name not in self.fields:
            raise UserError(f"{self.origin}: no field {name!r}; the fields are: {', '.join(self.fields)}")
        if (value := self.fields[name]) is None:
            raise UserError(f"{self.origin}: {name!r} has no value (it is null)")
        return value
