"""The rows that a checkpoint is measured on."""

from pathlib import Path

from unigen.checkpoint import Checkpoint
from unigen.data.corpus import Split
from unigen.data.records import PAIR
from unigen.data.splits import Splits
from unigen.evaluation import Row, rows_of


def test_rows(folder: Path, root: str | None, split: Split) -> list[Row]:
    checkpoint = Checkpoint(folder)
    splits = checkpoint.task.splits(checkpoint.options["data"] | ({"root": root} if root else {}))
    return rows_of(splits.read(split) or [], checkpoint.task)


def librispeech(root: str) -> list[tuple[Path, str]]:
    """Its test clips, each with its transcript."""
    records = Splits({"name": "librispeech", "root": root}, PAIR).read("test") or []
    return [(record.path("source"), record.text("target")) for record in records]
