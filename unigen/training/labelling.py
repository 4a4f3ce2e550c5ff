"""Sequence-level distillation: a teacher's outputs take the place of the training targets."""

import json
from collections.abc import Sequence
from pathlib import Path

from unigen.console import note, progress_bar
from unigen.evaluation import Row
from unigen.generator import Generator
from unigen.storage import write_text

LABELS = Path("training", "labels.jsonl")


def label(rows: Sequence[Row], teacher: Generator) -> list[dict[str, str]]:
    """The teacher's streams for each row. Where it has no whole output, the row keeps its own."""
    with progress_bar() as bar:
        outputs = teacher.stream(row.example for row in rows)
        labels = [
            {} if output.unfinished else dict(output.values)
            for output in bar.track(outputs, total=len(rows), description="Labelling")
        ]
    kept = f"; {labels.count({})} others keep their own target" if {} in labels else ""
    note(f"The teacher labelled {len(labels) - labels.count({})} rows{kept}.")
    return labels


def save_labels(folder: Path, labels: Sequence[dict[str, str]]) -> None:
    write_text(folder / LABELS, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in labels))


def load_labels(folder: Path) -> list[dict[str, str]]:
    with (folder / LABELS).open("rb") as file:
        return [json.loads(line) for line in file]
