"""Which records follow each other in one document."""

from collections.abc import Iterable
from dataclasses import replace

from unigen.data.records import Record


def linked(records: Iterable[Record]) -> list[Record]:
    """Give each record its `previous`. A blank row, or a change in the field `document`, ends a document."""
    found: list[Record] = []
    previous = None
    for record in records:
        if not (record.text("source").strip() or record.text("target").strip()):
            previous = None
            continue
        if previous and any(
            previous.fields.get(key) != record.fields.get(key) for key in ("document", "language")
        ):
            previous = None
        found.append(previous := replace(record, previous=previous))
    return found
