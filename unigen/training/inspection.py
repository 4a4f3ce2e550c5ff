"""What is wrong with a run's data, found before any training."""

import hashlib
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from unigen.checkpoint import Checkpoint
from unigen.codecs.audio import AudioCodec
from unigen.codecs.base import Codec
from unigen.config import Options
from unigen.data.batching import Encoded, encode_example
from unigen.data.faults import on_fault
from unigen.data.ledger import Ledger
from unigen.data.sequences import Spool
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
    problems: dict[tuple[str, str], Ledger] = field(default_factory=dict)
    """By split and kind, each row's origin with what else there is to say."""

    def add(self, split: str, kind: str, detail: str) -> None:
        """A line counts once, although a task may read it twice or make several rows of it."""
        if (split, kind) not in self.problems:
            self.problems[split, kind] = Ledger()
        self.problems[split, kind].earlier(_digest([ascii(detail).encode()]), detail)


def _digest(parts: Iterable[bytes]) -> bytes:
    digest = hashlib.blake2b(digest_size=12)
    for part in parts:
        digest.update(len(part).to_bytes(8) + part)
    return digest.digest()


class Inspection:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.report = plan, Report()
        self.codecs = codecs_for(plan.model.heads, plan.task.codecs())
        self.plain = [name for name, codec in self.codecs.items() if not codec.is_derived]
        self.inputs = Ledger()  # where each was first seen: split and origin

    def run(self) -> Report:
        if not (train := self._rows("train")):
            if self.report.problems:
                return self.report
            raise UserError("there is no training row; give data.train=FILE")
        start = self.plan.config.init or next(iter(self.plan.config.teachers), RECIPE)
        ready_codecs(self.codecs, train, None if start.startswith(RECIPE) else Checkpoint(locate(start)))
        with tempfile.TemporaryDirectory() as scratch:
            store = Store(self._encoded("train", train, self.codecs), self.codecs, Path(scratch))
            unfit = fit_heads(Model(self.plan.model, self.codecs), store) if len(store) else {}
        for head, rows in unfit.items():
            for row in np.sort(rows):
                self.report.add("train", f"cannot align in the {head} head", store.origins[row])
        for split in ("valid", "test"):
            for _ in self._encoded(
                split, self._rows(split), {name: self.codecs[name] for name in self.plain}
            ):
                pass
        return self.report

    def _rows(self, split: str) -> Sequence[Row]:
        return Spool(prepared(Spool(self._readable(split)), self.plan.task, SPLITS[split]))

    def _readable(self, split: str) -> Iterator[Row]:
        def tell(error: UserError) -> None:
            self.report.add(split, "unreadable", str(error))

        try:
            with on_fault.set(tell):
                records = self.plan.splits.read(split)  # type: ignore[arg-type]
        except UserError as error:
            if (split, "unreadable") not in self.report.problems:
                raise
            tell(error)  # such as that no row is left, which the lines before it explain
            return
        for record in records or ():
            try:
                yield with_references(record, self.plan.task)
            except UserError as error:
                tell(error)

    def _encoded(
        self, split: str, rows: Sequence[Row], codecs: Mapping[str, Codec]
    ) -> Iterator[tuple[str, Encoded]]:
        sizes, whole = {name: Counter[int]() for name in self.plain}, Ledger()
        for origin, example in rows:
            try:
                row = encode_example(example, codecs)
            except UserError as error:
                self.report.add(
                    split, "too long" if isinstance(error, RowTooLong) else "unreadable", f"{origin}: {error}"
                )
                continue
            for name, own in sizes.items():
                own[len(row[name])] += 1
            if blank := [name for name in ("source", "target") if name in row and not len(row[name])]:
                self.report.add(split, f"blank {blank[0]}", origin)
                continue
            if (
                first := whole.earlier(_digest(own.tobytes() for own in row.values()), origin) or origin
            ) != origin:
                self.report.add(split, "duplicate", f"{origin} repeats {first}")
            given = _digest(row[name].tobytes() for name in self.plan.task.inputs or ["target"])
            home, _, first = (self.inputs.earlier(given, f"{split} {origin}") or split).partition(" ")
            if home != split:
                self.report.add(split, f"also in {home}", f"{origin} is {first}")
            yield origin, row
        self.report.lengths += [self._lengths(split, name, own) for name, own in sizes.items() if own]

    def _lengths(self, split: str, name: str, sizes: Counter[int]) -> Options:
        codec = self.codecs[name]
        unit, scale = ("seconds", codec.rate) if isinstance(codec, AudioCodec) else (codec.kind, 1)
        lengths, counts = np.array(sorted(sizes.items())).T
        ranks = np.round(np.array([0, 0.5, 0.99, 1]) * (sizes.total() - 1))
        figures = (lengths[counts.cumsum().searchsorted(ranks, "right")] / scale).round(2).tolist()
        named = dict(zip(("least", "median", "p99", "most"), figures, strict=True))
        return {"split": split, "stream": name, "rows": sizes.total(), "unit": unit} | named
