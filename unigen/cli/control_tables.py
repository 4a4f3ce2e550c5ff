"""Tables that give each input its own terms, draft, language or prosody."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice, product
from pathlib import Path
from typing import Any

from unigen.config import Options, as_list
from unigen.data.cells import split_line
from unigen.data.delimited import HEADER_SEARCH_LINES
from unigen.data.files import read_records, suffix_of
from unigen.data.headers import Wanted
from unigen.data.lines import read_text, scan_lines
from unigen.data.records import Columns, Record
from unigen.errors import UserError

type Rows = Iterable[tuple[Record, Options]]

TERM_SEPARATOR = "|"


def read_controls(name: str, source: Columns, optional: Columns, *, always: bool = False) -> Rows | None:
    """Each row's record and controls; None unless the table names a source column, and an optional one.

    With `always`, the source column is enough.
    """
    rows = _read(name, source, optional)
    return _sources_alone(name, source) if always and rows is None else rows


def _sources_alone(name: str, source: Columns) -> Rows | None:
    if suffix_of(name) == ".tsv":  # without a header, its lines are the inputs
        lines = islice(_lines(name), HEADER_SEARCH_LINES) if Path(name).is_file() else ()
        if not any(Wanted(source).named(split_line(line, mark)) for line in lines for mark in "\t,;"):
            return None
    return [(record, {}) for record in read_records([name], source)]


def _read(name: str, source: Columns, optional: Columns) -> Rows | None:
    if not Path(name).is_file():  # a pipe can be read only once
        return None
    match suffix_of(name):
        case ".csv" | ".tsv":
            return _delimited(name, source, optional)
        case ".json" | ".jsonl" | ".ndjson":
            return _json(name, source, optional)
        case ".parquet":
            return _parquet(name, source, optional)
    return None


def _lines(name: str) -> Iterator[str]:
    return (line for line in scan_lines(name) if isinstance(line, str) and line.strip())


def _delimited(name: str, source: Columns, optional: Columns) -> Rows | None:
    columns, lines = {**source, **optional}, islice(_lines(name), HEADER_SEARCH_LINES)
    for (place, line), delimiter in product(enumerate(lines), "\t,;"):
        cells = split_line(line, delimiter)
        named = Wanted(columns).named(cells)
        if "source" in named and len(named) > 1:
            records = read_records([name], {field: columns[field] for field in named})
            return ((record, _controls(record.fields, optional)) for record in records)
        if not place and named.keys() - {"source"} and len(cells) > 1:
            raise UserError(f"{name}: the header names {', '.join(named)}, but no column is called 'source'")
    return None


def _json(name: str, source: Columns, optional: Columns) -> Rows | None:
    """Unlike a table's columns, a control's key may be missing from any row."""
    first = next(_json_rows(name), None)
    if not isinstance(first, dict) or not Wanted(source).named(list(first)):
        return None
    if not any(isinstance(row, dict) and _controls(row, optional) for row in _json_rows(name)):
        return None
    controls = (_controls(row, optional) if isinstance(row, dict) else {} for row in _json_rows(name))
    return zip(read_records([name], source), controls, strict=True)


def _json_rows(name: str) -> Iterator[Any]:
    """Leniently, because the file may turn out to be lines of text. `read_records` reports any fault."""
    if suffix_of(name) == ".json":
        with suppress(UserError):
            if isinstance(rows := _parsed(read_text(name)), list):
                yield from rows
                return
    yield from map(_parsed, _lines(name))


def _parsed(text: str) -> Any:
    try:
        return json.loads(text, parse_int=str, parse_float=str)
    except ValueError, RecursionError:
        return None


def _parquet(name: str, source: Columns, optional: Columns) -> Rows | None:
    found = {}
    for control, aliases in optional.items():
        for header in (control, *aliases):
            with suppress(UserError):  # no such column
                read_records([name], {control: ()}, chosen=[header])
                found[control] = aliases
    if not found:
        return None
    records = read_records([name], {**source, **found})
    return ((record, _controls(record.fields, optional)) for record in records)


def _controls(row: Mapping[str, Any], optional: Columns) -> Options:
    cells = list(row.values())
    controls = {field: cells[place] for field, place in Wanted(optional).named(list(row)).items()}
    if isinstance(controls.get("language"), str):
        controls["language"] = controls["language"].strip() or None
    if isinstance(controls.get("terms"), str):
        controls["terms"] = split_terms(controls["terms"].strip())
    if isinstance(cell := controls.get("durations"), str):
        controls["durations"] = cell if (parsed := _parsed(cell)) is None else parsed
    return controls


def split_terms(cell: str) -> list[Any]:
    """`A|B`, `[A,B]` or a JSON array."""
    if isinstance(terms := _parsed(cell), list):
        return terms
    return [term for part in as_list(cell) for term in part.split(TERM_SEPARATOR) if term.strip()]
