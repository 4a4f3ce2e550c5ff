"""Rows with several targets: `target`, `target_2`, `target_3` and so on."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

from unigen.codecs.base import Codec
from unigen.config import without
from unigen.data.records import further_references, reference_names
from unigen.data.sequences import Mapped, Spool
from unigen.evaluation import Row


def _references(row: Row, codecs: Mapping[str, Codec]) -> dict[str, Any]:
    """A stream that the task itself calls `target_2` is no reference."""
    names = [name for name in further_references(row.example) if name not in codecs]
    return {name: row.example[name] for name in ("target", *names)} if names else {}


def as_streams(rows: Sequence[Row], codecs: Mapping[str, Codec]) -> tuple[Sequence[Row], Mapping[str, Codec]]:
    """Rows that all have the most references that any has, repeating their own, and a codec for each."""
    if not (count := max(len(_references(row, codecs)) for row in rows)):
        return rows, codecs
    names = reference_names(count)

    def filled(row: Row) -> Row:
        own = list(_references(row, codecs).values()) or [row.example["target"]]
        return Row(row.origin, {**row.example, **dict(zip(names, cycle(own)))})

    return Mapped(filled, rows), {**codecs, **dict.fromkeys(names, codecs["target"])}


def as_rows(rows: Sequence[Row], codecs: Mapping[str, Codec]) -> Sequence[Row]:
    """A row for each reference."""

    def single(row: Row) -> list[Row]:
        references = _references(row, codecs)
        rest = without(row.example, *references)
        return [Row(row.origin, rest | {"target": text}) for text in references.values()] or [row]

    if not any(_references(row, codecs) for row in rows):
        return rows
    return Spool(own for row in rows for own in single(row))
