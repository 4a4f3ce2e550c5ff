"""Finding tasks, heads, decoders, losses, corpora and presets, the built-in ones like any other."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from pathlib import Path
from typing import Any

from unigen.config import build, without
from unigen.errors import UserError, unknown_name

GROUPS = {
    "task": "unigen.tasks",
    "head": "unigen.heads",
    "backbone": "unigen.backbones",
    "decoder": "unigen.decoders",
    "loss": "unigen.losses",
    "corpus": "unigen.corpora",
}


@cache
def installed() -> EntryPoints:
    return entry_points()  # one scan of the environment serves every group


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
