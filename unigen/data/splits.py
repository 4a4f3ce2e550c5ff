"""The `data.*` options: where the training, validation and test records come from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from unigen import plugins
from unigen.config import Options, Share, as_list, build, field_names, without
from unigen.data.corpus import Corpus, Split
from unigen.data.directions import Direction, aligned_files, file_pairs
from unigen.data.documents import linked
from unigen.data.files import read_records
from unigen.data.lines import read_lines
from unigen.data.noise import hide_words
from unigen.data.records import PAIR, Columns, Record, reference_names
from unigen.data.sequences import Mapped, Spool
from unigen.errors import UserError

type Reader = Callable[[Sequence[str]], Sequence[Record] | None]

NOT_IN_FILES = {"language", "document"}
"""Fields that line-aligned files may leave out: options and blank lines say the same."""


@dataclass(frozen=True, kw_only=True, slots=True)
class DataConfig:
    name: str | None = None
    """A known corpus. It may add options of its own."""
    root: str | None = None
    """The folder that holds corpora under their usual names."""
    train: tuple[str, ...] = ()
    """One table or Kaldi folder, or line-aligned files. Given beside a corpus, it takes its split's place."""
    valid: tuple[str, ...] = ()
    """As `train`. With none, some training rows are held out."""
    test: tuple[str, ...] = ()
    """As `train`, for `evaluate`."""
    columns: tuple[str, ...] = ()
    """The headers to read, in the task's order."""
    backward: bool = False
    """Exchange source and target."""
    directions: tuple[str, ...] = ()
    """Pairs of languages, such as `en-de`, which name a table's columns or the endings of files."""
    reference_columns: tuple[str, ...] = ()
    """The headers of further targets in the training table."""
    reference_files: tuple[str, ...] = ()
    """Files of further targets, with a line for each training row."""
    denoise: Share | None = None
    """Read plain text, and make each source by hiding this share of its target's words."""

    def check(self) -> None:
        """Refuse options that do not go together. One layer of a run's options may hold only a part."""
        references = self.reference_columns or self.reference_files
        shapes = {"backward": self.backward, "directions": self.directions, "reference_*": references}
        given = [name for name, value in (shapes | {"denoise": self.denoise is not None}).items() if value]
        if len(given) > 1:
            raise UserError(f"data.{given[0]} and data.{given[1]} do not go together")
        if self.directions and self.columns:
            raise UserError("data.directions names the columns, so data.columns cannot apply")
        if self.reference_columns and len(self.train) != 1:
            raise UserError("data.reference_columns needs a table as data.train; or use data.reference_files")
        if self.columns and not (self.train or self.valid or self.test):
            raise UserError("data.columns applies only to files, such as data.train=FILE")
        if self.root and not self.name:
            raise UserError("data.root applies only to a known corpus (data=NAME); give files by their paths")


def data_config(options: Options) -> DataConfig:
    """The options that are not a corpus's own."""
    general = field_names(DataConfig)
    own = [key for key in options if key not in general] if options.get("name") else []
    return build(DataConfig, without(options, *own), "data.")


def inherited_reading(trained: Options, files: str | Sequence[str]) -> Options:
    """The `data` options of a run that also hold for other files, since they set the direction."""
    is_table = len(as_list(files) if isinstance(files, str) else files) == 1
    keys = ("backward", "directions", "denoise", *(["columns"] if is_table else []))
    return {key: trained[key] for key in keys if key in trained}


def require_unmoved(trained: Options, asked: Options, keys: Sequence[str]) -> None:
    """Refuse the files that a run remembers under `keys`, if they are gone and `asked` gives no others."""
    config = data_config(trained)
    gone = {
        f"data.{key}=": path
        for key in keys
        for path in reversed(getattr(config, key))
        if key not in asked and not path.startswith("hf:") and not Path(path).exists()
    }
    if gone:
        path, options = next(iter(gone.values())), " and ".join(gone)
        raise UserError(f"{path}: no such file; if the run's data has moved, give {options} again")


def redirected(trained: Options, asked: Options) -> Options:
    """What still holds of a run's `data` options if `asked` names directions."""
    directions = data_config({"directions": asked.get("directions", ())}).directions
    if not (ways := [Direction.parse(way) for way in directions]):
        return trained
    kept, config = without(trained, "columns", "backward", *PAIR), data_config(trained)
    for split in ("train", "valid", "test"):
        if pairs := file_pairs(getattr(config, split), ways):
            kept[split] = list(dict.fromkeys(path for _, pair in pairs for path in pair))
    return kept


