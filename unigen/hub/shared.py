"""Someone else's unigen checkpoint: fetching it, and keeping only what cannot reach beyond its folder."""

import re
import shutil
from fnmatch import fnmatch
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from unigen.checkpoint import ASSETS, CARD, CODECS, CONFIG, ENGINES, WEIGHTS, Checkpoint
from unigen.console import note
from unigen.errors import UserError
from unigen.stored import options
from unigen.stored.outside import divide, in_use, is_harmless, leaves


def wanted() -> list[str]:
    """With PyTorch at hand, engines are built from the weights and not taken on trust."""
    graphs = [] if find_spec("torch") else [f"{ENGINES}/*"]
    return [CONFIG, WEIGHTS, CARD, f"{CODECS}/*", f"{ASSETS}/*", *graphs]


def _is_ours(config: Path) -> bool:
    if not config.is_file():
        return False
    with config.open("rb") as file:
        return re.search(rb"(?m)^format_version:", file.read(options.MOST_BYTES)) is not None


def find_checkpoint(name: str) -> Path | None:
    """Its files, if `name` is a unigen checkpoint on the hub or in a folder."""
    if not (name and Path(name).is_dir()):
        return _download(name)
    return Path(name) if _is_ours(Path(name, CONFIG)) else None


@cache  # one revision serves a whole process
def _download(name: str) -> Path | None:
    if not find_spec("huggingface_hub"):
        raise UserError(f"hf:{name} needs huggingface_hub, which is not installed")
    from huggingface_hub import hf_hub_download, snapshot_download

    repository, _, revision = name.partition("@")
    is_ours = False
    try:
        config = Path(hf_hub_download(repository, CONFIG, revision=revision or None))
        if is_ours := _is_ours(config):
            return Path(snapshot_download(repository, revision=config.parent.name, allow_patterns=wanted()))
    except Exception as error:  # the hub's errors, and those of its HTTP client, share no narrower class
        if is_ours or revision or not find_spec("transformers"):
            raise UserError(f"cannot load hf:{name}: {' '.join(str(error).splitlines()[:3])}") from None
    return None


def adopt(name: str, source: Path, folder: Path) -> None:
    """Copy a checkpoint, without the options that name other files or models."""
    is_local = Path(name).is_dir()  # the hub's own cache is made of links
    for path in sorted(source.rglob("*", recurse_symlinks=False)):
        own = path.relative_to(source)
        if any(fnmatch(own.as_posix(), pattern) for pattern in wanted()) and not path.is_dir():
            if not path.is_file() or (is_local and path.is_symlink()):
                raise UserError(f"hf:{name} is refused, since its {own} is not a plain file")
            (folder / own).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / own)
    try:
        stored = options.read(folder)
        kept, apart = divide(stored.options, is_harmless)
        options.write(folder, options.Stored(kept, stored.files))
        Checkpoint(folder).verify()
    except UserError as error:
        raise UserError(str(error).replace(str(folder), f"hf:{name}")) from None
    if lost := in_use(stored.kept_apart):
        note(f"hf:{name} was made with {lost}, which it does not include.")
    if ignored := [f"{key}={value!r:.80}" for key, value in leaves(apart)]:
        note(f"hf:{name} names things outside itself, which are ignored: {', '.join(ignored)}")
