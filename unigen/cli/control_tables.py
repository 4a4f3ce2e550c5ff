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
from unigen.data.files import JSON_SUFFIXES, read_records, read_table, suffix_of
from unigen.data.headers import Wanted
from unigen.data.json_rows import array_values, is_array
from unigen.data.lines import scan_lines
from unigen.data.records import Columns, Record
from unigen.errors import UserError

type Rows = Iterable[tuple[Record, Options]]

TERM_SEPARATOR = "|"


def read_controls(
    name: str, source: Columns, optional: Columns, *, always: bool = False, column: str | None = None
) -> Rows | None:
    """Each row's record and controls; None unless the table names a source column, or the user its `column`.

    With `always`, a table of one column needs no header.
    """
    if column:
        return _chosen(name, source, optional, column)
    if (rows := _read(name, source, optional)) is not None:
        return rows
    if always:
        return _sources_alone(name, source)
    if Path(name).is_file() and (_names_source(name, source) or _holds_json(name)):
        return ((record, {}) for record in read_records([name], source))
    return None


def _chosen(name: str, source: Columns, optional: Columns, column: str) -> Rows:
    if suffix_of(name) in JSON_SUFFIXES:
        records = read_table(name, Wanted(source, [column], option="column"))
        return zip(records, _json_controls(name, optional), strict=True)
    records = read_table(name, Wanted(source, [column], optional, option="column"))
    return ((record, _controls(record.fields, optional)) for record in records)


def _names_source(name: str, source: Columns) -> bool:
    if suffix_of(name) in JSON_SUFFIXES:
        return isinstance(first := next(_json_rows(name), None), dict) and bool(
            Wanted(source).named(list(first))
        )
    if suffix_of(name) not in (".csv", ".tsv"):
        return True  # it cannot be lines of text
    lines = islice(_lines(name), HEADER_SEARCH_LINES)
    return any(Wanted(source).named(split_line(line, mark)) for line in lines for mark in "\t,;")


def _holds_json(name: str) -> bool:
    """Broken JSON is to be refused, not read as lines of text."""
    lines = islice(_lines(name), HEADER_SEARCH_LINES)
    return suffix_of(name) in JSON_SUFFIXES and any(line.lstrip().startswith(("{", "[")) for line in lines)


def _sources_alone(name: str, source: Columns) -> Rows | None:
    if suffix_of(name) == ".tsv" and not (Path(name).is_file() and _names_source(name, source)):
        return None  # its lines are the inputs
    return ((record, {}) for record in read_records([name], source))


def _read(name: str, source: Columns, optional: Columns) -> Rows | None:
    if not Path(name).is_file():  # a pipe can be read only once
        return None
    match suffix_of(name):
        case ".csv" | ".tsv":
            return _delimited(name, source, optional)
        case suffix if suffix in JSON_SUFFIXES:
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
    if not (_names_source(name, source) and any(_json_controls(name, optional))):
        return None
    return zip(read_records([name], source), _json_controls(name, optional), strict=True)


def _json_controls(name: str, optional: Columns) -> Iterator[Options]:
    return (_controls(row, optional) if isinstance(row, dict) else {} for row in _json_rows(name))


def _json_rows(name: str) -> Iterator[Any]:
    """Leniently, because the file may turn out to be lines of text. `read_records` reports any fault."""
    with suppress(UserError):
        if suffix_of(name) == ".json" and is_array(name):
            yield from (row for _, row in array_values(name))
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
