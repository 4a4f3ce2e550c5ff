"""Where `generate` writes: standard output, a file, or a folder of subtitles."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from unigen.errors import UserError
from unigen.storage import replacing


def _require_free(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise UserError(f"{path} is a folder; output= takes a file here")
    if path.is_file() and not overwrite:
        raise UserError(f"{path} exists; add overwrite=true to replace it")


@contextmanager
def destination(name: str | Path | None, *, overwrite: bool) -> Iterator[TextIO]:
    """A file appears only if the block succeeds."""
    if name is None or name == "-":
        yield sys.stdout
        return
    _require_free(Path(name), overwrite)
    path = Path(name).resolve()
    if path.exists() and not path.is_file():  # a device or a pipe is written to, not replaced
        with path.open("w", encoding="utf-8") as file:
            yield file
        return
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        yield file


def subtitle_files(
    recordings: Sequence[tuple[str, Path]], folder: Path, suffix: str, *, overwrite: bool
) -> list[Path]:
    """A file in `folder` for each recording, given as its origin and its place there."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file, and subtitles for a folder or a list need a folder")
    files, owners = [], dict[str, str]()
    for origin, place in recordings:
        files.append(file := folder / place.with_suffix(f".{suffix}"))
        _require_free(file, overwrite)
        if (key := str(file).casefold()) in owners:  # as many file systems compare names
            raise UserError(f"{owners[key]} and {origin} would both write {file}; rename one")
        owners[key] = origin
    return files
