"""TSV and CSV files as people save them: find the delimiter and the header, and check every row."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from unigen.data.cells import Row, is_rectangular, split_line, split_rows
from unigen.data.headers import MissingColumn, Wanted, header_key
from unigen.data.lines import display_name, read_lines
from unigen.data.records import Record
from unigen.errors import UserError

_log = logging.getLogger(__name__)

_DELIMITERS = {"\t": "tab", ",": "comma", ";": "semicolon"}
HEADER_SEARCH_LINES = 20
# A first row made of these words alone is a header, although the task does not know the names.
_HEADER_WORD = re.compile(
    r"(source|target|src|tgt|trg|input|output|text|sentence|translation|original|reference|question|answer"
    r"|prompt|response|audio|wav|path|file|filename|transcript|transcription|label|col|column"
    r"|ar|cs|de|en|es|fi|fr|hi|it|ja|ko|nl|pl|pt|ro|ru|sv|tr|uk|zh|eng|deu|fra|spa"
    r"|english|german|deutsch|french|spanish|italian|portuguese|dutch|russian|chinese|japanese)"
    r"([ _-]?\d+|[_-]\w+)?"
)


def read_delimited(path: str, wanted: Wanted, *, delimiters: str) -> list[Record]:
    """Read a table. A known header shows its own delimiter; without one, `delimiters` are tried."""
    name, lines = display_name(path), list(read_lines(path))
    if len(lines) == 1 and "\r" in lines[0]:
        raise UserError(f"{name}:1: lines end in a lone carriage return; save the file with LF or CRLF")
    if header := _find_header(lines, wanted, name, delimiters[0]):
        start, delimiter = header
        rows = split_rows(lines, delimiter, name, start=start)
    elif wanted.by_name:
        raise MissingColumn(f"{name}: no header names {wanted.describe()}")
    else:
        delimiter, rows = _choose_delimiter(lines, delimiters, len(wanted), name)
    if not rows:
        return []
    rows = _square(rows, delimiter, len(wanted), name)
    first = rows[0]
    if header or wanted.chosen or len(first.cells) != len(wanted) or _is_other_header(rows, wanted, name):
        positions = wanted.positions(first.cells, f"{name}:{first.line}")
        rows = rows[1:]
        if repeat := next((row for row in rows if row.cells == first.cells), None):
            raise UserError(f"{name}:{repeat.line}: the header of line {first.line} is repeated; remove it")
    else:
        positions = {field: position for position, field in enumerate(wanted.columns)}
    folder = Path(path).parent
    return [
        Record({field: row.cells[at] for field, at in positions.items()}, f"{name}:{row.line}", folder)
        for row in rows
    ]


def _find_header(lines: Sequence[str], wanted: Wanted, name: str, usual: str) -> tuple[int, str] | None:
    """The index and delimiter of the line that names every field."""
    for index, line in enumerate(lines[:HEADER_SEARCH_LINES]):
        for delimiter in sorted(
            _DELIMITERS, key=lambda mark: (line.count(mark), mark == usual), reverse=True
        ):
            cells = split_line(line, delimiter)
            if len(wanted.named(cells)) == len(wanted):
                _skip_title(lines[:index], delimiter, _filled(cells), name)
                return index, delimiter
    return None


def _skip_title(lines: Sequence[str], delimiter: str, width: int, name: str) -> None:
    for number, line in enumerate(lines, 1):
        filled = _filled(split_line(line, delimiter))
        if filled >= width:
            raise UserError(
                f"{name}:{number}: this looks like a row of data, but line {len(lines) + 1} looks like "
                "the header; put the header first"
            )
        if filled:
            _log.warning("%s:%d: skipped as a title above the header: %.60r", name, number, line)


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _choose_delimiter(lines: Sequence[str], delimiters: str, fields: int, name: str) -> tuple[str, list[Row]]:
    """The delimiter that gives a proper table or, failing that, the one whose faults are worth reporting."""
    sample = [line for line in lines[:200] if line.strip()]
    # Tabs are rare in text, so they are never there by chance; one field needs no delimiter at all.
    if fields == 1 or (delimiters[0] == "\t" and any("\t" in line for line in sample)):
        return delimiters[0], split_rows(lines, delimiters[0], name)
    tables = {}
    for delimiter in delimiters:
        try:
            rows = split_rows(lines, delimiter, name)
        except UserError:
            continue
        if rows and is_rectangular(rows) and len(rows[0].cells) >= fields:
            tables[delimiter] = rows
    if "\t" in tables:
        return "\t", tables["\t"]
    if len(tables) > 1:
        raise UserError(f"{name}:1: commas and semicolons could both separate the columns; add a header")
    if tables:
        return tables.popitem()
    common = (
        delimiter for delimiter in delimiters if 2 * sum(delimiter in line for line in sample) > len(sample)
    )
    likeliest = next(common, delimiters[0])
    return likeliest, split_rows(lines, likeliest, name)


def _square(rows: Sequence[Row], delimiter: str, fields: int, name: str) -> list[Row]:
    """Rows of one width, without the empty columns that spreadsheets leave around a table."""
    first, kind = rows[0], _DELIMITERS[delimiter]
    if len(first.cells) < fields:
        raise UserError(
            f"{name}:{first.line}: {fields} {kind}-separated columns are needed, but the line has "
            f"{len(first.cells)}. If it is a title, remove it; if the file holds one column, "
            "give a file for each, as in [train.en,train.de]"
        )
    width = len(first.cells)
    needed = max(fields, *(at + 1 for at, cell in enumerate(first.cells) if cell.strip()))
    for row in rows:
        if len(row.cells) < needed or _filled(row.cells[width:]):
            hint = f"; text with a {kind} must be in quotation marks" if len(row.cells) > width else ""
            raise UserError(
                f"{name}:{row.line}: the number of {kind}-separated columns is {len(row.cells)}, "
                f"but line {first.line} has {width}{hint}"
            )
    padded = [Row(row.line, (row.cells + [""] * width)[:width]) for row in rows]
    used = [at for at in range(width) if any(row.cells[at].strip() for row in padded)]
    if not fields <= len(used) < width:
        return padded
    return [Row(row.line, [row.cells[at] for at in used]) for row in padded]


def _is_other_header(rows: Sequence[Row], wanted: Wanted, name: str) -> bool:
    """Whether a first row that does not name every field is a header. Doubtful cases are reported."""
    line, cells = rows[0]
    if any(len(cell.split()) != 1 for cell in cells):
        return False
    if wanted.named(cells) or all(_HEADER_WORD.fullmatch(header_key(cell)) for cell in cells):
        positions = wanted.positions(cells, f"{name}:{line}")
        meaning = ", ".join(f"{cells[at]!r} as {field}" for field, at in positions.items())
        _log.warning("%s:%d: read as a header, with %s; data.columns chooses otherwise", name, line, meaning)
        return True
    if all(cell.strip().isidentifier() for cell in cells):
        _log.warning(
            "%s:%d: read as data; if it is a header, say data.columns=[%s]", name, line, ",".join(cells)
        )
    return False
