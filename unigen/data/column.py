"""One text for each row, from lines or from a column of a table."""

from collections.abc import Sequence
from contextlib import suppress

from unigen.console import note
from unigen.data.files import is_table, read_table, suffix_of
from unigen.data.headers import MissingColumn, Wanted
from unigen.data.lines import read_lines
from unigen.data.records import Columns
from unigen.errors import UserError


def read_column(path: str, pair: Columns, field: str, chosen: str | None, option: str) -> Sequence[str]:
    """The column `chosen` by the user's `option`; or else `field`, by name or by its place in `pair`."""
    alone = {field: pair[field]}

    def texts(columns: Columns, *, by_name: bool = False) -> list[str]:
        wanted = Wanted(columns, [chosen] if chosen else (), by_name=by_name, option=option)
        return [record.text(field) for record in read_table(path, wanted)]

    if chosen:
        return texts(alone)
    if not is_table(path):
        return list(read_lines(path))
    with suppress(MissingColumn):
        return texts(alone, by_name=True)
    if suffix_of(path) == ".tsv" and not any("\t" in line for line in read_lines(path)):
        note(f"{path} has no tab and no known header, so each whole line is one text")
        return list(read_lines(path))  # so an empty line is an empty text
    with suppress(MissingColumn):
        found = texts(pair)
        if field == "output" and suffix_of(path) == ".csv":  # generate writes lines, whatever the suffix
            raise UserError(
                f"{path} has no header, so its commas may be text; add one, or give it the suffix .txt"
            )
        return found
    return texts(alone)
