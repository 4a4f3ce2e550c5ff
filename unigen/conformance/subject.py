"""The task and preset under test."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pytest

from unigen import plugins
from unigen.checkpoint import Checkpoint
from unigen.codecs.mel import Speech
from unigen.config import Options, nest, read_yaml
from unigen.data.batching import collate
from unigen.evaluation import Row, rows_of
from unigen.outputs import Output
from unigen.streams import Batch
from unigen.training import run

MEL_TOLERANCE = 1e-3  # in log10: a fiftieth of a decibel


class Heard:
    """Equal to speech with the same phonemes and durations, and nearly the same spectrogram.

    Samples cannot be compared: Griffin-Lim turns the last bit of a spectrogram into another phase.
    """

    def __init__(self, output: Output) -> None:
        self.text, self.speech = output.text, output.values["target"]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Heard)
            and self.text == other.text
            and np.array_equal(self.speech.durations, other.speech.durations)
            and bool(np.abs(self.speech.mel - other.speech.mel).mean() < MEL_TOLERANCE)
        )

    def __repr__(self) -> str:
        return f"/{self.text}/ in {self.speech.durations.sum():.3f} s, at {self.speech.mel.mean():.4f}"


def content(output: Output) -> str | Heard:
    """What must be equal where two outputs are the same."""
    return Heard(output) if isinstance(output.values.get("target"), Speech) else output.text


class Trained:
    """A finished run, with the demo corpus's test rows."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.checkpoint = Checkpoint(folder)
        self.hears = self.checkpoint.codecs["source"].kind == "audio"
        self.windowed = bool(getattr(self.checkpoint.codecs["source"], "window", 0))
        self.speaks = self.checkpoint.task.speaks
        self.tiny = (np.full(80, 0.1), 16_000) if self.hears else "a" if self.speaks else "."
        """The shortest input that has an output."""

    @cached_property
    def rows(self) -> list[Row]:
        splits = self.checkpoint.task.splits(self.checkpoint.options["data"])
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