class Splits:
    def __init__(self, options: Options, columns: Columns, own_formats: Reader = lambda _: None) -> None:
        self.columns, self.own_formats = columns, own_formats
        self.config = config = data_config(options)
        config.check()
        self.directions = list(dict.fromkeys(map(Direction.parse, config.directions)))
        self._corpus_options = without(options, *field_names(DataConfig))
        self.corpus = self._corpus() if config.name else None
        if (config.backward or config.denoise is not None) and columns.keys() - {"document"} != PAIR.keys():
            raise UserError(
                "data.backward and data.denoise need a task of plain pairs, "
                f"and this one reads {', '.join(columns)}"
            )
        if self.directions and "language" not in columns:
            raise UserError("data.directions needs a task with language tags, such as mt with task.languages")
        if self.corpus and self.directions:
            if not PAIR.keys() <= {*field_names(self.corpus.Config)}:
                raise UserError(
                    f"the corpus {config.name!r} has one direction, so data.directions cannot apply"
                )
            if PAIR.keys() & self._corpus_options.keys():
                raise UserError("data.directions takes the place of data.source and data.target")
            for direction in self.directions:  # the corpus checks its languages
                self._corpus(**direction._asdict())

    def _corpus(self, **changes: Any) -> Corpus:
        root = Path(self.config.root) if self.config.root else None
        section = {"name": self.config.name} | self._corpus_options | changes
        corpus: Corpus = plugins.create(
            "corpus", section, root, prefix="data.", beside=field_names(DataConfig)
        )
        return corpus

    def read(self, split: Split) -> Sequence[Record] | None:
        paths = getattr(self.config, split)
        if self.config.denoise is not None:
            records = self._noised(split, paths, self.config.denoise)
        elif self.directions:
            records = self._in_directions(split, paths)
        else:
            records = self._pairs(split, paths)
        if paths and not records:
            raise UserError(f"data.{split}={','.join(paths)} holds no rows")
        return records or None

    def _pairs(self, split: Split, paths: Sequence[str]) -> Sequence[Record]:
        config = self.config
        headers = config.reference_columns if split == "train" else ()
        files = config.reference_files if split == "train" else ()
        names = reference_names(1 + len(headers) + len(files))[1:]
        if paths:
            further = {name: (header,) for name, header in zip(names, headers, strict=False)}
            chosen = config.columns and config.columns + headers
            own = None if chosen or further else self.own_formats(paths)
            records = (
                read_records(paths, {**self._columns_in(paths), **further}, chosen) if own is None else own
            )
        else:
            records = _records(self.corpus, split)
        for name, path in zip(names[len(headers) :], files, strict=True):
            lines = Spool(read_lines(path))
            if len(lines) != len(records):
                raise UserError(f"{path} has {len(lines)} lines, but there are {len(records)} training rows")
            records = Spool(row.with_fields(**{name: own}) for row, own in zip(records, lines, strict=True))
        if config.backward:
            records = Mapped(_exchanged, records)
        return self._joined([records], from_files=bool(paths))

    def _columns_in(self, paths: Sequence[str]) -> Columns:
        left_out = list(self.columns)[len(paths) :]
        return (
            without(self.columns, *left_out)
            if len(paths) > 1 and {*left_out} <= NOT_IN_FILES
            else self.columns
        )

    def _joined(self, parts: Sequence[Sequence[Record]], *, from_files: bool) -> Sequence[Record]:
        """The parts in turn, each in its documents if the task reads any."""
        if "document" not in self.columns:
            return parts[0] if len(parts) == 1 else Spool(row for rows in parts for row in rows)
        if not from_files and any(rows and "document" not in rows[0].fields for rows in parts):
            raise UserError(f"the corpus {self.config.name!r} has no documents, so no sentence has a context")
        return linked(parts)

    def _in_directions(self, split: Split, paths: Sequence[str]) -> Sequence[Record]:
        columns = without(self.columns, "language")
        if not paths:
            corpora = {way: self._corpus(**way._asdict()) for way in self.directions if self.corpus}
            parts = [(way, _records(corpus, split)) for way, corpus in corpora.items()]
        elif len(paths) == 1:  # a table need not have every sentence in every language
            tables = {
                way: read_records(paths, columns, (*way, *list(columns)[2:])) for way in self.directions
            }
            parts = [(way, Spool(filter(_has_both_sides, rows))) for way, rows in tables.items()]
        else:
            parts = [(way, read_records(pair, PAIR)) for way, pair in aligned_files(paths, self.directions)]
        lacking = [way for way in self.directions if not any(rows for own, rows in parts if own == way)]
        if lacking and split == "train":
            raise UserError(f"the training data has no rows for the direction {'-'.join(lacking[0])}")
        tagged = [Mapped(partial(Record.with_fields, language=way.target), rows) for way, rows in parts]
        return self._joined(tagged, from_files=bool(paths))

    def _noised(self, split: Split, paths: Sequence[str], share: float) -> Sequence[Record]:
        """Every line of the files, or both sides of a corpus, as a target of its own."""
        if "document" in self.columns:
            raise UserError("data.denoise works on single sentences; add the context when fine-tuning")
        choices: list[Sequence[str]] = [(header,) for header in self.config.columns] or [()]
        tables = (read_records([path], {"text": ()}, chosen) for path in paths for chosen in choices)
        texts = ((row, row.text("text")) for rows in tables for row in rows)
        if not paths:
            texts = ((row, row.text(side)) for row in _records(self.corpus, split) for side in PAIR)
        return Spool(
            replace(row, fields={"source": hide_words(text, share), "target": text})
            for row, text in texts
            if text.strip()
        )


def _exchanged(record: Record) -> Record:
    return record.with_fields(source=record.text("target"), target=record.text("source"))


def _records(corpus: Corpus | None, split: Split) -> Sequence[Record]:
    return (corpus.read(split) if corpus else None) or []


def _has_both_sides(record: Record) -> bool:
    return all(record.fields[side] is not None and record.text(side).strip() for side in PAIR)
