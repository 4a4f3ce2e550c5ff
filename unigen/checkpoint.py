"""A checkpoint folder, which needs nothing outside itself. Opening one imports no PyTorch."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from unigen import plugins
from unigen.codecs.base import Codec, distinct
from unigen.config import Options, as_options, build, read_yaml, to_yaml, without
from unigen.console import show
from unigen.errors import UserError
from unigen.metrics.base import Scores
from unigen.storage import replacing, write_text
from unigen.task import Task

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model

FORMAT_VERSION = 1
CONFIG, WEIGHTS, CODECS, CARD = "config.yaml", "model.safetensors", "codecs", "README.md"
ENGINES, ASSETS = "engines", "assets"


@dataclass(frozen=True, kw_only=True, slots=True)
class Findings:
    """What validation measured on one set of weights. It shares their file, so the two never disagree."""

    step: int = 0
    averaged: bool = False
    scores: Scores = field(default_factory=dict)
    ranges: dict[str, list[float]] = field(default_factory=dict)
    """The least and greatest input of each linear layer, which fix the int8 scales."""
    confidence: list[list[float]] = field(default_factory=list)
    """Points (model's score, observed quality) of the calibration curve."""


def _write_options(folder: Path, options: Options) -> None:
    write_text(folder / CONFIG, to_yaml({"format_version": FORMAT_VERSION} | options))


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (folder / CONFIG).is_file():
            problem = f"it has no {CONFIG}" if folder.is_dir() else "there is no such folder"
            problem = "give the folder, not a file in it" if folder.is_file() else problem
            raise UserError(f"{folder} is not a checkpoint: {problem}")
        stored = read_yaml(folder / CONFIG)
        if (version := stored.get("format_version")) != FORMAT_VERSION:
            raise UserError(f"{folder} has format version {version}; this unigen reads {FORMAT_VERSION}")
        self.options = without(stored, "format_version")
        if (name := self.options["task"]["name"]) not in plugins.names("task"):
            raise UserError(f"{folder} is for the task {name!r}; install its plugin, or give plugins=FILE")
        self.task: Task = plugins.create("task", self.options["task"])
        self.task.assets = folder / ASSETS

    @classmethod
    def create(cls, folder: Path, options: Options, codecs: Mapping[str, Codec]) -> Checkpoint:
        for name, codec in distinct(codecs).items():
            (folder / CODECS / name).mkdir(parents=True, exist_ok=True)
            codec.save(folder / CODECS / name)
        _write_options(folder, options)  # last, since it is what makes the folder a checkpoint
        return cls(folder)

    def update(self, options: Options) -> None:
        if options != self.options:
            _write_options(self.folder, options)
            self.options = options

    def adjust_task(self, asked: Options) -> None:
        """Change the task's limits and `adjustable` options. The others were settled by training."""
        if not asked:
            return
        own = self.options["task"] | as_options(self.task.config)  # an older checkpoint lacks newer options
        wanted = asked | as_options(plugins.configure("task", own | without(asked, "name")))
        for key, value in asked.items():
            if wanted[key] != own[key] and not key.startswith("max_") and key not in self.task.adjustable:
                raise UserError(f"task.{key}={value} cannot apply: {self.folder} was trained with {own[key]}")
        self.task = plugins.create("task", own | asked)
        self.task.assets = self.folder / ASSETS

    @property
    def is_bare(self) -> bool:
        """Whether it is only a pretrained encoder, which knows no task or method."""
        return not self.options["model"]["heads"]

    def has_codec(self, name: str) -> bool:
        return (self.folder / CODECS / name).is_dir()

    def load_codec(self, name: str, codec: Codec) -> None:
        try:
            codec.load(self.folder / CODECS / name)
        except (OSError, RuntimeError, ValueError) as error:
            raise UserError(f"{self.folder} has no usable {name} codec for this task: {error}") from None

    @cached_property
    def codecs(self) -> Mapping[str, Codec]:
        """The task's codecs, holding what was learnt. Of the derived ones, only those that the model uses."""
        codecs = {
            name: own
            for name, own in self.task.codecs().items()
            if self.has_codec(name) or not own.is_derived
        }
        for name, codec in distinct(codecs).items():
            self.load_codec(name, codec)
        return codecs

    def _open_weights(self, framework: str) -> Any:
        path = self.folder / WEIGHTS
        if not path.is_file():
            raise UserError(f"{self.folder} has no {WEIGHTS}; a run writes it at its first validation")
        try:
            return safe_open(path, framework)
        except SafetensorError as error:
            raise UserError(f"{path} is damaged: {error}") from None

    @cached_property
    def findings(self) -> Findings:
        with self._open_weights("numpy") as file:
            return Findings(**json.loads((file.metadata() or {}).get("findings", "{}")))

    def weights(self) -> dict[str, Tensor]:
        with self._open_weights("pt") as file:
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118

    def model(self) -> Model:
        from unigen.model import Model
        from unigen.nn.weights import load_weights

        model = Model(build(Model.Config, self.options["model"], "model."), self.codecs)
        try:
            load_weights(model, self.weights())
        except ValueError as error:
            raise UserError(f"{self.folder}: {WEIGHTS} does not match {CONFIG}: {error}") from None
        return model.eval()

    def publish(self, weights: dict[str, Tensor], findings: Findings) -> None:
        from safetensors.torch import save_file

        with replacing(self.folder / WEIGHTS) as draft:
            save_file(weights, draft, {"findings": json.dumps(asdict(findings))})
        self.findings = findings
        write_text(self.folder / CARD, self._card(sum(weight.numel() for weight in weights.values())))

    def _card(self, parameters: int) -> str:
        model, task, findings = self.options["model"]["name"], self.options["task"]["name"], self.findings
        scores = "".join(f"| {name} | `{show(value)}` |\n" for name, value in findings.scores.items())
        return (
            f"# {model} for {task}\n\n"
            f"A unigen checkpoint of {parameters:,} parameters: the "
            f"{'averaged' if findings.averaged else 'plain'} weights at step {findings.step}. "
            f"`{CONFIG}` has its settings and data.\n\n"
            "    unigen generate checkpoint=THIS_FOLDER input=FILE\n\n"
            f"| On the validation set | |\n|---|---|\n{scores}"
        )
