"""Turn the paths that a user gives into records, whatever the format."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from unigen.config import without
from unigen.data.arrow import read_hub, read_parquet
from unigen.data.delimited import read_delimited
from unigen.data.faults import refuse
from unigen.data.headers import MissingColumn, Wanted
from unigen.data.json_rows import read_json
from unigen.data.kaldi import read_data_folder
from unigen.data.lines import display_name, distinct_streams, read_lines, scan_lines, side_by_side
from unigen.data.records import Columns, Record
from unigen.data.sequences import Spool
from unigen.errors import UserError

OPTIONAL = {"transcript", "style", "attributes"}
"""Fields that any file may leave out."""

ROW_NUMBERS = ("", "id", "idx", "index", "uid", "key", "doc_id", "row")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_SUFFIXES = {".tsv", ".csv", ".parquet", *JSON_SUFFIXES}
_SPREADSHEET_SUFFIXES = {".xlsx", ".xls", ".ods", ".numbers"}


def read_records(paths: Sequence[str], columns: Columns, chosen: Sequence[str] = ()) -> Sequence[Record]:
    """Read one table, one Kaldi data folder, or one line-aligned file for each column.

    Records have the keys of `columns`. `chosen` gives the user's header name for each column, in place of
    the usual ones.
    """
    optional = {name: columns[name] for name in list(columns)[len(chosen or paths) :] if name in OPTIONAL}
    wanted = Wanted(without(columns, *optional), chosen, {} if chosen else optional)
    if len(paths) == 1 and Path(paths[0]).is_dir():
        return read_data_folder(Path(paths[0]), wanted)
    if len(paths) == 1 and (len(wanted) > 1 or chosen or is_table(paths[0])):
        return read_table(paths[0], wanted)
    return Spool(_read_line_aligned(paths, wanted))


def read_named(path: str, columns: Columns) -> Sequence[Record] | None:
    """A table's rows, if its header names every one of the columns."""
    try:
        return read_table(path, Wanted(columns, by_name=True))
    except MissingColumn:
        return None


def read_unpaired(paths: Sequence[str], columns: Columns) -> Sequence[Record] | None:
    """Rows with only a source: lines of text with no tab, or a table with no other column but ids.

    A table whose header names every column is returned whole, so that it is not read again.
    """
    if len(paths) > 1 or Path(path := paths[0]).is_dir():
        return None
    if not is_table(path):
        lines = Spool(read_lines(path))
        if any("\t" in line.strip() for line in lines):
            return None
        numbered, folder = enumerate(lines, 1), Path(path).parent
        return Spool(Record({"source": own}, f"{path}:{n}", folder) for n, own in numbered if own.strip())
    if (pairs := read_named(path, columns)) is not None:
        return pairs
    if (sources := read_named(path, {"source": columns["source"]})) is None:
        return None
    if all(isinstance(row.fields["source"], list) for row in sources):  # whole conversations
        return sources
    try:
        return read_table(path, Wanted({"source": columns["source"]}, by_name=True, beside=ROW_NUMBERS))
    except MissingColumn as error:  # it may hold the targets, or anything else
        names = " or ".join(map(repr, ("target", *columns["target"])))
        raise UserError(
            f"{error}. Call the targets {names}, or name both with data.columns=[...]; or remove it"
        ) from None


def suffix_of(path: str) -> str:
    """The suffix that names the format: in lower case, and before any `.gz`."""
    return Path(path.lower().removesuffix(".gz")).suffix


def is_table(path: str) -> bool:
    return path.startswith("hf:") or suffix_of(path) in _TABLE_SUFFIXES | _SPREADSHEET_SUFFIXES


def read_table(path: str, wanted: Wanted) -> Sequence[Record]:
    if path.startswith("hf:"):
        return read_hub(path, wanted)
    match suffix := suffix_of(path):
        case ".parquet":
            return read_parquet(path, wanted)
        case _ if suffix in JSON_SUFFIXES:
            return read_json(path, wanted, by_line=suffix != ".json")
        case ".csv":
            return read_delimited(path, wanted, delimiters=",;\t")
        case ".tsv":
            return read_delimited(path, wanted, delimiters="\t,;")
        case _ if suffix in _SPREADSHEET_SUFFIXES:
            raise UserError(f"{path}: spreadsheets are not read; save the sheet as CSV in UTF-8")
        case _:  # in a file of any other name, commas are more likely to be prose
            return read_delimited(path, wanted, delimiters="\t")


def _read_line_aligned(paths: Sequence[str], wanted: Wanted) -> Iterator[Record]:
    expected = f"give one table, or one plain text file for each of {wanted.describe()}"
    if len(paths) != len(wanted):
        raise UserError(f"{len(paths)} files were given ({', '.join(paths)}); {expected}")
    if table := next(filter(is_table, paths), None):
        raise UserError(f"{table} is a table, but is in a list of files; {expected}")
    if wanted.chosen:
        raise UserError("data.columns names the columns of a table, and line-aligned files have no header")
    # The first file holds the source, which is the field that can be a relative path.
    name, folder = display_name(paths[0]), Path(paths[0]).parent
    files = [Spool(scan_lines(path)) for path in distinct_streams(paths)]
    for number, row in enumerate(side_by_side(paths, files), 1):
        for fault in (faults := [line for line in row if isinstance(line, UserError)]):
            refuse(fault)
        if not faults:
            yield Record(dict(zip(wanted.columns, row, strict=True)), f"{name}:{number}", folder)
