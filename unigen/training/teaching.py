"""The training rows that teachers make: forward and reverse distillation, and back-translation."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from unigen.checkpoint import Checkpoint
from unigen.config import without
from unigen.console import note
from unigen.data.files import read_records
from unigen.data.records import Record, further_references, reference_names
from unigen.errors import UserError
from unigen.evaluation import Row
from unigen.generator import Generator
from unigen.streams import Example
from unigen.task import Task
from unigen.training import complexity
from unigen.training.config import RunConfig
from unigen.training.folder import WORK
from unigen.training.labelling import Label, labelling_key, labels_for, reuse_labels
from unigen.training.recombination import recombine
from unigen.training.state import STATE

LABELS, BACKWARD_LABELS = WORK / "labels.jsonl", WORK / "backward-labels.jsonl"
VALID_LABELS = WORK / "valid-labels.jsonl"


class Teaching:
    """Reads the unlabelled files at once, so that a fault in them shows before any teacher is trained."""

    def __init__(
        self,
        config: RunConfig,
        task: Task,
        folder: Path,
        helpers: Mapping[str, Path],
        load: Callable[[Path], Generator],
    ) -> None:
        self.helpers = helpers
        self.teachers = [path for role, path in helpers.items() if role.startswith("teacher")]
        self.config, self.task, self.folder, self.load = config, task, folder, load
        self.sources = [row for path in config.extra_sources for row in self._unlabelled(path)]
        self.targets = [
            Row(record.origin, {"target": text})
            for path in config.extra_targets
            for record in self._column(path, "target")
            if (text := record.text("target")).strip()
        ]

    def _column(self, path: str, name: str) -> Sequence[Record]:
        if not (records := read_records([path], {name: self.task.columns.get(name, ())})):
            raise UserError(f"{path} holds no rows")
        return records

    def _unlabelled(self, path: str) -> list[Row]:
        records, is_text = self._column(path, "source"), self.task.codecs()["source"].kind == "tokens"
        items = (record.text("source") if is_text else record.media("source") for record in records)
        rows = []
        for record, request in zip(records, self.task.in_context(map(self.task.request, items)), strict=True):
            if isinstance(request, UserError):
                raise UserError(f"{record.origin}: {request}")
            if not is_text or record.text("source").strip():
                rows.append(Row(record.origin, request))
        return rows

    def lacks_targets(self, rows: Sequence[Row]) -> bool:
        return bool(self.teachers) and all(row.example.get("target") == "" for row in rows)

    def taught(self, rows: Sequence[Row]) -> Sequence[Row]:
        """The rows to train on: the real or the distilled ones, then those that teachers add."""
        distilled, added = rows, list[Row]()
        if self.teachers:
            distilled, added = self._forward(rows)
            if not (self.folder / STATE).exists() and not self.lacks_targets(rows):
                complexity.compare(rows, distilled)
            distilled = [Row(row.origin, own) for row in distilled for own in self.task.arrange(row.example)]
        if backward := self.helpers.get("backward_teacher"):
            added += self._backward(rows, backward)
        return [*distilled, *added] if added else distilled

    def _forward(self, rows: Sequence[Row]) -> tuple[list[Row], list[Row]]:
        """The rows with the teachers' outputs in place of their targets, and the inputs that they add."""
        known, config = [*rows, *self.sources], self.config

        @cache
        def splices() -> list[Example]:
            texts = [row.example["source"] for row in rows] if config.recombined else []
            count = round(config.recombined * len(rows))
            return [{"source": text} for text in recombine(texts, count, config.seed)]

        examples, by_teacher = [row.example for row in known], []
        spliced: dict[str, tuple[str, list[Label]]] = {}  # by source: its origin and its labels
        for number, teacher in enumerate(self.teachers, 1):
            name = LABELS.with_stem(f"labels-{number}") if number > 1 else LABELS
            if not (path := self.folder / name).exists():
                init = self.helpers.get("init")
                reuse_labels(path, init and init / name, self._key(teacher, examples, len(rows)))
            labels, whole = labels_for(path, partial(self.load, teacher), examples, splices)
            by_teacher.append(labels)
            for line, example in enumerate(whole, len(known) + 1):
                spliced.setdefault(example["source"], (f"{path}:{line}", []))[1].append(example)
            self._report(teacher, labels, len(rows), "keep any target that they have")
            if config.recombined:
                note(f"It also labelled {len(whole)} recombined inputs.")
        taught = [_taught(row, labels) for row, *labels in zip(known, *by_teacher, strict=True)]
        added = [*taught[len(rows) :], *(_taught(Row(at, {}), labels) for at, labels in spliced.values())]
        pairs = zip(rows, taught, strict=False)
        kept = [new or row for row, new in pairs if new or row.example.get("target") != ""]
        return kept, [row for row in added if row]

    def _key(self, folder: Path, examples: Sequence[Example], rows: int) -> str:
        teacher, config = Checkpoint(folder), self.config
        if (teacher.options["decoder"] | config.teacher_decoder).get("lm"):  # a file, which may have changed
            return ""
        settings = [teacher.checksum, *(teacher.options[part] for part in ("task", "model", "decoder"))]
        settings += [config.teacher_decoder, config.task.get("prefix") or ""]
        splicing = config.recombined and (config.recombined, config.seed, rows)
        return labelling_key([settings, splicing], examples)

    def with_references(self, valid: Sequence[Row]) -> list[Row]:
        """Validation rows that have no targets, with the first teacher's outputs as theirs."""
        note("The data has no targets, so the scores are against the teacher's outputs.")
        examples = [row.example for row in valid]
        labels, _ = labels_for(self.folder / VALID_LABELS, partial(self.load, self.teachers[0]), examples)
        return [new for row, label in zip(valid, labels, strict=True) if (new := _taught(row, [label]))]

    def _backward(self, rows: Sequence[Row], teacher: Path) -> list[Row]:
        """New rows: real targets, with the sources that a backward teacher writes for them."""
        rows = rows if self.config.reverse_distillation else []
        known = [*rows, *self.targets]
        inputs = [{"source": row.example["target"]} for row in known]
        labels, _ = labels_for(self.folder / BACKWARD_LABELS, partial(self.load, teacher), inputs)
        self._report(teacher, labels, len(rows), "add nothing")
        return [
            Row(row.origin, {"source": label["target"], "target": row.example["target"]})
            for row, label in zip(known, labels, strict=True)
            if label
        ]

    @staticmethod
    def _report(teacher: Path, labels: list[Label], rows: int, fate: str) -> None:
        parts = {"rows": labels[:rows], "extra lines": labels[rows:]}
        counts = [f"{len(own) - own.count({})} of {len(own)} {name}" for name, own in parts.items() if own]
        rest = f"; it refused or did not finish the rest, which {fate}" if {} in labels else ""
        note(f"The teacher {teacher} labelled {' and '.join(counts)}{rest}.")


def _taught(row: Row, labels: Sequence[Mapping[str, str]]) -> Row | None:
    """The row with a reference from each teacher that wrote one; None if none did."""
    if not (written := [label for label in labels if label]):
        return None
    example = without(row.example, *further_references(row.example)) | dict(written[0])
    further = zip(reference_names(len(written))[1:], written[1:], strict=True)
    return Row(row.origin, example | {name: label["target"] for name, label in further})
