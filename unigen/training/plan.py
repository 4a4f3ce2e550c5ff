"""A run's options, checked in full before any work is done."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from unigen import plugins
from unigen.checkpoint import Checkpoint
from unigen.config import Options, as_options, build, field_names, nest, without
from unigen.data.directions import Direction
from unigen.data.splits import Splits, data_config, require_unmoved
from unigen.decoder_choice import create_decoder
from unigen.errors import UserError, unknown_name
from unigen.hub import locate
from unigen.model import Model, codecs_for, misfit
from unigen.task import Task
from unigen.training.config import BUDGET, RECIPE, RunConfig
from unigen.training.folder import is_unfinished, stored_options
from unigen.training.losses import with_losses
from unigen.training.options import own_options, preset, resolve, stack, usual_encoder, with_recipe
from unigen.training.suitability import check_options, check_teachers

PER_COMMAND = ("out", "resume", "config", "dry_run", "device", "threads")
"""Options that say how to run this time, and are not stored."""

OWN_ENCODER = {"width", "encoder", "encoder_layers", "augmentation"}
"""The model's options that a backbone settles."""

MAY_CHANGE = (
    "train.max_",
    "train.validations",
    "train.splits",
    "train.parallel",
    "train.save_minutes",
    "data.root",
    "data.train",
    "data.valid",
    "data.test",
    "data.reference_files",
    "extra_",
)
"""On resuming. The data may move, and its fingerprint shows whether it is the same."""


@dataclass(frozen=True, slots=True)
class Plan:
    config: RunConfig
    task: Task
    splits: Splits
    model: Model.Config
    options: Options  # with every default written out, as a checkpoint stores them
    earlier: Mapping[str, Options]  # the command for each recipe to train first, by its role


def plan_run(command: Options) -> Plan:
    """Resolve and check the options. A run that is being resumed supplies its own."""
    own = own_options(command)
    user = with_recipe(own)
    config = build(RunConfig, user)
    if config.resume and not config.out:
        raise UserError("resume=true needs the run's folder, as out=DIR")
    if config.resume and config.out and (stored := stored_options(Path(config.out))):
        return _with_data(_resumed(stored, user, own), user)
    if config.resume and not (config.task or config.data or config.helpers):
        raise UserError(f"{config.out} holds no run to resume")
    if not config.helpers and (name := config.model.get("name")) and (usual := usual_encoder(name)):
        user, config = user | {"init": usual}, replace(config, init=usual)
    role = "init" if config.init else "teacher"
    start = config.helpers.get(role)
    if start and start.startswith(RECIPE):
        inherited = plan_run(_earlier_command(role, user, own)).options
    else:
        inherited = Checkpoint(locate(start)).options if start else {}
    plan = _checked(resolve(user, inherited), own)
    if config.out and not config.dry_run and is_unfinished(Path(config.out), plan.options):  # a requeued job
        return plan_run(command | {"resume": True})
    check_teachers(plan.config, plan.task)
    for earlier in plan.earlier.values():
        plan_run(earlier)
    return _with_data(plan, user)


def _with_data(plan: Plan, user: Options) -> Plan:
    """Files that the user did not name come from an earlier run, and may have moved since."""
    if not plan.config.dry_run:
        require_unmoved(plan.config.data, user.get("data", {}), ("train", "valid", "reference_files"))
    return plan


def _resumed(stored: Options, user: Options, own: Options) -> Plan:
    names = {key: {"name": user[key]["name"]} for key in ("task", "model") if "name" in user.get(key, {})}
    _require_same_run(stored, names)
    given = nest((key, value) for key, value in _leaves(user) if value is not None)  # null: "fit it"
    if "name" not in stored["data"]:  # a preset's name stood for its files
        given["data"] = without(given.get("data", {}), "name")
    plan = _checked(stack([stored, given]), own)
    _require_same_run(_checked(stored, own).options, plan.options)  # an older run lacks the newer defaults
    return plan


