"""Which column of a table holds which field."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import MappingProxyType

from unigen.data.records import Columns
from unigen.errors import UserError


class MissingColumn(UserError):
    pass


@dataclass(frozen=True, slots=True)
class Wanted:
    """The fields that a task needs, and the user's own header names for them, if any."""

    columns: Columns
    chosen: Sequence[str] = ()
    optional: Columns = MappingProxyType({})
    """Further fields, which are read only where a header names them."""
    by_name: bool = False
    """Every field must be named by a header, and none is taken by its place."""
    beside: Sequence[str] | None = None
    """If given, the only other headers that the table may have."""
    option: str = "data.columns"
    """What the user sets to choose columns."""

    def __post_init__(self) -> None:
        if self.chosen and len(self.chosen) != len(self.columns):
            raise UserError(
                f"{self.option} needs one name for each of {self.describe()}, but has {len(self.chosen)}"
            )

    def __len__(self) -> int:
        return len(self.columns)

    def describe(self) -> str:
        return ", ".join(self.columns)

    def named(self, header: Sequence[str]) -> dict[str, int]:
        """The position of each field that the header names, in any letter case."""
        keys = [header_key(name) for name in header]
        if self.chosen:
            return {
                field: header.index(name) if name in header else keys.index(header_key(name))
                for field, name in zip(self.columns, self.chosen, strict=True)
                if header_key(name) in keys
            }
        # A field's own name comes first, so that another field cannot take that column by an alias.
        found = {field: keys.index(header_key(field)) for field in self.columns if header_key(field) in keys}
        for field, aliases in self.columns.items():
            for key in map(header_key, aliases):
                if key in keys and keys.index(key) not in found.values():
                    found.setdefault(field, keys.index(key))
        return found

    def positions(self, header: Sequence[str], origin: str) -> dict[str, int]:
        """The position of every field: by name, or in order where there is no spare column."""
        found = self.named(header)
        for position in found.values():
            if header.count(header[position]) > 1:
                raise UserError(f"{origin}: two columns are called {header[position]!r}; rename one")
        missing = [field for field in self.columns if field not in found]
        if missing and (self.chosen or self.by_name or len(header) != len(self)):
            raise self._missing(missing[0], header, origin)
        for at, name in enumerate(header if self.beside is not None else ()):
            if at not in found.values() and header_key(name) not in (self.beside or ()):
                raise MissingColumn(f"{origin}: the column {name!r:.40} has no known meaning")
        spare = (position for position in range(len(header)) if position not in found.values())
        found = {field: found[field] if field in found else next(spare) for field in self.columns}
        further = Wanted(self.optional).named(header)
        return found | {field: at for field, at in further.items() if at not in found.values()}

    def require_direction(self, languages: Sequence[str], origin: str) -> None:
        """A `translation` column lists its languages alphabetically, so their order means nothing."""
        if not self.chosen and len(self.named(languages)) < len(self):
            raise UserError(
                f"{origin}: say which language is the source, as in {self.option}=[{','.join(languages[:2])}]"
            )

    def _missing(self, field: str, header: Sequence[str], origin: str) -> UserError:
        present = ", ".join(f"{name!r:.40}" for name in header)
        if self.chosen:
            name = self.chosen[list(self.columns).index(field)]
            return UserError(f"{origin}: {self.option} names {name!r}, but the columns are {present}")
        names = " or ".join(map(repr, (field, *self.columns[field])))
        return MissingColumn(
            f"{origin}: no column is called {names}; the columns are {present}. "
            f"Choose {self.describe()} with {self.option}={'[...]' if len(self) > 1 else 'NAME'}"
        )


def header_key(name: str) -> str:
    """A header name without the differences that people do not see."""
    return name.strip().casefold()
