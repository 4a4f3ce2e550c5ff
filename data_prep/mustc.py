"""MuST-C (Di Gangi et al., 2019), and any corpus in its layout: segments of long recordings."""

import math
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from unigen.codecs.recordings import Clip
from unigen.data.corpus import Corpus, Split
from unigen.data.lines import read_aligned, read_text
from unigen.data.records import Record
from unigen.errors import UserError
from unigen_data_prep.recordings import Recordings

_FOLDERS = ("mustc", "must-c", "MUSTC_v1.0", ".")
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # reads every value as text


class MustC(Corpus):
    """MuST-C: English TED talks cut into sentences, with transcripts and translations."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        source: str = "en"
        """The spoken language."""
        target: str = "de"
        """The written language."""
        test_set: str = "tst-COMMON"
        """The part that is the test split, such as `tst-HE`."""

    task = "speech_translation"
    publisher = "https://mt.fbk.eu/must-c/"
    licence = "CC BY-NC-ND 4.0"

    def read(self, split: Split) -> list[Record]:
        source, target = self.config.source, self.config.target
        part = {"train": "train", "valid": "dev", "test": self.config.test_set}[split]
        inside = f"{source}-{target}/data/{part}"
        expected = f"mustc/{inside}/txt/{part}.{{yaml,{source},{target}}} and mustc/{inside}/wav/*"
        index, *texts = (
            self.find(*(f"{folder}/{inside}/txt/{part}.{ending}" for folder in _FOLDERS), expected=expected)
            for ending in ("yaml", source, target)
        )
        segments, pairs = _segments(index), read_aligned(texts)
        if len(segments) != len(pairs):
            raise UserError(f"{index} has {len(segments)} segments, but {texts[0]} has {len(pairs)} lines")
        recordings, records = Recordings(), []
        for (origin, segment), (transcript, translation) in zip(segments, pairs, strict=True):
            stem, start, end = _span(segment, origin)
            clip = Clip(recordings.find(index.parent.parent / "wav", stem, origin), start, end)
            records.append(Record({"source": clip, "target": translation, "transcript": transcript}, origin))
        return records


def _segments(path: Path) -> list[tuple[str, Any]]:
    """Each item of the file's list as a node, which knows its line."""
    try:
        root = yaml.compose(read_text(path), _LOADER)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise UserError(f"{path}:{mark.line + 1 if mark else 1}: not valid YAML") from None
    if not isinstance(root, yaml.SequenceNode):
        raise UserError(f"{path}:1: expected a list of segments")
    return [(f"{path}:{node.start_mark.line + 1}", node) for node in root.value]


def _span(segment: Any, origin: str) -> tuple[str, float, float]:
    """The recording's stem, and the segment's start and end."""
    try:
        fields = {key.value: value.value for key, value in segment.value}
        stem, start, seconds = PurePosixPath(fields["wav"]).stem, fields["offset"], fields["duration"]
        start, seconds = float(start), float(seconds)
    except KeyError, TypeError, ValueError:
        raise UserError(f"{origin}: expected {{wav: FILE, offset: SECONDS, duration: SECONDS}}") from None
    if not (0 <= start < math.inf and 0 <= seconds < math.inf):
        raise UserError(f"{origin}: offset and duration must be zero or more, not {start:g} and {seconds:g}")
    return stem, start, start + seconds
