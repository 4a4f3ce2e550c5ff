"""JSON Lines, and JSON files that hold one array of rows."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from unigen.data.faults import refuse
from unigen.data.headers import MissingColumn, Wanted
from unigen.data.lines import MAX_LINE_BYTES, read_lines, read_pieces
from unigen.data.records import Record
from unigen.data.sequences import Spool
from unigen.errors import UserError

# Numbers keep their spelling: 1.50 is a transcript, not a quantity.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
_OPENING, _COMMA, _CLOSING = re.compile(r"\s*\[\s*"), re.compile(r"\s*,\s*"), re.compile(r"\s*\]\s*\Z")
_TOO_DEEP = "the JSON is nested too deeply"


def read_json(path: str, wanted: Wanted, *, by_line: bool) -> Sequence[Record]:
    """Read rows that are objects, or arrays with one value for each field."""
    # JSON Lines is often saved as .json
    values = _line_values(path) if by_line or not is_array(path) else array_values(path)
    return Spool(_records(values, wanted, path))


def _records(values: Iterator[tuple[int, Any]], wanted: Wanted, path: str) -> Iterator[Record]:
    folder, keys = Path(path).parent, dict[str, str]()
    for count, (line, value) in enumerate(values):
        origin, lacks_names = f"{path}:{line}", wanted.by_name and not count
        if (
            isinstance(value, dict) and not keys
        ):  # it is the header, so a later row may order its keys differently
            keys = _keys_of(value, wanted, origin)
        if _is_conversation(value, wanted, may_be_pair=lacks_names or len(wanted) > 1):
            yield Record({"source": value}, origin, folder)
        elif lacks_names and not isinstance(value, dict):
            raise MissingColumn(f"{origin}: the row has no keys")
        else:
            try:
                yield Record(_checked(_fields(value, keys, wanted)), origin, folder)
            except UserError as error:
                refuse(UserError(f"{origin}: {error}"))


def _keys_of(value: dict[str, Any], wanted: Wanted, origin: str) -> dict[str, str]:
    header = list(row := _unnest_translation(value))
    if row is not value and len(value) == 1:
        wanted.require_direction(header, origin)
    return {field: header[at] for field, at in wanted.positions(header, origin).items()}


def _is_conversation(value: Any, wanted: Wanted, *, may_be_pair: bool) -> bool:
    """Whether a row is the bare list that a `messages` key would hold, and not a context and its reply."""
    if not isinstance(value, list) or wanted.chosen or "messages" not in wanted.columns.get("source", ()):
        return False
    return not (may_be_pair and len(value) == 2 and isinstance(value[1], str))


def _fields(value: Any, keys: dict[str, str], wanted: Wanted) -> dict[str, Any]:
    if isinstance(value, dict):
        row = _unnest_translation(value)
        if missing := [key for key in keys.values() if key not in row]:
            raise UserError(f"no key {missing[0]!r}; the keys are: {', '.join(row) or 'none'}")
        return {field: row[key] for field, key in keys.items()}
    if isinstance(value, list) and len(value) == len(wanted) and not wanted.chosen:
        return dict(zip(wanted.columns, value, strict=True))
    names = ", ".join(wanted.chosen) or wanted.describe()
    raise UserError(f"a row must be an object with the keys {names}, not {value!r:.60}")


def _line_values(path: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(read_lines(path), 1):
        try:
            if line.strip():
                yield number, _DECODER.decode(line)
        except json.JSONDecodeError as error:
            refuse(UserError(f"{path}:{number}: not valid JSON at column {error.colno}: {error.msg}"))
        except RecursionError:
            refuse(UserError(f"{path}:{number}: {_TOO_DEEP}"))


def is_array(path: str) -> bool:
    return bool(_OPENING.match(next(read_pieces(path), "")))


def array_values(path: str) -> Iterator[tuple[int, Any]]:
    """Each value of a file that `is_array`, with its line. Only the text around one value is held."""
    pieces, text, at, line, separator = read_pieces(path), "", 0, 1, _OPENING
    while True:
        while len(text) - at <= 2 * MAX_LINE_BYTES and (piece := next(pieces, None)) is not None:
            text, at = text[at:] + piece, 0
        gap = separator.match(text, at)
        start = gap.end() if gap else at
        if _CLOSING.match(text, start if separator is _OPENING else at):
            return
        line += text.count("\n", at, start)
        try:
            if not gap:
                raise json.JSONDecodeError("Expecting ',', or the end of the array", text, at)
            value, at = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            is_cut = error.msg.startswith("Unterminated") or error.pos - start > MAX_LINE_BYTES
            if not is_cut or len(text) - start <= MAX_LINE_BYTES:
                where = f"{path}:{line + text.count('\n', start, error.pos)}"
                near = text[error.pos : error.pos + 20]
                raise UserError(f"{where}: not valid JSON before {near!r}: {error.msg}") from None
            at = len(text)
        except RecursionError:
            raise UserError(f"{path}:{line}: {_TOO_DEEP}") from None
        if at - start > MAX_LINE_BYTES:
            raise UserError(f"{path}:{line}: the row is over the limit of {MAX_LINE_BYTES:,} characters")
        yield line, value
        line, separator = line + text.count("\n", start, at), _COMMA


def _unnest_translation(row: dict[str, Any]) -> dict[str, Any]:
    """The Hub's parallel corpora nest their languages: {"translation": {"de": ..., "en": ...}}."""
    if not isinstance(languages := row.get("translation"), dict):
        return row
    return {key: value for key, value in row.items() if key != "translation"} | languages


def _checked(fields: dict[str, Any]) -> dict[str, Any]:
    """JSON can spell half of a surrogate pair, which no tokeniser or output file accepts."""
    for field, value in fields.items():
        if isinstance(value, str):
            try:
                value.encode()
            except UnicodeEncodeError as error:
                half = value[error.start]
                raise UserError(f"{field!r} holds {half!a}, which is half a character") from None
    return fields
