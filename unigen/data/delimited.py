"""TSV and CSV files as people save them: find the delimiter and the header, and check every row."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile, islice
from pathlib import Path

from unigen.data.cells import Row, common_width, split_line, split_rows
from unigen.data.faults import refuse
from unigen.data.headers import MissingColumn, Wanted, header_key
from unigen.data.lines import display_name, read_lines
from unigen.data.records import Record
from unigen.data.sequences import Spool
from unigen.errors import UserError

_log = logging.getLogger(__name__)

_DELIMITERS = {"\t": "tab", ",": "comma", ";": "semicolon"}
HEADER_SEARCH_LINES, SAMPLE_LINES = 20, 200
# A first row made of these words alone is a header, although the task does not know the names.
_HEADER_WORD = re.compile(
    r"(source|target|src|tgt|trg|input|output|text|sentence|translation|original|reference|question|answer"
    r"|prompt|response|audio|wav|path|file|filename|transcript|transcription|label|col|column"
    r"|ar|cs|de|en|es|fi|fr|hi|it|ja|ko|nl|pl|pt|ro|ru|sv|tr|uk|zh|eng|deu|fra|spa"
    r"|english|german|deutsch|french|spanish|italian|portuguese|dutch|russian|chinese|japanese)"
    r"([ _-]?\d+|[_-]\w+)?"
)


def read_delimited(path: str, wanted: Wanted, *, delimiters: str) -> Sequence[Record]:
    """Read a table. A known header shows its own delimiter; without one, `delimiters` are tried."""
    name, lines = display_name(path), Spool(read_lines(path))
    if header := _find_header(lines, wanted, name, delimiters[0]):
        start, delimiter = header
    elif wanted.by_name:
        raise MissingColumn(f"{name}: no header names {wanted.describe()}")
    elif below := _header_below_title(lines, delimiters, len(wanted), name):
        start, delimiter = below
    else:
        _explain_unknown_header(lines, delimiters, wanted, name)
        start, delimiter = 0, _choose_delimiter(lines, delimiters, len(wanted), name)
    rows = split_rows(lines, delimiter, name, start=start)
    if not (table := Spool(_square(rows, delimiter, len(wanted), name))):
        return []
    used, (line, first) = _used_columns(table, len(wanted)), table[0]
    names = [first[at] for at in used]
    needs_names = bool(header or wanted.chosen) or len(names) != len(wanted)
    if has_header := needs_names or _is_other_header(Row(line, names), wanted, name):
        positions = {field: used[at] for field, at in wanted.positions(names, f"{name}:{line}").items()}
    else:
        positions = dict(zip(wanted.columns, used, strict=True))

    def records(folder: Path) -> Iterator[Record]:
        for number, cells in islice(table, int(has_header), None):
            if has_header and cells == first:
                refuse(UserError(f"{name}:{number}: the header of line {line} is repeated; remove it"))
            else:
                yield Record(
                    {field: cells[at] for field, at in positions.items()}, f"{name}:{number}", folder
                )

    return Spool(records(Path(path).parent))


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


def _header_below_title(
    lines: Sequence[str], delimiters: str, fields: int, name: str
) -> tuple[int, str] | None:
    """The index and delimiter of a line of usual header words, if only shorter lines come before it."""
    for delimiter in delimiters if fields > 1 else "":
        split = enumerate(split_line(line, delimiter) for line in lines[:HEADER_SEARCH_LINES])
        index, cells = next(((at, cells) for at, cells in split if _filled(cells) >= fields), (0, []))
        if index and _are_header_words(filter(str.strip, cells)):
            _skip_title(lines[:index], delimiter, fields, name)
            return index, delimiter
    return None


def _table_start(lines: Sequence[str], delimiter: str) -> int | None:
    """The index of the first line with several cells, if the lines after it have as many."""
    rows = [(at, split_line(line, delimiter)) for at, line in enumerate(lines[:SAMPLE_LINES]) if line.strip()]
    table = list(dropwhile(lambda row: _filled(row[1]) < 2, rows))
    is_table = len({len(cells) for _, cells in table}) == 1 and table[0][0] < HEADER_SEARCH_LINES
    return table[0][0] if is_table else None


def _explain_unknown_header(lines: Sequence[str], delimiters: str, wanted: Wanted, name: str) -> None:
    """Refuse a misspelt column, or a title above semicolons, before a wrong delimiter hides the cause."""
    starts = {mark: at for mark in delimiters if (at := _table_start(lines, mark)) is not None}
    if not starts:
        return
    delimiter = min(starts, key=starts.__getitem__)
    start = starts[delimiter]
    cells = split_line(lines[start], delimiter)
    if wanted.chosen:
        wanted.positions(cells, f"{name}:{start + 1}")
    title = next((at for at, line in enumerate(lines[:start]) if line.strip() and ";" not in line), None)
    if delimiter == ";" and title is not None and "; " not in lines[start]:  # prose has the space
        raise UserError(
            f"{name}:{title + 1}: this looks like a title above a semicolon-separated table. Remove it; or, "
            f"if line {start + 1} is the header, choose among {', '.join(f'{own!r:.40}' for own in cells)} "
            f"with {wanted.option}="
        )


def _are_header_words(cells: Iterable[str]) -> bool:
    return all(_HEADER_WORD.fullmatch(header_key(cell)) for cell in cells)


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


def _choose_delimiter(lines: Sequence[str], delimiters: str, fields: int, name: str) -> str:
    """The delimiter that gives a proper table or, failing that, the one whose faults are worth reporting."""
    sample = [line for line in lines[:SAMPLE_LINES] if line.strip()]
    # Tabs are rare in text, so they are never there by chance; one field needs no delimiter at all.
    if fields == 1 or (delimiters[0] == "\t" and any("\t" in line for line in sample)):
        return delimiters[0]
    proper = [
        mark
        for mark in delimiters
        if any(mark in line for line in sample) and common_width(split_rows(lines, mark, name)) >= fields
    ]
    if "\t" in proper:
        return "\t"
    if len(proper) > 1:
        raise UserError(f"{name}:1: commas and semicolons could both separate the columns; add a header")
    common = (mark for mark in delimiters if 2 * sum(mark in line for line in sample) > len(sample))
    return proper[0] if proper else next(common, delimiters[0])


def _square(rows: Iterable[Row], delimiter: str, fields: int, name: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's line and cells, as many as the first row has."""
    kind, first, width, needed = _DELIMITERS[delimiter], 0, 0, 0
    for line, cells, fault in rows:
        if not (first or fault):
            if len(cells) < fields:
                raise MissingColumn(
                    f"{name}:{line}: {fields} {kind}-separated columns are needed, but the line has "
                    f"{len(cells)}. If it is a title, remove it; if the file holds one column, "
                    "give a file for each, as in [train.en,train.de]"
                )
            first, width = line, len(cells)
            needed = max(fields, *(at + 1 for at, cell in enumerate(cells) if cell.strip()))
        if not fault and len(cells) != width and (len(cells) < needed or _filled(cells[width:])):
            hint = f"; text with a {kind} must be in quotation marks" if len(cells) > width else ""
            fault = (
                f"the number of {kind}-separated columns is {len(cells)}, but line {first} has {width}{hint}"
            )
        if fault:
            refuse(UserError(f"{name}:{line}: {fault}"))
        else:
            yield line, (cells + [""] * width)[:width]


