"""JSON Lines, and JSON files that hold one array of rows."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from unigen.data.headers import MissingColumn, Wanted
from unigen.data.lines import read_lines, read_text
from unigen.data.records import Record
from unigen.errors import UserError

# Numbers keep their spelling: 1.50 is a transcript, not a quantity.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
_BETWEEN_VALUES = re.compile(r"[\s,]*")


def read_json(path: str, wanted: Wanted, *, by_line: bool) -> list[Record]:
    """Read rows that are objects, or arrays with one value for each field."""
    records, folder = list[Record](), Path(path).parent
    keys: dict[str, str] = {}
    for line, value in _line_values(path) if by_line else _document_values(path):
        origin = f"{path}:{line}"
        if isinstance(value, dict):
            row = _unnest_translation(value)
            if not keys:  # the first row is the header, so that a later one may order its keys differently
                header = list(row)
                if row is not value and len(value) == 1:
                    wanted.require_direction(header, origin)
                keys = {field: header[at] for field, at in wanted.positions(header, origin).items()}
            if missing := [key for key in keys.values() if key not in row]:
                raise UserError(f"{origin}: no key {missing[0]!r}; the keys are: {', '.join(row) or 'none'}")
            fields = {field: row[key] for field, key in keys.items()}
        elif wanted.by_name and not records:
            raise MissingColumn(f"{origin}: the row has no keys")
        elif isinstance(value, list) and len(value) == len(wanted) and not wanted.chosen:
            fields = dict(zip(wanted.columns, value, strict=True))
        else:
            names = ", ".join(wanted.chosen) or wanted.describe()
            raise UserError(f"{origin}: a row must be an object with the keys {names}, not {value!r:.60}")
        _check_characters(fields, origin)
        records.append(Record(fields, origin, folder))
    return records


def _line_values(path: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(read_lines(path), 1):
        if line.strip():
            yield number, _parse(line, path, number)


def _document_values(path: str) -> Iterator[tuple[int, Any]]:
    text = read_text(path)
    if not text.lstrip().startswith("["):  # JSON Lines is often saved as .json
        yield from _line_values(path)
        return
    count = len(_parse(text, path, 1))
    # The array is valid; a second pass finds the line on which each row begins.
    line, previous, end = 1, 0, text.index("[") + 1
    for _ in range(count):
        gap = _BETWEEN_VALUES.match(text, end)
        start = gap.end() if gap else end
        line += text.count("\n", previous, start)
        value, end = _DECODER.raw_decode(text, start)
        previous = start
        yield line, value


def _parse(text: str, path: str, first_line: int) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise UserError(f"{path}:{line}: not valid JSON at column {error.colno}: {error.msg}") from None
    except RecursionError:
        raise UserError(f"{path}:{first_line}: the JSON is nested too deeply") from None


def _unnest_translation(row: dict[str, Any]) -> dict[str, Any]:
    """The Hub's parallel corpora nest their languages: {"translation": {"de": ..., "en": ...}}."""
    if not isinstance(languages := row.get("translation"), dict):
        return row
    return {key: value for key, value in row.items() if key != "translation"} | languages


def _check_characters(fields: dict[str, Any], origin: str) -> None:
    """JSON can spell half of a surrogate pair, which no tokeniser or output file accepts."""
    for field, value in fields.items():
        if isinstance(value, str):
            try:
                value.encode()
            except UnicodeEncodeError as error:
                half = value[error.start]
                raise UserError(f"{origin}: {field!r} holds {half!a}, which is half a character") from None
