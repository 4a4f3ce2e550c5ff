"""The rows that a checkpoint is measured on."""

from collections.abc import Sequence
from pathlib import Path

from unigen.checkpoint import Checkpoint
from unigen.data.corpus import Split
from unigen.data.records import PAIR, Record
from unigen.data.splits import Splits
from unigen.evaluation import Row, rows_of


def test_rows(folder: Path, root: str | None, split: Split) -> list[Row]:
    checkpoint = Checkpoint(folder)
    splits = checkpoint.task.splits(checkpoint.options["data"] | ({"root": root} if root else {}))
    return rows_of(splits.read(split) or [], checkpoint.task)


def records_of(corpus: str, root: str, split: Split) -> Sequence[Record]:
    return Splits({"name": corpus, "root": root}, PAIR).read(split) or []


def pairs_of(corpus: str, root: str, split: Split) -> list[tuple[str, str]]:
    return [(record.text("source"), record.text("target")) for record in records_of(corpus, root, split)]


def clips_of(corpus: str, root: str) -> list[tuple[Path, str]]:
    """The test clips, each with its transcript."""
    return [(record.path("source"), record.text("target")) for record in records_of(corpus, root, "test")]


def librispeech(root: str) -> list[tuple[Path, str]]:
    return clips_of("librispeech", root)
