"""`hf:NAME`: a model from transformers, converted once into an ordinary checkpoint in the user's cache."""

import hashlib
import re
import tempfile
from os import PathLike, fspath
from pathlib import Path

from unigen.console import note

HUB = "hf:"
CONVERSION = 2  # raise it when the same model would convert differently


def locate(checkpoint: str | PathLike[str]) -> Path:
    """The folder that a checkpoint's name stands for."""
    name = fspath(checkpoint)
    return _converted(name.removeprefix(HUB)) if name.startswith(HUB) else Path(name)


def anchor(name: str, folder: Path) -> str:
    """The same checkpoint, named so that it is found from anywhere."""
    path = folder / name.removeprefix(HUB)
    if name.startswith(HUB):
        return f"{HUB}{path.resolve()}" if name != HUB and path.is_dir() else name
    return str(path.resolve())


def _converted(name: str) -> Path:
    """`name` is a model on the hub, or a folder that transformers saved."""
    from platformdirs import user_cache_path

    name = anchor(HUB + name, Path()).removeprefix(HUB)
    files = sorted(filter(Path.is_file, Path(name).iterdir())) if name and Path(name).is_dir() else []
    identity = [CONVERSION, name, *((file, file.stat().st_size, file.stat().st_mtime_ns) for file in files)]
    label = re.sub(r"[^\w-]+", "-", Path(name).name)[:40]
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
    folder = user_cache_path("unigen") / "pretrained" / f"{label}-{digest}"
    if not folder.exists():
        from filelock import FileLock

        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"), tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            if not folder.exists():
                note(f"Fetching and converting {name}; this happens once.")
                from unigen.hub.conversion import convert

                convert(name, Path(scratch, "draft"))
                Path(scratch, "draft").replace(folder)
    return folder
