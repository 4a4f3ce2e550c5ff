"""Resolving a run's options from their layers: model preset, task, data, `init`, recipe, file, command."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from unigen import plugins
from unigen.config import Options, as_list, build, merge, read_yaml, without
from unigen.console import note
from unigen.data.splits import DataConfig
from unigen.errors import UserError, unknown_name
from unigen.hub import anchor
from unigen.stored.options import read_config
from unigen.stored.outside import DATA_FILES
from unigen.training.config import BUDGET, RECIPE, RunConfig
from unigen.training.inheritance import inherit


def preset(group: str, name: str) -> Options:
    """A packaged YAML file's options. Its data files lie beside it."""
    presets = plugins.presets(group)
    if name not in presets:
        raise unknown_name(group, name, presets)
    return anchored(
        without(read_yaml(presets[name]), "summary", "exempt", "conformance", "auxiliary", "usual_encoder"),
        presets[name].parent,
    )


def usual_encoder(model: str) -> str | None:
    """The `init=` of a preset that is built on a pretrained encoder, unless the user gives another."""
    file = plugins.presets("model").get(model)
    return read_yaml(file).get("usual_encoder") if file else None


def anchored(options: Options, folder: Path) -> Options:
    """Make the paths of data and checkpoints absolute, so that a run resumes from anywhere."""
    config, data = build(RunConfig, options), options.get("data", {})
    given = build(DataConfig, {key: data[key] for key in ("root", *DATA_FILES) if key in data}, "data.")

    def files(section: object, keys: Sequence[str]) -> Options:
        return {
            key: [name if name.startswith("hf:") else str((folder / name).absolute()) for name in names]
            for key in keys
            if (names := getattr(section, key))
        }

    def checkpoint(name: str) -> str:
        return name if name.startswith(RECIPE) else anchor(name, folder)

    paths = files(given, DATA_FILES) | ({"root": str((folder / given.root).resolve())} if given.root else {})
    if isinstance(parts := data.get("of"), dict):  # each task's data, in a mixture
        paths["of"] = {
            name: anchored({"data": own}, folder)["data"] if isinstance(own, dict) else own
            for name, own in parts.items()
        }
    others = files(config, ("extra_sources", "extra_targets"))
    others |= {key: checkpoint(options[key]) for key in ("init", "backward_teacher") if options.get(key)}
    if teachers := [checkpoint(name) for name in _teachers(config, folder)]:
        others["teacher"] = teachers if len(teachers) > 1 else teachers[0]
    return merge(options, {"data": paths} if paths else {}, others)


def _teachers(config: RunConfig, folder: Path) -> Sequence[str]:
    """`[A,B]` is a list, unless a folder has that very name."""
    if isinstance(config.teacher, str) and not (folder / config.teacher).is_dir():
        if not (names := as_list(config.teacher)):
            raise UserError("teacher= needs at least one checkpoint")
        return names
    return config.teachers


def own_options(command: Options) -> Options:
    """The user's file, then the command."""
    layers = [command]
    if file := build(RunConfig, command).config:
        layers.insert(0, read_config(Path(file)))
        build(RunConfig, layers[0])
    return stack([anchored(layer, Path()) for layer in layers])


def with_recipe(options: Options) -> Options:
    return stack([preset("recipe", options["recipe"]), options]) if options.get("recipe") else options


def resolve(user: Options, start: Options) -> Options:
    """Put every default under the user's options. `start` has those of the run that it begins from."""
    inherited, user = inherit(start, user) if start else ({}, user)
    chosen = stack([inherited, user])
    corpus = _name(chosen, "data")
    if corpus and corpus not in plugins.names("corpus") and Path(corpus).is_file():
        raise UserError(f"data= names a known corpus; for a file, write data.train={corpus}")
    task = _name(chosen, "task") or (plugins.find("corpus", corpus).task if corpus else None)
    if not task:
        raise UserError(f"choose a task=, one of: {', '.join(plugins.names('task'))}")
    plugins.find("task", task)
    if not corpus and not {"train", "of"} & chosen.get("data", {}).keys() and (given := chosen.get("data")):
        raise UserError(f"data.{next(iter(given))} needs a corpus (data=NAME) or files (data.train=FILE)")

    layers = [merge(_optional("task", task), {"task": {"name": task}})]
    corpus = _name(stack([*layers, chosen]), "data")
    layers += [_optional("data", corpus), inherited, user]
    options = stack(layers)
    if not (model := _name(options, "model")):
        raise UserError(f"choose a model=; `unigen list models task={task}` shows those that fit")
    method = merge(_auxiliary(task), preset("model", model), {"model": {"name": model}})
    known = {*method["model"]["heads"], *_under(model, inherited).get("model", {}).get("heads", ())}
    if isinstance(asked := user.get("model", {}).get("heads"), dict) and (added := asked.keys() - known):
        note(
            f"{model} has the heads {', '.join(sorted(known))}; your options add {', '.join(sorted(added))}."
        )
    options = stack([method, *(_under(model, layer) for layer in layers)])
    if files := _optional("data", corpus).get("data"):  # a data preset that names files, not a reader
        options["data"] = files | without(user.get("data", {}), "name")
    if not ({"name", "train"} & options.get("data", {}).keys()):
        raise UserError(f"the task {task!r} has no demo corpus; give data.train=FILE")
    return options


def _auxiliary(task: str) -> Options:
    """The heads that a task's preset puts before those of any model."""
    file = plugins.presets("task").get(task)
    return {"model": {"heads": read_yaml(file).get("auxiliary", {}) if file else {}}}


def stack(layers: Sequence[Options]) -> Options:
    """Merge layers. Where one makes another choice, the options that belonged to the old choice go."""
    options: Options = {}
    for layer in layers:
        if _name(layer, "model"):
            options = _under(layer["model"]["name"], options)
        for section in ("task", "decoder", "teacher_decoder"):
            if _name(layer, section) and _name(options, section) not in (None, _name(layer, section)):
                options = without(options, section)
        old, new = options.get("data", {}), layer.get("data", {})
        if ("name" in new or "train" in new) and new.get("name") != old.get("name"):
            kept = {"root": old["root"]} if "root" in old and "name" in new else {}
            options = options | {"data": kept}
        if any(key in layer.get("train", {}) for key in BUDGET):
            options = options | {"train": without(options.get("train", {}), *BUDGET)}
        options = merge(_without_replaced_losses(options, layer), layer)
    return options


def _without_replaced_losses(options: Options, layer: Options) -> Options:
    """A choice of losses is whole: it never adds to an earlier one."""
    if (chosen := _name(layer, "loss")) and "loss" in options:
        options = options | {"loss": {name: own for name, own in options["loss"].items() if name in chosen}}
    heads, earlier = (side.get("model", {}).get("heads", {}) for side in (layer, options))
    for name, head in heads.items() if isinstance(heads, dict) else ():
        if isinstance(head, dict) and "loss" in head and name in earlier:  # the heads' order matters
            options = merge(options, {"model": {"heads": {name: {"loss": None}}}})
    return options


def _under(model: str, layer: Options) -> Options:
    """What still holds of a layer once `model` is chosen."""
    if _name(layer, "model") in (None, model):
        return layer
    return without(layer, "decoder", "loss") | {"model": without(layer["model"], "name", "heads")}


def _name(options: Options, section: str) -> Any:
    return options.get(section, {}).get("name")


def _optional(group: str, name: str | None) -> Options:
    return preset(group, name) if name and name in plugins.presets(group) else {}
