"""Parquet files and Hub data sets, through the memory-mapped tables of `datasets`."""

import glob
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from unigen.data.headers import Wanted
from unigen.data.records import Record
from unigen.data.sequences import Lazy
from unigen.errors import UserError

_HUB_NAME = re.compile(r"hf:(?P<name>[^:@]+)(?::(?P<config>[^@]+))?@(?P<split>.+)")


def read_parquet(path: str, wanted: Wanted) -> Sequence[Record]:
    if not Path(path).is_file():
        raise UserError(f"{path}: no such file")
    import datasets

    try:
        dataset = datasets.Dataset.from_parquet(glob.escape(str(Path(path).absolute())))
    except (OSError, ValueError, datasets.exceptions.DatasetsError) as error:
        raise UserError(f"{path}: cannot be read as Parquet: {error.__cause__ or error}") from None
    return _ArrowRecords(dataset, wanted, path, Path(path).parent)


def read_hub(address: str, wanted: Wanted) -> Sequence[Record]:
    """Read `hf:NAME[:CONFIG]@SPLIT`, where NAME is on the Hub or is a local folder laid out alike."""
    if not (parts := _HUB_NAME.fullmatch(address)):
        raise UserError(f"{address}: write hf:NAME[:CONFIG]@SPLIT, as in hf:wmt/wmt14:de-en@train")
    import datasets

    try:
        dataset = datasets.load_dataset(parts["name"], parts["config"], split=parts["split"])
    except Exception as error:  # the network, the Hub and each file format raise unrelated types
        raise UserError(f"{address}: cannot be loaded: {error.__cause__ or error}") from None
    return _ArrowRecords(dataset, wanted, address, Path(parts["name"]))


class _ArrowRecords(Lazy[Record]):
    """Makes records on demand, since a table of recordings may not fit in memory."""

    def __init__(self, dataset: Any, wanted: Wanted, name: str, folder: Path) -> None:
        # The Arrow format leaves audio encoded; decoding it here would need PyTorch and FFmpeg.
        self._dataset = dataset.with_format("arrow")
        self._name, self._folder = name, folder
        places = list(_column_places(dataset.data.schema))
        header = [place[-1] for place in places]
        if all(len(place) > 1 for place in places):
            wanted.require_direction(header, name)
        positions = wanted.positions(header, name)
        self._places = {field: places[at] for field, at in positions.items()}

    def __len__(self) -> int:
        return len(self._dataset)

    def item(self, place: int) -> Record:
        return next(self._read(place, place + 1))

    def __iter__(self) -> Iterator[Record]:
        for start in range(0, len(self), 256):
            yield from self._read(start, start + 256)

    def _read(self, start: int, stop: int) -> Iterator[Record]:
        table = self._dataset[start:stop].select(sorted({place[0] for place in self._places.values()}))
        for number, row in enumerate(table.to_pylist(), start + 1):
            fields = {field: _look_up(row, place) for field, place in self._places.items()}
            yield Record(fields, f"{self._name}:{number}", self._folder)


def _column_places(schema: Any) -> Iterator[tuple[str, ...]]:
    """The keys that lead to each column; the languages inside `translation` count as columns."""
    for column in schema:
        if column.name == "translation" and hasattr(column.type, "fields"):
            yield from ((column.name, language.name) for language in column.type.fields)
        else:
            yield (column.name,)


def _look_up(value: Any, place: tuple[str, ...]) -> Any:
    for key in place:
        value = None if value is None else value[key]
    return value
