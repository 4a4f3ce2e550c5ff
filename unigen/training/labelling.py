"""Sequence-level distillation: a teacher's outputs take the place of the training targets."""

import json
from collections.abc import Sequence
from pathlib import Path

from unigen.console import note, progress_bar
from unigen.evaluation import Row
from unigen.generator import Generator
from unigen.storage import replacing
from unigen.training.folder import WORK
from unigen.training.recombination import recombine

LABELS = WORK / "labels.jsonl"

type Label = dict[str, str]
"""The streams that replace a training row's own. Past the last row, a whole new example."""


def label(rows: Sequence[Row], teacher: Generator, *, recombined: float, seed: int) -> list[Label]:
    """A row for which the teacher has no whole output keeps its own target."""
    sources = [row.example["source"] for row in rows] if recombined else []
    extra = [{"source": text} for text in recombine(sources, round(recombined * len(rows)), seed)]
    examples = [*(row.example for row in rows), *extra]
    with progress_bar() as bar:
        outputs = bar.track(teacher.stream(examples), total=len(examples), description="Labelling")
        written = [{} if output.unfinished else dict(output.values) for output in outputs]
    labels = written[: len(rows)]
    added = [source | own for source, own in zip(extra, written[len(rows) :], strict=True) if own]
    note(
        f"The teacher labelled {len(labels) - labels.count({})} of {len(rows)} rows"
        + (f", and {len(added)} recombined inputs" if recombined else "")
        + (
            "; the rest keep their own targets, as it refused them or did not finish."
            if {} in labels
            else "."
        )
    )
    return labels + added


def relabel(rows: Sequence[Row], labels: Sequence[Label]) -> list[Row]:
    own = [Row(row.origin, {**row.example, **label}) for row, label in zip(rows, labels, strict=False)]
    return own + [Row(f"{LABELS}:{at + 1}", labels[at]) for at in range(len(rows), len(labels))]


def save_labels(folder: Path, labels: Sequence[Label]) -> None:
    with replacing(folder / LABELS) as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(label, ensure_ascii=False) + "\n" for label in labels)


def load_labels(folder: Path) -> list[Label]:
    with (folder / LABELS).open("rb") as file:
        return [json.loads(line) for line in file]
