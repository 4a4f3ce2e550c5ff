"""`unigen list`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from inspect import getdoc
from typing import Any

from unigen import plugins
from unigen.cli.arguments import Format, parse, report
from unigen.config import Options, as_options, build, read_yaml
from unigen.errors import UserError, unknown_name


@dataclass(frozen=True, kw_only=True, slots=True)
class ListConfig:
    task: dict[str, Any] = field(default_factory=dict)
    format: Format = "text"


def _plugin(kind: str, name: str) -> Options:
    options = as_options(plugins.configure(kind, {"name": name}))
    summary = (getdoc(plugins.find(kind, name)) or "").partition("\n")[0]
    return {"name": name, "summary": summary, "options": options}


def _tasks(task: str | None) -> list[Options]:
    return [_plugin("task", name) for name in plugins.names("task") if task in (None, name)]


def _presets(task: str | None) -> list[Options]:
    """Their `heads` map each key, by which a decoder finds a head, to its plugin."""
    rows = []
    for name, path in plugins.presets("model").items():
        options = read_yaml(path)
        heads = {role: own.get("name", role) for role, own in options["model"]["heads"].items()}
        rows.append({"name": name, "summary": options.get("summary", ""), "heads": heads})
    if task is None:
        return rows
    from unigen.training.plan import fitting_models

    fitting = fitting_models(plugins.create("task", {"name": task}))
    return [row for row in rows if row["name"] in fitting]


def _models(task: str | None) -> list[Options]:
    return [row | {"heads": list(row["heads"])} for row in _presets(task)]


def _decoders(task: str | None) -> list[Options]:
    models, rows = _presets(task), []
    for name in plugins.names("decoder"):
        needs = set(plugins.find("decoder", name).needs)
        if (fit := [model["name"] for model in models if needs <= set(model["heads"])]) or task is None:
            rows.append(_plugin("decoder", name) | {"models": fit})
    return rows


def _heads(task: str | None) -> list[Options]:
    used = {head for model in _presets(task) for head in model["heads"].values()}
    return [_plugin("head", name) for name in plugins.names("head") if task is None or name in used]


def _losses(task: str | None) -> list[Options]:
    kinds = {
        model["name"]: {plugins.find("head", head).predicts for head in model["heads"].values()}
        for model in _presets(task)
    }
    rows = []
    for name in plugins.names("loss"):
        reads = set(plugins.find("loss", name).reads)
        if (fit := [model for model, own in kinds.items() if own & reads]) or task is None:
            rows.append(_plugin("loss", name) | {"models": fit})
    return rows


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
