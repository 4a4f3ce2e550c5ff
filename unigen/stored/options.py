"""A checkpoint's options on disk: `config.yaml`, which can be shared, and the user's own `paths.yaml`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import yaml

from unigen.config import Options, merge, read_yaml, to_yaml, without
from unigen.console import note
from unigen.errors import UserError
from unigen.storage import replacing, write_text
from unigen.stored import checksums
from unigen.stored.outside import divide, is_public, leaves, located

FORMAT_VERSION = 2
CONFIG, PATHS = "config.yaml", "paths.yaml"
MOST_BYTES, MOST_VALUES = 2**18, 50_000
ABOUT = ("format_version", "checksum", "files", "kept_apart")
"""The keys that describe the folder, and are not options."""


class _Named(msgspec.Struct):
    name: str


class _Model(msgspec.Struct):
    heads: dict[str, dict[str, Any]]
    name: str = ""


class _Layout(msgspec.Struct):
    task: _Named
    model: _Model
    data: dict[str, Any]
    decoder: dict[str, Any]
    files: dict[str, str] | None = None
    kept_apart: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Stored:
    options: Options
    files: dict[str, str] | None
    """The size and checksum of each vocabulary and asset. Format 1 has none."""
    kept_apart: tuple[str, ...] = ()
    """The options that were written to `paths.yaml`."""


def _bounded(path: Path) -> Options:
    """YAML's aliases let a few lines stand for billions of values, so count them before expanding any."""
    if not path.is_file() or path.stat().st_size > MOST_BYTES:
        raise UserError(f"{path} is damaged: it is not a file of at most {MOST_BYTES // 1024} KB")
    try:
        nodes = [yaml.compose(path.read_bytes(), yaml.SafeLoader)]
        for node in nodes:
            if isinstance(node, yaml.CollectionNode):
                is_mapping = isinstance(node, yaml.MappingNode)
                nodes += [own for pair in node.value for own in pair] if is_mapping else node.value
            if len(nodes) > MOST_VALUES:
                raise UserError(f"{path} is damaged: it holds more than {MOST_VALUES:,} values")
        return read_yaml(path)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise UserError(f"{path} is damaged: {' '.join(str(error).split())[:200]}") from None


def _with_paths(content: Options, folder: Path) -> Options:
    return merge(content, _bounded(folder / PATHS)) if (folder / PATHS).exists() else content


def read(folder: Path) -> Stored:
    """As it is stored, with any `checkpoint:` path unresolved."""
    path = folder / CONFIG
    content = _bounded(path)
    version = content.get("format_version")
    if type(version) is not int or not 1 <= version <= FORMAT_VERSION:
        advice = ", so upgrade unigen" if type(version) is int and version > FORMAT_VERSION else ""
        raise UserError(
            f"{folder} has format version {version!s:.20}; this unigen reads 1 to {FORMAT_VERSION}{advice}"
        )
    if not checksums.unseal(path, required="checksum" in content):
        raise checksums.altered(path, "if the edit is yours, delete its `checksum:` line")
    content = _with_paths(content, folder)
    try:
        layout = msgspec.convert(content, _Layout)
    except msgspec.ValidationError as error:
        raise UserError(f"{path} is damaged: {error}") from None
    return Stored(without(content, *ABOUT), layout.files, layout.kept_apart)


def write(folder: Path, stored: Stored) -> None:
    shared, apart = divide(stored.options, is_public)
    if apart or (folder / PATHS).exists():
        write_text(folder / PATHS, to_yaml(apart))
    head = {"format_version": FORMAT_VERSION, "checksum": f"sha256-{checksums.BLANK}"}
    tail = {"kept_apart": [key for key, _ in leaves(apart)], "files": stored.files}
    with replacing(folder / CONFIG) as draft:
        draft.write_bytes(to_yaml(head | shared | tail).encode())
        checksums.seal(draft)


def read_config(path: Path) -> Options:
    """The options in a `config=` file, which may be a checkpoint's, or an edited copy of one."""
    content = read_yaml(path)
    if apart := content.get("kept_apart"):
        content = _with_paths(content, path.parent)
        if not (path.parent / PATHS).exists():
            note(f"{path} has no {PATHS} beside it, and so lacks {', '.join(map(str, apart))}.")
    return located(without(content, *ABOUT), path.parent)
