"""Which records follow each other in one document."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from unigen.data.records import Record
from unigen.data.sequences import Mapped, Spool


def _numbered(records: Iterable[Record]) -> Iterator[tuple[int, Record]]:
    """Each with how many come before it in its document."""
    number, document = 0, None
    for record in records:
        if not (record.text("source").strip() or record.text("target").strip()):
            number = 0
            continue
        if document != (document := [record.fields.get(key) for key in ("document", "language")]):
            number = 0
        yield number, record
        number += 1


def linked(parts: Iterable[Iterable[Record]]) -> Sequence[Record]:
    """Give each record those `before` it. A blank row, a new part or a new `document` ends a document."""
    numbered = Spool(pair for records in parts for pair in _numbered(records))

    def with_context(place: int) -> Record:
        number, record = numbered[place]
        before = Mapped(lambda back: numbered[place - back][1], range(1, number + 1))
        return replace(record, before=before)

    return Mapped(with_context, range(len(numbered)))
