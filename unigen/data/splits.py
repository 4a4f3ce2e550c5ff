"""The `data.*` options: where the training, validation and test records come from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from unigen import plugins
from unigen.config import Options, build, field_names, without
from unigen.data.corpus import Corpus, Split
from unigen.data.files import read_records
from unigen.data.records import Columns, Record
from unigen.errors import UserError


@dataclass(frozen=True, kw_only=True, slots=True)
class DataConfig:
    name: str | None = None
    """A known corpus. It may add options of its own."""
    root: str | None = None
    """The folder that holds corpora under their usual names."""
    train: tuple[str, ...] = ()
    """One table, or line-aligned files. Given beside a corpus, a split takes the place of the corpus's."""
    valid: tuple[str, ...] = ()
    test: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    """The headers to read, in the task's order."""


class Splits:
    def __init__(self, options: Options, columns: Columns) -> None:
        self.columns = columns
        self.corpus: Corpus | None = None
        if options.get("name"):
            general = field_names(DataConfig)
            own = {"name": options["name"]} | without(options, *general)
            options = {key: value for key, value in options.items() if key in general}
            root = Path(options["root"]) if options.get("root") else None
            self.corpus = plugins.create("corpus", own, root, prefix="data.", beside=general)
        self.config = build(DataConfig, options, "data.")
        if self.config.root and not self.corpus:
            raise UserError("data.root applies only to a known corpus (data=NAME); give files by their paths")
        if self.config.columns and not (self.config.train or self.config.valid or self.config.test):
            raise UserError("data.columns applies only to files, such as data.train=FILE")

    def read(self, split: Split) -> Sequence[Record] | None:
        if paths := getattr(self.config, split):
            records = read_records(paths, self.columns, self.config.columns)
            if not records:
                raise UserError(f"data.{split}={','.join(paths)} holds no rows")
            return records
        return self.corpus.read(split) if self.corpus else None
