"""The Mboshi-French corpus (Godard et al., 2018)."""

import html
import re
from pathlib import Path

from unigen.data.corpus import Corpus, Split
from unigen.data.lines import read_lines
from unigen.data.records import Record
from unigen_data_prep.recordings import Recordings
from unigen_data_prep.splits import stable_hash

_EXPECTED = "mboshi/full_corpus_newsplit/{train,dev}/ID.{wav,mb.cleaned,fr.cleaned}"
_FOLDERS = ("mboshi", "mboshi-french-parallel-corpus")
_TRANSLATION, _TRANSCRIPT = ".fr.cleaned", ".mb.cleaned"
_VALID_ONE_IN = 20


class Mboshi(Corpus):
    """Mboshi: 4.5 hours of short read sentences, with transcripts and French translations."""

    task = "speech_translation"
    publisher = "https://github.com/besacier/mboshi-french-parallel-corpus"
    licence = "not stated; offered for research on language documentation"

    def read(self, split: Split) -> list[Record]:
        if split == "test":  # the corpus has no other set to report on
            return self._read_part("dev")
        # Several speakers read one sentence. As in `dev`, no held-out transcript is trained on.
        return [
            record
            for record in self._read_part("train")
            if (stable_hash(record.text("transcript")) % _VALID_ONE_IN == 0) == (split == "valid")
        ]

    def _read_part(self, part: str) -> list[Record]:
        folder = self.find(*(f"{name}/full_corpus_newsplit/{part}" for name in _FOLDERS), expected=_EXPECTED)
        recordings, records = Recordings(), []
        for translation in sorted(folder.glob(f"[!.]*{_TRANSLATION}")):
            stem, origin = translation.name.removesuffix(_TRANSLATION), f"{translation}:1"
            fields = {
                "source": str(recordings.find(folder, stem, origin)),
                "target": _untokenised(_sentence(translation)),
                "transcript": _sentence(folder / f"{stem}{_TRANSCRIPT}"),
            }
            records.append(Record(fields, origin))
        if not records:
            raise self.missing(folder / f"*{_TRANSLATION}", expected=_EXPECTED)
        return records


def _sentence(path: Path) -> str:
    return " ".join(word for line in read_lines(str(path)) for word in line.split())


def _untokenised(french: str) -> str:
    """Undo Moses. BLEU would read `l&apos; eau` as five words, four of which come for free."""
    return re.sub(r"(?<=\w') (?=\w)| (?=[.,](?: |$))", "", html.unescape(french))
