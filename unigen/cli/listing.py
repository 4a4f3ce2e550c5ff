"""`unigen list`."""

from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, field, fields
from inspect import getdoc
from typing import Any

from unigen import plugins
from unigen.cli.arguments import Format, parse, report
from unigen.config import Options, as_options, build, read_yaml
from unigen.decoder_choice import fitting_decoders
from unigen.errors import UserError, unknown_name


@dataclass(frozen=True, kw_only=True, slots=True)
class ListConfig:
    task: dict[str, Any] = field(default_factory=dict)
    """Show only what fits this task."""
    format: Format = "text"


def _plugin(kind: str, name: str) -> Options:
    schema = plugins.find(kind, name).Config
    if any(own.default is own.default_factory is MISSING for own in fields(schema)):  # a converter sets them
        options = {own.name: None if own.default is MISSING else own.default for own in fields(schema)}
    else:
        options = as_options(plugins.configure(kind, {"name": name}))
    summary = (getdoc(plugins.find(kind, name)) or "").partition("\n")[0]
    return {"name": name, "summary": summary, "options": options}


def _tasks(task: str | None) -> list[Options]:
    return [_plugin("task", name) for name in plugins.names("task") if task in (None, name)]


def _presets(task: str | None) -> dict[str, Options]:
    presets = {name: read_yaml(path) for name, path in plugins.presets("model").items()}
    if task is None:
        return presets
    from unigen.training.plan import fitting_models

    return {name: presets[name] for name in fitting_models(plugins.create("task", {"name": task}))}


def _heads_of(preset: Options) -> list[Options]:
    return [{"name": role} | own for role, own in preset["model"]["heads"].items()]


def _models(task: str | None) -> list[Options]:
    return [
        {
            "name": name,
            "summary": preset.get("summary", ""),
            "heads": [own["name"] for own in _heads_of(preset)],
        }
        for name, preset in _presets(task).items()
    ]


def _heads(task: str | None) -> list[Options]:
    used = {head for model in _models(task) for head in model["heads"]}
    return [_plugin("head", name) for name in plugins.names("head") if task is None or name in used]


def _with_models(kind: str, task: str | None, fitting: Callable[[Options], list[str]]) -> list[Options]:
    """Each plugin of a kind, with the presets that it fits."""
    choices = {model: fitting(preset) for model, preset in _presets(task).items()}
    fits = {name: [model for model, own in choices.items() if name in own] for name in plugins.names(kind)}
    return [_plugin(kind, name) | {"models": models} for name, models in fits.items() if models or not task]


def _decoders(task: str | None) -> list[Options]:
    return _with_models("decoder", task, lambda preset: fitting_decoders(preset["model"]["heads"]))


def _takes(head: Options, loss: str) -> bool:
    if plugins.find("head", head["name"]).predicts not in plugins.find("loss", loss).reads:
        return False
    try:
        plugins.configure("head", head | {"loss": {loss: {}}})
    except UserError:
        return False
    return True


def _losses(task: str | None) -> list[Options]:
    names = plugins.names("loss")
    return _with_models(
        "loss",
        task,
        lambda preset: [name for name in names if any(_takes(own, name) for own in _heads_of(preset))],
    )


def _data(task: str | None) -> list[Options]:
    corpora = {name: plugins.find("corpus", name) for name in plugins.names("corpus")}
    return [
        _plugin("corpus", name) | {"task": corpus.task, "licence": corpus.licence}
        for name, corpus in corpora.items()
        if task in (None, corpus.task)
    ]


def _recipes(task: str | None) -> list[Options]:
    recipes = {name: read_yaml(path) for name, path in plugins.presets("recipe").items()}
    return [
        {"name": name, "summary": options.get("summary", ""), "task": options["task"]["name"]}
        for name, options in recipes.items()
        if task in (None, options["task"]["name"])
    ]


KINDS: dict[str, Callable[[str | None], list[Options]]] = {
    "tasks": _tasks,
    "models": _models,
    "heads": _heads,
    "decoders": _decoders,
    "losses": _losses,
    "data": _data,
    "recipes": _recipes,
}


def _cell(value: object) -> object:
    if isinstance(value, dict):
        return "\n".join(f"{key}={item}" for key, item in value.items())
    return ", ".join(value) if isinstance(value, list) else value


def list_choices(arguments: Sequence[str]) -> None:
    if not arguments or "=" in arguments[0]:
        raise UserError(f"say what to list: {', '.join(KINDS)}")
    if arguments[0] not in KINDS:
        raise unknown_name("list", arguments[0], KINDS)
    config = build(ListConfig, parse(arguments[1:]))
    if task := config.task.get("name"):
        plugins.configure("task", config.task)
    rows = KINDS[arguments[0]](task)
    if config.format == "text":
        rows = [{key: _cell(value) for key, value in row.items()} for row in rows]
    report(rows, config.format)
