"""Checksums, which show that a file is as it was saved. They do not show who saved it."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from unigen.errors import UserError

BLANK = "0" * 64
"""It stands in a file's own checksum while that is computed."""
OWN = re.compile(rb"checksum\\?\"?: \\?\"?sha256-([0-9a-f]{64})")  # in YAML, or in JSON within JSON
HEAD = 256  # a file's own checksum lies within so many bytes of its start


def of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(path: Path) -> str:
    """A file's size and checksum."""
    return f"{path.stat().st_size} {of_file(path)}"


def matches(path: Path, stamped: str) -> bool:
    """The size comes first, so that a file of absurd size is never read."""
    return path.is_file() and stamped.startswith(f"{path.stat().st_size} ") and stamp(path) == stamped


def files_in(folder: Path, names: Iterable[str]) -> dict[str, Path]:
    """The files under these subfolders, but for hidden ones, which file managers leave about."""
    paths = (path for name in names for path in sorted((folder / name).rglob("[!.]*")) if not path.is_dir())
    return {path.relative_to(folder).as_posix(): path for path in paths}


def altered(path: Path, advice: str = "copy or download it again") -> UserError:
    return UserError(f"{path} is damaged or was altered, since it does not match its checksum; {advice}")


def verify(folder: Path, found: Mapping[str, Path], stamps: Mapping[str, str]) -> None:
    if lacking := stamps.keys() - found.keys():
        raise UserError(f"{folder} lacks its file {min(lacking)}; copy or download it again")
    for name, path in found.items():
        if name not in stamps:
            raise UserError(f"{path} was not saved with this checkpoint; remove it")
        if not matches(path, stamps[name]):
            raise altered(path)


def _own(path: Path, salt: str) -> tuple[re.Match[bytes] | None, str]:
    """Where a file holds its own checksum, and what that should be."""
    with path.open("rb") as file:
        head = file.read(HEAD)
        if place := OWN.search(head):
            head = head[: place.start(1)] + BLANK.encode() + head[place.end(1) :]
        return place, hashlib.file_digest(file, lambda: hashlib.sha256(salt.encode() + head)).hexdigest()


def seal(path: Path, salt: str = "") -> None:
    """Fill in the blank checksum in a file's head. One atomic write then saves both."""
    place, checksum = _own(path, salt)
    assert place is not None
    with path.open("r+b") as file:
        file.seek(place.start(1))
        file.write(checksum.encode())


def unseal(path: Path, salt: str = "", *, required: bool) -> str | None:
    """The checksum of a file, or None if it holds another."""
    place, checksum = _own(path, salt)
    return checksum if (place[1].decode() == checksum if place else not required) else None
