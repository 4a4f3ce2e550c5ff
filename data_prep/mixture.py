"""The data of several tasks, for one model."""

from dataclasses import dataclass, field
from typing import Any

from unigen import plugins
from unigen.config import read_yaml
from unigen.data.corpus import Corpus, Split
from unigen.data.records import Record
from unigen.errors import UserError


class Mixture(Corpus):
    """Each task's own data: `data.of.TASK=CORPUS` or `data.of.TASK.train=FILE`, and otherwise its demo."""

    task = "multi"
    publisher = licence = "that of each part"

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        of: dict[str, str | dict[str, Any]] = field(default_factory=dict)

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
            parts[name] = plugins.create("task", {"name": name}).splits(root | options).read(split) or []
        if split == "valid" and not all(parts.values()) and any(parts.values()):
            raise UserError("give validation data for every task, or for none")
        return [record.with_fields(task=name) for name, records in parts.items() for record in records]
