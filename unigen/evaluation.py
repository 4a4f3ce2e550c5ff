"""Scoring a generator on examples that have references."""

from collections.abc import Sequence
from typing import NamedTuple

from unigen.console import note
from unigen.data.records import Record
from unigen.generator import Generator
from unigen.metrics.base import Scores
from unigen.outputs import Output
from unigen.streams import Example
from unigen.task import Task


class Row(NamedTuple):
    origin: str  # file and line
    example: Example


class Evaluation(NamedTuple):
    scores: Scores
    outputs: Sequence[Output]
    references: Sequence[str]

    def samples(self, count: int) -> str:
        """Outputs from across the set, each under its reference."""
        stride = max(1, len(self.outputs) // count)
        pairs = list(zip(self.references, self.outputs, strict=True))[::stride][:count]
        return "\n".join(f"  reference: {text}\n     output: {output.text}" for text, output in pairs)


def rows_of(records: Sequence[Record], task: Task) -> list[Row]:
    return [Row(record.origin, task.example(record)) for record in records]


def evaluate(generator: Generator, rows: Sequence[Row], *, quick: bool = False) -> Evaluation:
    """A refused row is reported, and scored as an empty output."""
    outputs = list(generator.stream(row.example for row in rows))
    refused = [f"{row.origin}: {out.error}" for row, out in zip(rows, outputs, strict=True) if out.error]
    references = [generator.task.present(row.example) for row in rows]
    if generator.task.speaks:
        written = [output.values for output in outputs]
        scores = generator.task.assess(written, [row.example for row in rows], quick=quick)
    else:
        sources = [row.example.get("source") for row in rows]
        scores = generator.task.score([output.text for output in outputs], [references], sources)
    if refused:
        note(f"{len(refused)} of {len(rows)} rows were refused and count as empty; the first is {refused[0]}")
        scores["refused"] = 100 * len(refused) / len(rows)
    return Evaluation(scores, outputs, references)
