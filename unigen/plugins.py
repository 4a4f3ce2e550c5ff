"""Finding tasks, heads, decoders, losses, corpora and presets, the built-in ones like any other."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from pathlib import Path
from typing import Any

from unigen.config import build, without
from unigen.errors import UserError, unknown_name
from unigen.plugin_files import entries_of

GROUPS = {
    "task": "unigen.tasks",
    "head": "unigen.heads",
    "backbone": "unigen.backbones",
    "decoder": "unigen.decoders",
    "loss": "unigen.losses",
    "metric": "unigen.metrics",
    "corpus": "unigen.corpora",
}
FILES = "UNIGEN_PLUGIN_FILES"
"""The variable that lists the plugin files, as JSON, so that a spawned process finds them too."""


@cache
def installed() -> EntryPoints:
    """One scan of the environment serves every group."""
    return EntryPoints([*entry_points(), *(entry for path in _files() for entry in entries_of(Path(path)))])


def _files() -> list[str]:
    return list(json.loads(os.environ.get(FILES, "[]")))


def add(*files: str | os.PathLike[str]) -> None:
    """Run Python files, and offer their classes as plugins in this process and in those that it starts."""
    paths = [Path(file).resolve() for file in files]
    for path in paths:
        entries_of(path)
    os.environ[FILES] = json.dumps(list(dict.fromkeys([*_files(), *map(str, paths)])))
    installed.cache_clear()


def _load(entry: EntryPoint) -> Any:
    try:
        return entry.load()
    except Exception as error:
        raise UserError(f"the plugin {entry.name!r} ({entry.value}) failed to load: {error!r}") from error


def names(kind: str) -> list[str]:
    return sorted(installed().select(group=GROUPS[kind]).names)


def find(kind: str, name: str) -> Any:
    """The class registered under `name`."""
    entries = {entry.value: entry for entry in installed().select(group=GROUPS[kind], name=name)}
    if not entries:
        raise unknown_name(kind, name, names(kind))
    if len(entries) > 1:
        raise UserError(f"several plugins claim the {kind} {name!r}: {', '.join(entries)}")
    return _load(*entries.values())


def configure(kind: str, section: Mapping[str, Any], prefix: str = "", beside: Sequence[str] = ()) -> Any:
    """The `Config` of the plugin that `section["name"]` names, filled from the section's other keys."""
    schema = find(kind, section["name"]).Config
    try:
        return build(schema, without(section, "name"), prefix or f"{kind}.", beside)
    except UserError as error:
        raise UserError(f"for the {kind} {section['name']!r}: {error}") from None


def create(
    kind: str, section: Mapping[str, Any], *arguments: Any, prefix: str = "", beside: Sequence[str] = ()
) -> Any:
    return find(kind, section["name"])(configure(kind, section, prefix, beside), *arguments)


def presets(group: str) -> dict[str, Path]:
    """The YAML files in the folder `group` (task, model, data or recipe) of every configuration package."""
    found = defaultdict(list)
    for entry in installed().select(group="unigen.configs"):
        for path in sorted((Path(_load(entry).__file__).parent / group).glob("*.yaml")):
            found[path.stem].append(path)
    for name, paths in found.items():
        if len(paths) > 1:
            raise UserError(f"several plugins define the {group} {name!r}: {', '.join(map(str, paths))}")
    return {name: paths[0] for name, paths in found.items()}
