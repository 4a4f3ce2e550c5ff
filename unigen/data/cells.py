"""Split lines of delimited text into cells."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from unigen.errors import UserError

_log = logging.getLogger(__name__)

_QUOTED = re.compile(r'"(?:[^"]++|"")*+"')


class Row(NamedTuple):
    line: int
    cells: list[str]
    fault: str = ""  # why it has no cells


def split_rows(lines: Sequence[str], delimiter: str, name: str, *, start: int = 0) -> Iterator[Row]:
    """The rows from `lines[start]` on, without those that are entirely empty."""
    if delimiter == "\t":
        return _split_tabs(lines, name, start)
    return _split_quoted(lines, delimiter, start)


def split_line(line: str, delimiter: str) -> list[str]:
    """A lenient reading of one line alone, good enough to recognise a header."""
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return [line]


def common_width(rows: Iterable[Row]) -> int:
    """The number of cells, if every row is sound and has as many; otherwise 0."""
    width = 0
    for row in rows:
        if row.fault or len(row.cells) != (width := width or len(row.cells)):
            return 0
    return width


def _has_text(cells: Iterable[str]) -> bool:
    return any(map(str.strip, cells))


def _split_quoted(lines: Sequence[str], delimiter: str, start: int) -> Iterator[Row]:
    # A table typed by hand has a space after each delimiter, from its first line on.
    first = lines[start] if start < len(lines) else ""
    spaced = first.count(f"{delimiter} ") == first.count(delimiter) > 0
    ended = (line + "\n" for line in islice(lines, start, None))
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    while (line := start + reader.line_num + 1) <= len(lines):
        try:
            if _has_text(cells := next(reader)):
                yield Row(line, cells)
        except csv.Error as error:
            rule = "must be enclosed in quotation marks, and those inside it doubled"
            yield Row(line, [], f"not valid CSV ({error}). A cell with quotation marks or line breaks {rule}")


def _at_tabs(lines: Sequence[str], start: int, quoted: Collection[int] = ()) -> Iterator[Row]:
    for number, line in enumerate(islice(lines, start, None), start + 1):
        cells = line.split("\t")
        if quoted:
            cells = [_unquote(cell) if at in quoted else cell for at, cell in enumerate(cells)]
        if _has_text(cells):
            yield Row(number, cells)


def _split_tabs(lines: Sequence[str], name: str, start: int) -> Iterator[Row]:
    """Corpora write quotation marks in a TSV as they are; spreadsheets write them as in a CSV."""
    if not any('"' in line for line in lines):
        return _at_tabs(lines, start)
    if width := common_width(_at_tabs(lines, start)):
        # Every line is a whole row, so no quotation mark may join lines.
        return _at_tabs(lines, start, _quoted_columns(_at_tabs(lines, start), width, name))
    if common_width(_split_quoted(lines, "\t", start)):
        return _split_quoted(lines, "\t", start)
    return _at_tabs(lines, start)


def _quoted_columns(rows: Iterable[Row], width: int, name: str) -> Collection[int]:
    """The columns whose quotation marks a program added."""
    marks, first = set[str](), ""
    quoted, bare, count = Counter[int](), set[int](), 0  # of the columns below the first row
    for count, row in enumerate(rows):
        for at, cell in enumerate(row.cells):
            marks.update(_evidence(cell))
            if _QUOTED.fullmatch(cell):
                quoted[at] += bool(count)
                first = first or f"{name}:{row.line}: the quotation marks of {cell:.60}"
            elif count and cell:
                bare.add(at)
    is_proper = bool(first) and "stray mark" not in marks
    if is_proper and ("doubled mark" in marks or (count and "bare word" not in marks)):
        return range(width)  # the second is a writer that quotes every cell but numbers
    if whole := [at for at in range(width) if quoted[at] > 1 and at not in bare]:
        _log.warning("%s: column %d is wholly in quotation marks, which are removed", name, whole[0] + 1)
        return range(width) if is_proper and "bare comma" not in marks else whole
    if is_proper and not marks & {"quoted without need", "bare comma"}:
        # Excel quotes exactly the cells with commas, but so might an author.
        raise UserError(
            f"{first} may be part of the text, or may have been added by a spreadsheet; "
            "save the table as CSV or JSON Lines, where that is clear"
        )
    return ()


def _evidence(cell: str) -> Iterator[str]:
    """What a cell shows about the way in which its file is quoted."""
    if '"' not in cell:
        yield from ["bare comma"] * ("," in cell) + ["bare word"] * any(map(str.isalpha, cell))
    elif not _QUOTED.fullmatch(cell):
        yield "stray mark"
    elif '""' in cell[1:-1]:
        yield "doubled mark"
    elif "," not in cell:
        yield "quoted without need"


def _unquote(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell
