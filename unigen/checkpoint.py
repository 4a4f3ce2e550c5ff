"""A checkpoint folder, which needs nothing outside itself. Opening one imports no PyTorch."""

import json
import math
import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from safetensors import SafetensorError, safe_open

from unigen import plugins
from unigen.codecs.base import Codec, distinct
from unigen.config import Options, as_options, build, without
from unigen.errors import UserError
from unigen.metrics.base import Scores
from unigen.storage import replacing, write_text
from unigen.stored import card, checksums
from unigen.stored import options as stored_options
from unigen.stored.options import CONFIG as CONFIG
from unigen.stored.options import Stored
from unigen.stored.outside import located
from unigen.task import Task

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model

WEIGHTS, CODECS, CARD = "model.safetensors", "codecs", "README.md"
ENGINES, ASSETS = "engines", "assets"
SHARED = (".gitattributes", ".gitignore", "LICENSE*", CARD, CONFIG, WEIGHTS, CODECS, ASSETS)
"""What git and the hub upload. The rest of a run's folder holds the user's paths and data."""
MOST_CODEC_BYTES = 2**27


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


def share(folder: Path, *further: str) -> None:
    """Write the `.gitignore` that keeps an upload to the model itself."""
    names = "".join(f"!/{name}\n" for name in (*SHARED, *further))
    write_text(folder / ".gitignore", f"# Only these are uploaded.\n/*\n{names}")


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (folder / CONFIG).is_file():
            problem = f"it has no {CONFIG}" if folder.is_dir() else "there is no such folder"
            problem = "give the folder, not a file in it" if folder.is_file() else problem
            raise UserError(f"{folder} is not a checkpoint: {problem}")
        stored = stored_options.read(folder)
        self.options, self._files = located(stored.options, folder), stored.files
        if (name := self.options["task"]["name"]) not in plugins.names("task"):
            raise UserError(f"{folder} is for the task {name!r}; install its plugin, or give plugins=FILE")
        self.task: Task = plugins.create("task", self.options["task"])
        self.task.assets = folder / ASSETS

    @classmethod
    def create(cls, folder: Path, options: Options, codecs: Mapping[str, Codec]) -> Checkpoint:
        for name, codec in distinct(codecs).items():
            (folder / CODECS / name).mkdir(parents=True, exist_ok=True)
            codec.save(folder / CODECS / name)
            if not any((folder / CODECS / name).iterdir()):  # an upload drops empty folders
                (folder / CODECS / name / ".keep").touch()
        share(folder)
        files = checksums.files_in(folder, (CODECS, ASSETS))
        stored = Stored(options, {name: checksums.stamp(path) for name, path in files.items()})
        stored_options.write(folder, stored)  # last, since it is what makes the folder a checkpoint
        return cls(folder)

    def update(self, options: Options) -> None:
        if options != self.options:
            stored_options.write(self.folder, Stored(options, self._files))
            self.options = options

    def verify(self) -> None:
        """Check every file now, and not as each is first used."""
        _ = self._verified_files, self.findings

    @cached_property
    def _verified_files(self) -> dict[str, Path]:
        files = checksums.files_in(self.folder, (CODECS, ASSETS))
        for name, path in files.items():
            if not path.is_file() or (name.startswith(CODECS) and path.stat().st_size > MOST_CODEC_BYTES):
                raise UserError(f"{path} is damaged: it is not a file of at most {MOST_CODEC_BYTES >> 20} MB")
        if self._files is not None:
            checksums.verify(self.folder, files, self._files)
        return files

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
        _ = self._verified_files
        try:
            codec.load(self.folder / CODECS / name)
        except Exception as error:  # tokenizers raises no narrower one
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

    @property
    def _vocabularies(self) -> str:
        """It enters the weights' checksum, so that those of another vocabulary are refused."""
        return " ".join(own for name, own in sorted((self._files or {}).items()) if name.startswith(CODECS))

    @cached_property
    def _header(self) -> tuple[Findings, list[int], str]:
        """The findings, each tensor's size and the file's checksum, once all three are found sound."""
        path = self.folder / WEIGHTS
        with self._open_weights("numpy") as file:
            sizes = [math.prod(file.get_slice(name).get_shape()) for name in file.keys()]  # noqa: SIM118
            text = (file.metadata() or {}).get("findings", "{}")
        try:
            noted = dict(json.loads(text))
            findings = msgspec.convert(noted, Findings)
        except (ValueError, TypeError, RecursionError) as error:
            raise UserError(f"{path} is damaged: {error}") from None
        if noted.get("parameters", sum(sizes)) != sum(sizes) or not (
            checksum := checksums.unseal(path, self._vocabularies, required=self._files is not None)
        ):
            raise checksums.altered(path)
        return findings, sizes, checksum

    @property
    def findings(self) -> Findings:
        return self._header[0]

    @property
    def checksum(self) -> str:
        """That of the weights and their findings."""
        return self._header[2]

    def weights(self) -> dict[str, Tensor]:
        _ = self._header
        with self._open_weights("pt") as file:
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118

    def model(self) -> Model:
        from unigen.model import Model
        from unigen.nn.allowance import Allowance
        from unigen.nn.weights import load_weights

        config, codecs = build(Model.Config, self.options["model"], "model."), self.codecs
        sizes = self._header[1]
        try:
            with Allowance(len(sizes), sum(sizes)):
                model = Model(config, codecs)
            load_weights(model, self.weights())
        except ValueError as error:
            raise UserError(f"{self.folder}: {WEIGHTS} does not match {CONFIG}: {error}") from None
        return model.eval()

    def publish(self, weights: dict[str, Tensor], findings: Findings) -> None:
        from safetensors.torch import save_file

        parameters = sum(weight.numel() for weight in weights.values())
        noted = {"checksum": f"sha256-{checksums.BLANK}", "parameters": parameters} | asdict(findings)
        with replacing(self.folder / WEIGHTS) as draft:
            save_file(weights, draft, {"findings": json.dumps(noted)})
            checksums.seal(draft, self._vocabularies)
        vars(self).pop("_header", None)
        kind = "averaged" if findings.averaged else "plain"
        about = f"{parameters:,} parameters: the {kind} weights at step {findings.step}"
        self.write_card(card.describe(self.options, about, findings.scores))

    def copy_assets(self, folder: Path) -> None:
        """Into another checkpoint's folder, before `create` takes their checksums."""
        if (self.folder / ASSETS).exists():
            shutil.copytree(self.folder / ASSETS, folder / ASSETS, dirs_exist_ok=True)

    def read_card(self) -> str | None:
        path = self.folder / CARD
        return path.read_text(encoding="utf-8", errors="replace") if path.exists() else None

    def write_card(self, text: str) -> None:
        write_text(self.folder / CARD, card.with_metadata(text, self.options))
