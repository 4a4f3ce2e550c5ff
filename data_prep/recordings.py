"""Find a corpus's recordings by stem, since copies are often converted to another format."""

from pathlib import Path

from unigen.errors import UserError

# Lossless formats come first, and these come before any label file that shares the stem.
_PREFERRED = (".flac", ".wav", ".sph", ".opus", ".ogg", ".mp3")


class Recordings:
    """Lists each folder once."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, Path]] = {}

    def find(self, folder: Path, stem: str, origin: str) -> Path:
        """The absolute path of `folder/stem.*`; `origin` is the line that asks for it."""
        if folder not in self._folders:
            worst_first = sorted(folder.absolute().glob("*"), key=_rank, reverse=True)
            self._folders[folder] = {path.stem: path for path in worst_first}
        if stem not in self._folders[folder]:
            raise UserError(f"{origin}: the recording {folder / stem}.* was not found")
        return self._folders[folder][stem]


def _rank(path: Path) -> tuple[int, str]:
    suffix = path.suffix.lower()
    return _PREFERRED.index(suffix) if suffix in _PREFERRED else len(_PREFERRED), suffix
