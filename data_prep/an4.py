"""CMU's AN4 (census) database."""

import re
from pathlib import PurePosixPath

from unigen.data.corpus import Corpus, Split
from unigen.data.lines import read_aligned
from unigen.data.records import Record
from unigen.errors import UserError
from unigen_data_prep.recordings import Recordings
from unigen_data_prep.splits import stable_hash

_EXPECTED = "an4/etc/an4_{train,test}.{fileids,transcription} and an4/wav/*/SPEAKER/ID.*"
_TRANSCRIPTION = re.compile(r"\s*(?:<s>)?(?P<words>.*?)(?:</s>)?\s*\((?P<id>[^()]+)\)\s*")
_VALID_SPEAKERS = 6


class An4(Corpus):
    """AN4: 48 minutes of spelled names, numbers and dates, in English."""

    task = "asr"
    publisher = "https://github.com/cmusphinx/an4"
    licence = "BSD-style, for any purpose (Carnegie Mellon University)"

    def read(self, split: Split) -> list[Record]:
        if split == "test":
            return self._read_part("test")
        # AN4 has no development set. Holding out whole speakers makes validation as hard as the test.
        records = self._read_part("train")
        held_out = sorted({_speaker(record) for record in records}, key=stable_hash)[:_VALID_SPEAKERS]
        return [record for record in records if (_speaker(record) in held_out) == (split == "valid")]

    def _read_part(self, part: str) -> list[Record]:
        ids = self.find(f"an4/etc/an4_{part}.fileids", expected=_EXPECTED)
        transcriptions = self.find(f"an4/etc/an4_{part}.transcription", expected=_EXPECTED)
        audio = self.find("an4/wav", expected=_EXPECTED)
        recordings, records = Recordings(), []
        for number, (file_id, line) in enumerate(read_aligned([ids, transcriptions]), 1):
            origin, name = f"{transcriptions}:{number}", PurePosixPath(file_id.strip())
            parts = _TRANSCRIPTION.fullmatch(line)
            if not parts or parts["id"].lower() != name.name.lower():
                raise UserError(f"{origin}: expected 'WORDS ({name.name})', but found {line!r:.80}")
            path = recordings.find(audio / name.parent, name.name, f"{ids}:{number}")
            records.append(Record({"source": str(path), "target": parts["words"].strip()}, origin))
        return records


def _speaker(record: Record) -> str:
    return record.path("source").parent.name
