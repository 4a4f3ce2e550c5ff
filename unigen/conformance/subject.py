"""The task and preset under test."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import pytest

from unigen import plugins
from unigen.checkpoint import Checkpoint
from unigen.config import Options, nest, read_yaml
from unigen.data.batching import collate
from unigen.data.splits import Splits
from unigen.evaluation import Row, rows_of
from unigen.streams import Batch
from unigen.training import run


class Trained:
    """A finished run, with the demo corpus's test rows."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.checkpoint = Checkpoint(folder)
        self.hears = self.checkpoint.codecs["source"].kind == "audio"

    @cached_property
    def rows(self) -> list[Row]:
        splits = Splits(self.checkpoint.options["data"], self.checkpoint.task.columns)
        return rows_of(splits.read("test") or splits.read("valid") or [], self.checkpoint.task)

    @property
    def inputs(self) -> list[Any]:
        return [row.example["source"] for row in self.rows]

    def batch(self, numbers: range) -> Batch:
        codecs = self.checkpoint.codecs
        rows = [
            {name: codec.encode(self.rows[n].example[name]) for name, codec in codecs.items()}
            for n in numbers
        ]
        return collate(rows, numbers, codecs)


class Subject:
    task: ClassVar[str]
    model: ClassVar[str]
    options: ClassVar[Mapping[str, Any]] = {}
    """Further options for `unigen train`, by their dotted names."""

    @classmethod
    def preset(cls) -> Options:
        return read_yaml(plugins.presets("model")[cls.model])

    @classmethod
    def train(cls, out: Path, options: Mapping[str, Any]) -> Path:
        chosen = {"task": cls.task, "model": cls.model, "device": "cpu", "out": str(out)}
        return run.train(nest({**chosen, **cls.options, **options}.items())).folder

    @pytest.fixture(autouse=True)
    def _skip_if_exempt(self, request: pytest.FixtureRequest) -> None:
        exempt = self.preset().get("exempt", {})
        if reason := exempt.get(request.node.originalname.removeprefix("test_")):
            pytest.skip(f"{self.model} is exempt: {reason}")
