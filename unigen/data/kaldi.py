"""Kaldi-style data folders: `wav.scp`, `text` and `segments`. A command found in one is never run."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from unigen.codecs.recordings import Clip
from unigen.data.headers import Wanted
from unigen.data.lines import read_lines
from unigen.data.records import Record
from unigen.errors import UserError

RECORDINGS, SEGMENTS, TEXT = "wav.scp", "segments", "text"
_ARCHIVE = re.compile(r":\d+(\[.*\])?$")
_FORMAT_THEM = (
    "Write the audio to WAV or FLAC files and list their paths, as ESPnet's recipes do in dump/raw/"
)


class Entry[Value](NamedTuple):
    origin: str  # file and line
    value: Value


def is_data_folder(path: str | Path) -> bool:
    return Path(path, RECORDINGS).is_file()


def _roots(folder: Path) -> list[Path]:
    return [folder, *folder.resolve().parents, Path()]


def from_recipe(name: str, folder: Path) -> Path:
    """Where a path written in `folder` leads. It starts from the recipe's folder, somewhere above."""
    return next(filter(Path.exists, (root / name for root in _roots(folder))), Path(name))


def _read_table(path: Path) -> dict[str, Entry[str]]:
    """Lines of a key, white space and the rest."""
    entries: dict[str, Entry[str]] = {}
    for number, line in enumerate(read_lines(path), start=1):
        if words := line.split(maxsplit=1):
            key, origin = words[0], f"{path}:{number}"
            if key in entries:
                raise UserError(f"{origin}: {key} is already on {entries[key].origin}; ids must be unique")
            entries[key] = Entry(origin, "".join(words[1:]).strip())
    return entries


def _recordings(folder: Path) -> dict[str, Entry[Path]]:
    entries, roots = {}, _roots(folder)
    for key, (origin, name) in _read_table(folder / RECORDINGS).items():
        if name.startswith("|") or name.endswith("|"):
            raise UserError(f"{origin}: {name!r:.80} is a command, and unigen never runs one. {_FORMAT_THEM}")
        if _ARCHIVE.search(name):
            raise UserError(f"{origin}: {name!r:.80} is a place in an archive, not a file. {_FORMAT_THEM}")
        if name in ("", "-") or "\0" in name:
            raise UserError(f"{origin}: expected an id and then the path of a recording")
        # One root nearly always serves the whole file, so the last that did is tried first.
        if root := next((root for root in roots if (root / name).exists()), None):
            roots = [root, *(other for other in roots if other is not root)]
        entries[key] = Entry(origin, root / name if root else Path(name))
    return entries


def _clip(segment: Entry[str], recordings: Mapping[str, Entry[Path]]) -> Clip:
    origin, line = segment
    try:
        recording, first, last = line.split()
        start, end = float(first), float(last)
    except ValueError:
        raise UserError(f"{origin}: expected 'UTTERANCE RECORDING START END', in seconds") from None
    if recording not in recordings:
        raise UserError(f"{origin}: {RECORDINGS} has no recording {recording}")
    if not 0 <= start < (math.inf if end == -1 else end) or end == math.inf:
        raise UserError(f"{origin}: a segment cannot run from {first} to {last} seconds")
    return Clip(recordings[recording].value, start, None if end == -1 else end)


def read_utterances(folder: Path) -> Mapping[str, Entry[Path] | Entry[Clip]]:
    """Each utterance's audio by its id, in the order of `segments`, or else of `wav.scp`."""
    if not is_data_folder(folder):
        hint = "; features (feats.scp) are not read" if (folder / "feats.scp").exists() else ""
        raise UserError(f"{folder} is a folder, but has no {RECORDINGS} as a Kaldi data folder does{hint}")
    recordings = _recordings(folder)
    if not (folder / SEGMENTS).exists():
        return recordings
    segments = _read_table(folder / SEGMENTS)
    return {key: Entry(segment.origin, _clip(segment, recordings)) for key, segment in segments.items()}


def _file_of(folder: Path, field: str, wanted: Wanted) -> str:
    if wanted.chosen:
        return wanted.chosen[list(wanted.columns).index(field)]
    names = (*wanted.columns[field], field)
    if "audio" in names:
        return RECORDINGS
    return next((name for name in names if (folder / name).is_file()), TEXT if TEXT in names else field)


def read_data_folder(folder: Path, wanted: Wanted) -> list[Record]:
    """A field is the audio, or comes from the file with one of its names. `data.columns` names files."""
    utterances = read_utterances(folder)
    files = {field: _file_of(folder, field, wanted) for field in wanted.columns}
    files |= {field: field for field in wanted.optional if (folder / field).is_file()}
    if RECORDINGS not in files.values():
        raise UserError(f"{folder} is a folder of speech, and nothing here reads audio from its {RECORDINGS}")
    tables = {name: _read_table(folder / name) for name in files.values() if name != RECORDINGS}
    for name, table in tables.items():
        for key in (key for key in table if key not in utterances):
            raise UserError(f"{table[key].origin}: the utterance {key} has no audio; add it or drop the line")
        for key in (key for key in utterances if key not in table):
            raise UserError(f"{utterances[key].origin}: the utterance {key} has no line in {folder / name}")
    return [
        Record({field: tables.get(name, utterances)[key].value for field, name in files.items()}, origin)
        for key, (origin, _) in utterances.items()
    ]
