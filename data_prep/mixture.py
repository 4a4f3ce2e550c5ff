"""The data of several tasks, for one model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from unigen import plugins
from unigen.config import read_yaml
from unigen.console import note
from unigen.data.corpus import Corpus, Split
from unigen.data.records import Record
from unigen.errors import UserError

HELD_OUT_EVERY = 20


def _held_out(records: Sequence[Record], task: str, split: Split) -> list[Record]:
    """A task's part of a split, where it has no validation set. No source is on both sides."""
    sources = [repr(record.fields["source"]) for record in records]
    held = set(list(dict.fromkeys(sources))[::HELD_OUT_EVERY])
    chosen = [
        own for own, source in zip(records, sources, strict=True) if (source in held) == (split == "valid")
    ]
    if split == "valid":
        note(f"{task} has no validation set, so {len(chosen)} of its {len(records)} rows are held out.")
    return chosen


class Mixture(Corpus):
    """Each task's own data: `data.of.TASK=CORPUS` or `data.of.TASK.train=FILE`, and otherwise its demo."""

    task = "multi"
    publisher = licence = "that of each part"

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        of: dict[str, str | dict[str, Any]] = field(default_factory=dict)
        """By task: a corpus's name, or that task's `data` options."""

    config: Config

    def read(self, split: Split) -> list[Record]:
        given = {name for name, own in self.config.of.items() if own}
        if given and (lacking := self.config.of.keys() - given):
            raise UserError(f"the task {min(lacking)} has no data; give data.of.{min(lacking)}.train=FILE")
        parts = {}
        for name, own in self.config.of.items():
            options = (
                {"name": own}
                if isinstance(own, str)
                else own or read_yaml(plugins.presets("task")[name])["data"]
            )
            root = {"root": str(self.root)} if "name" in options else {}
            splits = plugins.create("task", {"name": name}).splits(root | options)
            parts[name] = splits.read(split) or []
            if split != "test" and not (parts[name] if split == "valid" else splits.read("valid")):
                parts[name] = _held_out(parts[name] or splits.read("train") or [], name, split)
        return [record.with_fields(task=name) for name, records in parts.items() for record in records]