def _used_columns(table: Sequence[tuple[int, list[str]]], fields: int) -> Sequence[int]:
    """Without the empty columns that spreadsheets leave around a table."""
    every = range(len(table[0][1]))
    empty = set(every)
    for _, cells in table:
        if not (empty := {at for at in empty if not cells[at].strip()}):
            break
    return [at for at in every if at not in empty] if len(every) - len(empty) >= fields else every


def _is_other_header(first: Row, wanted: Wanted, name: str) -> bool:
    """Whether a first row that does not name every field is a header. Doubtful cases are reported."""
    line, cells, _ = first
    if _filled(cells) == 1 < len(cells):
        _log.warning("%s:%d: read as data, with an empty cell; if it is a title, remove it", name, line)
    if any(len(cell.split()) != 1 for cell in cells):
        return False
    if wanted.named(cells) or _are_header_words(cells):
        positions = wanted.positions(cells, f"{name}:{line}")
        meaning = ", ".join(f"{cells[at]!r} as {field}" for field, at in positions.items())
        _log.warning(
            "%s:%d: read as a header, with %s; %s chooses otherwise", name, line, meaning, wanted.option
        )
        return True
    if all(cell.strip().isidentifier() for cell in cells):
        choice = f"[{','.join(cells)}]" if len(cells) > 1 else cells[0]
        _log.warning("%s:%d: read as data; if it is a header, say %s=%s", name, line, wanted.option, choice)
    return False