def _earlier_command(role: str, options: Options, own: Options) -> Options:
    """A recipe that a run builds on gets that run's data and seed, and any budget that the user gave."""
    config = build(RunConfig, options)
    shared = {key: options[key] for key in ("data", "seed", "device", "threads") if key in options}
    if role == "backward_teacher":
        data = without(config.data, "reference_columns", "reference_files")
        shared["data"] = data | {"backward": not data_config(data).backward}
    elif role.startswith("teacher-"):  # several teachers of one recipe must differ
        shared["seed"] = config.seed + list(config.helpers).index(role)
    reference = config.helpers[role]
    budget = {key: value for key, value in own.get("train", {}).items() if key in BUDGET}
    return shared | {"recipe": reference.removeprefix(RECIPE), "task": own.get("task", {}), "train": budget}


def _checked(options: Options, own: Options) -> Plan:
    config = build(RunConfig, options)
    data = data_config(config.data)
    section = config.task
    if data.directions and "languages" in field_names(plugins.find("task", section["name"]).Config):
        section = {"languages": sorted({Direction.parse(way).target for way in data.directions})} | section
    task: Task = plugins.create("task", section)
    check_options(config, data, task)
    model, codecs = build(Model.Config, config.model, "model."), task.codecs()
    if reason := misfit(model.heads, codecs):
        raise UserError(
            f"the model {model.name!r} does not fit the task {config.task['name']!r}: {reason}; "
            f"these models fit: {', '.join(fitting_models(task)) or 'none'}"
        )
    if usual_encoder(model.name) and "name" not in model.backbone:
        raise UserError(
            f"the model {model.name!r} is built on a pretrained encoder; give one as init=hf:NAME"
        )
    if model.backbone and "name" not in model.backbone:
        raise UserError(f"model.backbone.{min(model.backbone)} needs a pretrained encoder, as init=hf:NAME")
    if config.train.join and any(codec.is_derived for codec in codecs_for(model.heads, codecs).values()):
        raise UserError(f"train.join does not go with the model {model.name!r}")
    if stranger := next((name for name in config.train.only if name not in model.heads), None):
        raise unknown_name("head", stranger, model.heads)
    if config.train.only and not config.init:
        raise UserError("train.only needs init=CHECKPOINT, whose other weights it keeps")
    heads = _with_defaults(with_losses(model.heads, config.loss))
    model = replace(model, heads=heads)
    decoder = create_decoder(config.decoder, model.heads, codecs)
    stored = without(as_options(config), *PER_COMMAND, "loss") | {
        "task": config.task | as_options(task.config),
        "model": as_options(model),
        "decoder": config.decoder | as_options(decoder.config),
        "data": config.data | {key: value for key, value in as_options(data).items() if key in config.data},
        "train": without(as_options(config.train), "stop_after"),
    }
    if "source" not in codecs or codecs["source"].kind != "audio":
        if "augmentation" in config.model:
            raise UserError("model.augmentation applies only to a task whose source is audio")
        del stored["model"]["augmentation"]
    if model.backbone and (unused := sorted(own.get("model", {}).keys() & OWN_ENCODER)):
        raise UserError(f"model.{unused[0]} cannot apply: the encoder is {model.backbone['name']}'s")
    splits = task.splits(config.data)
    if splits.corpus and plugins.create("task", {"name": splits.corpus.task}).kinds() != task.kinds():
        raise UserError(f"the corpus {config.data['name']!r} is for the task {splits.corpus.task!r}")
    earlier = {
        role: _earlier_command(role, options, own)
        for role, reference in config.helpers.items()
        if reference.startswith(RECIPE)
    }
    return Plan(replace(config, data=stored["data"]), task, splits, model, stored, earlier)


def _with_defaults(heads: Mapping[str, Options]) -> dict[str, Options]:
    return {
        name: head | as_options(plugins.configure("head", {"name": name} | head, f"model.heads.{name}."))
        for name, head in heads.items()
    }


def fitting_models(task: Task) -> list[str]:
    codecs = task.codecs()
    return [
        name
        for name in plugins.presets("model")
        if not misfit(preset("model", name)["model"]["heads"], codecs)
    ]


def _require_same_run(stored: Options, asked: Options) -> None:
    before = dict(_leaves(stored))
    for key, value in _leaves(asked):
        if not key.startswith(MAY_CHANGE) and value != before.get(key):
            raise UserError(
                f"{key}={value} differs from the run being resumed, which has {before.get(key)}; "
                "to change it, start a new run with init="
            )


def _leaves(options: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in options.items():
        is_choice = key == "loss" and prefix.startswith("model.heads.")  # its names count, options or not
        if isinstance(value, Mapping) and not is_choice:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
