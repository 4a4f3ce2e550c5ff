"""CoVoST 2 (Wang et al., 2021): translations of Common Voice 4."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from unigen.data.corpus import Corpus, Split
from unigen.data.headers import header_key
from unigen.data.records import Record
from unigen.errors import UserError
from unigen_data_prep.lines import filled_lines
from unigen_data_prep.recordings import Recordings

_log = logging.getLogger(__name__)

_FOLDERS = ("covost2", "covost", ".")
_PARTS = {"train": ("train", "train_covost"), "valid": ("dev",), "test": ("test",)}
# These tables have no quoting. A backslash makes the next character plain.
_CELL, _ESCAPE = re.compile(r"(?:^|\t)((?:\\.|[^\t])*)"), re.compile(r"\\(.)")


class Covost2(Corpus):
    """CoVoST 2: read sentences, from 21 languages to English and from English to 15."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        source: str = "fr"
        """The spoken language."""
        target: str = "en"
        """The written language."""

    task = "speech_translation"
    publisher = "https://github.com/facebookresearch/covost, with the audio of Common Voice 4"
    licence = "see the publisher for the translations; CC0 for the audio"

    def read(self, split: Split) -> list[Record]:
        source = self.config.source
        name = f"covost_v2.{source}_{self.config.target}.tsv"
        expected = f"covost2/{source}/{{{name},validated.tsv,clips/*}}"
        translations, validated, clips = (
            self.find(*(f"{folder}/{source}/{file}" for folder in _FOLDERS), expected=expected)
            for file in (name, "validated.tsv", "clips")
        )
        transcripts = {clip: sentence for _, (clip, sentence) in _rows(validated, "path", "sentence")}
        recordings, records, empty = Recordings(), [], []
        for origin, (clip, translation, part) in _rows(translations, "path", "translation", "split"):
            if part.strip() not in _PARTS[split]:
                continue
            if clip not in transcripts:
                raise UserError(f"{origin}: {validated} has no {clip}; is it from version 4 of Common Voice?")
            path = recordings.find(clips, PurePosixPath(clip).stem, origin)
            if path.stat().st_size:
                fields = {"source": str(path), "target": translation, "transcript": transcripts[clip]}
                records.append(Record(fields, origin))
            else:
                empty.append(origin)
        if empty:  # the release has some
            _log.warning("%d rows have an empty file and are left out; the first is %s", len(empty), empty[0])
        return records


def _cells(line: str) -> list[str]:
    if "\\" not in line:
        return line.split("\t")
    return [_ESCAPE.sub(r"\1", cell) for cell in _CELL.findall(line)]


def _rows(path: Path, *columns: str) -> Iterator[tuple[str, list[str]]]:
    """These cells of each row, with its file and line."""
    lines = filled_lines(path)
    first, line = next(lines, (f"{path}:1", ""))
    header = [header_key(cell) for cell in _cells(line)]
    if missing := [name for name in columns if name not in header]:
        raise UserError(f"{first}: the tab-separated header has no column {missing[0]!r}")
    places = [header.index(name) for name in columns]
    for origin, line in lines:
        if not max(places) < len(cells := _cells(line)) <= len(header):
            raise UserError(f"{origin}: {len(cells)} columns, but the header has {len(header)}")
        yield origin, [cells[place] for place in places]
