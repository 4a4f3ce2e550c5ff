"""`hf:NAME`: a shared checkpoint or a model from transformers, as an ordinary folder in the user's cache."""

import hashlib
import re
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from os import PathLike, fspath
from pathlib import Path

from unigen.console import note
from unigen.errors import UserError
from unigen.storage import drafting

HUB = "hf:"
CONVERSION = 2  # raise it when the same model would convert differently


def locate(checkpoint: str | PathLike[str]) -> Path:
    """The folder that a checkpoint's name stands for."""
    name = fspath(checkpoint)
    return _fetched(name.removeprefix(HUB)) if name.startswith(HUB) else Path(name)


def anchor(name: str, folder: Path) -> str:
    """The same checkpoint, named so that it is found from anywhere."""
    path = folder / name.removeprefix(HUB)
    if name.startswith(HUB):
        return f"{HUB}{path.resolve()}" if name != HUB and path.is_dir() else name
    return str(path.resolve())


def _fetched(name: str) -> Path:
    """`name` is on the hub, or is a folder. A conversion is kept; a unigen checkpoint follows the hub."""
    name = anchor(HUB + name, Path()).removeprefix(HUB)
    converted = _cached(name, *_identity(name, "*"))
    if converted.exists():
        return converted
    from unigen.hub import shared

    if source := shared.find_checkpoint(name):
        folder = _cached(name, source.name, shared.wanted(), *_identity(name, "**/*"))
        return _made(folder, partial(shared.adopt, name, source))
    return _made(converted, partial(_convert, name))


def _identity(name: str, pattern: str) -> list[object]:
    files = sorted(filter(Path.is_file, Path(name).glob(pattern))) if name and Path(name).is_dir() else []
    return [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def _cached(name: str, *identity: object) -> Path:
    from platformdirs import user_cache_path

    label = re.sub(r"[^\w-]+", "-", Path(name).name)[:40]
    digest = hashlib.sha256(repr([CONVERSION, name, *identity]).encode()).hexdigest()[:12]
    return user_cache_path("unigen") / "pretrained" / f"{label}-{digest}"


def _made(folder: Path, make: Callable[[Path], None]) -> Path:
    if not folder.exists():
        from filelock import FileLock

        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                with drafting(folder) as draft:
                    make(draft)
    return folder


def _convert(name: str, folder: Path) -> None:
    if not find_spec("transformers"):
        raise UserError(f"hf:{name} is not a unigen checkpoint, and converting it needs the full install")
    note(f"Fetching and converting {name}; this happens once.")
    from unigen.hub.conversion import convert

    convert(name, folder)
