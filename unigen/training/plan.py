"""A run's options, checked in full before any work is done."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from unigen import plugins
from unigen.config import Options, as_options, build, without
from unigen.data.splits import Splits
from unigen.errors import UserError
from unigen.loading import create_decoder
from unigen.model import Model, misfit
from unigen.task import Task
from unigen.training.config import RunConfig
from unigen.training.options import preset

PER_COMMAND = ("out", "resume", "config", "dry_run", "device", "threads")
"""Options that say how to run this time, and are not stored."""

MAY_CHANGE = (
    "train.max_steps",
    "train.max_minutes",
    "train.validations",
    "train.splits",
    "data.root",
    "data.train",
)
"""On resuming. The data may move, and its fingerprint shows whether it is the same."""


@dataclass(frozen=True, slots=True)
class Plan:
    config: RunConfig
    task: Task
    splits: Splits
    model: Model.Config
    options: Options  # with every default written out, as a checkpoint stores them


def make_plan(options: Options) -> Plan:
    config = build(RunConfig, options)
    task: Task = plugins.create("task", config.task)
    model, codecs = build(Model.Config, config.model, "model."), task.codecs()
    if reason := misfit(model.heads, codecs):
        raise UserError(
            f"the model {model.name!r} does not fit the task {config.task['name']!r}: {reason}; "
            f"these models fit: {', '.join(fitting_models(task)) or 'none'}"
        )
    heads = {
        name: own | as_options(plugins.configure("head", {"name": name} | own, f"model.heads.{name}."))
        for name, own in model.heads.items()
    }
    decoder = create_decoder(config.decoder, model.heads, codecs)
    stored = without(as_options(config), *PER_COMMAND) | {
        "task": config.task | as_options(task.config),
        "model": as_options(model) | {"heads": heads},
        "decoder": config.decoder | as_options(decoder.config),
        "train": without(as_options(config.train), "stop_after"),
    }
    if "source" not in codecs or codecs["source"].kind != "audio":
        if "augmentation" in config.model:
            raise UserError("model.augmentation applies only to a task whose source is audio")
        del stored["model"]["augmentation"]
    splits = Splits(config.data, task.columns)
    if splits.corpus and _kinds(plugins.create("task", {"name": splits.corpus.task})) != _kinds(task):
        raise UserError(f"the corpus {config.data['name']!r} is for the task {splits.corpus.task!r}")
    return Plan(config, task, splits, model, stored)


def _kinds(task: Task) -> dict[str, str]:
    return {name: codec.kind for name, codec in task.codecs().items()}


def fitting_models(task: Task) -> list[str]:
    codecs = task.codecs()
    return [
        name
        for name in plugins.presets("model")
        if not misfit(preset("model", name)["model"]["heads"], codecs)
    ]


def require_same_run(stored: Options, asked: Options) -> None:
    before = dict(_leaves(stored))
    for key, value in _leaves(asked):
        if key not in MAY_CHANGE and value != before.get(key):
            raise UserError(
                f"{key}={value} differs from the run being resumed, which has {before.get(key)}; "
                "to change it, start a new run with init="
            )


def _leaves(options: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in options.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
