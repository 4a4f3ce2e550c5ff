"""What is wrong with a run's data, found before any training."""

import hashlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from unigen.checkpoint import Checkpoint
from unigen.codecs.audio import AudioCodec
from unigen.codecs.base import Codec, value_for
from unigen.config import Options
from unigen.data.batching import Encoded
from unigen.data.store import Store
from unigen.errors import RowTooLong, UserError
from unigen.evaluation import Row, prepared, with_references
from unigen.hub import locate
from unigen.model import Model, codecs_for
from unigen.task import Purpose
from unigen.training.config import RECIPE
from unigen.training.plan import Plan
from unigen.training.preparation import fit_heads, ready_codecs

SPLITS: Mapping[str, Purpose] = {"train": "training", "valid": "scoring", "test": "scoring"}


@dataclass(slots=True)
class Report:
    lengths: list[Options] = field(default_factory=list)
    problems: dict[tuple[str, str], dict[str, None]] = field(default_factory=dict)
    """By split and kind, each row's origin with what else there is to say."""

    def add(self, split: str, kind: str, detail: str) -> None:
        self.problems.setdefault((split, kind), {})[detail] = None  # a task may make several rows of one


def _digest(row: Encoded, names: Sequence[str]) -> bytes:
    parts = (hashlib.sha256(row[name].tobytes()).digest() for name in names)
    return hashlib.sha256(b"".join(parts)).digest()[:12]


class Inspection:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.report = plan, Report()
        self.codecs = codecs_for(plan.model.heads, plan.task.codecs())
        self.plain = [name for name, codec in self.codecs.items() if not codec.is_derived]
        self.inputs: dict[bytes, tuple[str, str]] = {}  # where each was first seen: split and origin

    def run(self) -> Report:
        if not (train := self._rows("train")):
            raise UserError("there is no training row; give data.train=FILE")
        start = self.plan.config.init or next(iter(self.plan.config.teachers), RECIPE)
        ready_codecs(self.codecs, train, None if start.startswith(RECIPE) else Checkpoint(locate(start)))
        with tempfile.TemporaryDirectory() as scratch:
            store = Store(self._encoded("train", train, self.codecs), self.codecs, Path(scratch))
            unfit = fit_heads(Model(self.plan.model, self.codecs), store) if len(store) else {}
        for head, rows in unfit.items():
            for row in sorted(rows):
                self.report.add("train", f"cannot align in the {head} head", store.origins[row])
        for split in ("valid", "test"):
            for _ in self._encoded(
                split, self._rows(split), {name: self.codecs[name] for name in self.plain}
            ):
                pass
        return self.report

    def _rows(self, split: str) -> list[Row]:
        rows = []
        for record in self.plan.splits.read(split) or ():  # type: ignore[arg-type]
            try:
                rows.append(with_references(record, self.plan.task))
            except UserError as error:
                self.report.add(split, "unreadable", str(error))
        return list(prepared(rows, self.plan.task, SPLITS[split]))

    def _encoded(
        self, split: str, rows: Sequence[Row], codecs: Mapping[str, Codec]
    ) -> Iterator[tuple[str, Encoded]]:
        sizes: dict[str, list[int]] = {name: [] for name in self.plain}
        whole: dict[bytes, str] = {}
        for origin, example in rows:
            try:
                row = {name: codec.encode(value_for(codec, example, name)) for name, codec in codecs.items()}
            except UserError as error:
                self.report.add(
                    split, "too long" if isinstance(error, RowTooLong) else "unreadable", f"{origin}: {error}"
                )
                continue
            for name, own in sizes.items():
                own.append(len(row[name]))
            if blank := [name for name in ("source", "target") if name in row and not len(row[name])]:
                self.report.add(split, f"blank {blank[0]}", origin)
                continue
            if (first := whole.setdefault(_digest(row, list(row)), origin)) != origin:
                self.report.add(split, "duplicate", f"{origin} repeats {first}")
            home, first = self.inputs.setdefault(
                _digest(row, self.plan.task.inputs or ["target"]), (split, origin)
            )
            if home != split:
                self.report.add(split, f"also in {home}", f"{origin} is {first}")
            yield origin, row
        self.report.lengths += [self._lengths(split, name, own) for name, own in sizes.items() if own]

    def _lengths(self, split: str, name: str, sizes: Sequence[int]) -> Options:
        codec = self.codecs[name]
        unit, scale = ("seconds", codec.rate) if isinstance(codec, AudioCodec) else (codec.kind, 1)
        figures = (np.percentile(sizes, [0, 50, 99, 100], method="nearest") / scale).round(2).tolist()
        named = dict(zip(("least", "median", "p99", "most"), figures, strict=True))
        return {"split": split, "stream": name, "rows": len(sizes), "unit": unit} | named
