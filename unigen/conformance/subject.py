"""The task and preset under test."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pytest

from unigen import plugins
from unigen.checkpoint import Checkpoint
from unigen.codecs.mel import Speech
from unigen.config import Options, nest, read_yaml
from unigen.data.batching import collate, encode_example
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
        self.kind = self.checkpoint.task.kinds().get("source")
        self.hears, self.sees = self.kind == "audio", self.kind == "image"
        self.windowed = bool(getattr(self.checkpoint.codecs.get("source"), "window", 0))
        self.speaks = self.checkpoint.task.speaks
        self.heads = list(self.checkpoint.options["model"]["heads"].values())

    @property
    def tiny(self) -> Any:
        """The shortest input that has an output."""
        if self.hears or self.sees:
            return (np.full(80, 0.1), 16_000) if self.hears else np.zeros((1, 1, 3), np.uint8)
        return self.like("a" if self.speaks else ".")

    @property
    def is_tagged(self) -> bool:
        """Whether an input needs more than its text, such as a style or a question."""
        return bool(getattr(self.inputs[0], "tag", None))

    def like(self, text: str) -> Any:
        """The text as an input, with whatever else the first one has."""
        if not self.is_tagged:
            return text
        framed = type(self.inputs[0])(text)
        vars(framed).update(vars(self.inputs[0]), inner=text)
        return framed

    @cached_property
    def rows(self) -> list[Row]:
        splits = self.checkpoint.task.splits(self.checkpoint.options["data"])
        return rows_of(splits.read("test") or splits.read("valid") or [], self.checkpoint.task)

    @property
    def inputs(self) -> list[Any]:
        """With no source they are the texts' beginnings."""
        if not self.kind:
            return [" ".join(row.example["target"].split()[:4]) for row in self.rows]
        return [row.example["source"] for row in self.rows]

    def batch(self, numbers: range) -> Batch:
        codecs, examples = self.checkpoint.codecs, tuple(self.rows[n].example for n in numbers)
        rows = [encode_example(example, codecs) for example in examples]
        return replace(collate(rows, numbers, codecs), requests=examples)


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
        if "usual_encoder" in cls.preset():
            from unigen.conformance.stand_in import stand_in

            chosen["init"] = str(stand_in(cls.task))
        return run.train(nest({**chosen, **cls.options, **options}.items())).folder

    @pytest.fixture(autouse=True)
    def _skip_if_exempt(self, request: pytest.FixtureRequest) -> None:
        exempt = self.preset().get("exempt", {})
        if reason := exempt.get(request.node.originalname.removeprefix("test_")):
            pytest.skip(f"{self.model} is exempt: {reason}")
