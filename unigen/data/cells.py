"""Split lines of delimited text into cells."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from unigen.errors import UserError

_QUOTED = re.compile(r'"(?:[^"]|"")*"')


class Row(NamedTuple):
    line: int
    cells: list[str]


def split_rows(lines: Sequence[str], delimiter: str, name: str, *, start: int = 0) -> list[Row]:
    """The rows from `lines[start]` on, without those that are entirely empty."""
    if delimiter == "\t":
        return _split_tabs(lines, name, start)
    return _split_quoted(lines, delimiter, name, start)


def split_line(line: str, delimiter: str) -> list[str]:
    """A lenient reading of one line alone, good enough to recognise a header."""
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return [line]


def is_rectangular(rows: Sequence[Row]) -> bool:
    return len({len(row.cells) for row in rows}) <= 1


def _has_text(cells: Sequence[str]) -> bool:
    return any(cell.strip() for cell in cells)


def _split_quoted(lines: Sequence[str], delimiter: str, name: str, start: int) -> list[Row]:
    # A table typed by hand has a space after each delimiter, from its first line on.
    first = lines[start] if start < len(lines) else ""
    spaced = first.count(f"{delimiter} ") == first.count(delimiter) > 0
    ended = (line + "\n" for line in lines[start:])
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    rows, line = [], start + 1
    try:
        for cells in reader:
            if _has_text(cells):
                rows.append(Row(line, cells))
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{name}:{line}: not valid CSV ({error}). A cell with quotation marks or line breaks must be "
            "enclosed in quotation marks, and those inside it doubled"
        ) from None
    return rows


def _split_tabs(lines: Sequence[str], name: str, start: int) -> list[Row]:
    """Corpora write quotation marks in a TSV as they are; spreadsheets write them as in a CSV."""
    split = (Row(number, line.split("\t")) for number, line in enumerate(lines[start:], start + 1))
    rows = [row for row in split if _has_text(row.cells)]
    if is_rectangular(rows):
        # Every line is a whole row, so no quotation mark may join lines.
        if not _has_spreadsheet_quotes(rows, name):
            return rows
        unquoted = (Row(row.line, [_unquote(cell) for cell in row.cells]) for row in rows)
        return [row for row in unquoted if _has_text(row.cells)]
    try:
        quoted = _split_quoted(lines, "\t", name, start)
    except UserError:
        return rows
    return quoted if is_rectangular(quoted) else rows


def _has_spreadsheet_quotes(rows: Sequence[Row], name: str) -> bool:
    marked = [(row.line, cell) for row in rows for cell in row.cells if '"' in cell]
    if not marked or not all(_QUOTED.fullmatch(cell) for _, cell in marked):
        return False
    if any('""' in cell[1:-1] for _, cell in marked):
        return True
    bare = [cell for row in rows for cell in row.cells if '"' not in cell]
    if len(rows) > 1 and not any(character.isalpha() for cell in bare for character in cell):
        return True  # a writer that quotes every cell but numbers
    if all("," in cell for _, cell in marked) and not any("," in cell for cell in bare):
        # Excel quotes exactly the cells with commas, but so might an author.
        line, cell = marked[0]
        raise UserError(
            f"{name}:{line}: the quotation marks of {cell:.60} may be part of the text, or may have been "
            "added by a spreadsheet; save the table as CSV or JSON Lines, where that is clear"
        )
    return False


def _unquote(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if cell.startswith('"') else cell
