"""The LJ Speech corpus."""

from collections.abc import Mapping

from unigen.data.corpus import Corpus, Split
from unigen.data.records import Record
from unigen.errors import UserError
from unigen_data_prep.lines import filled_lines
from unigen_data_prep.recordings import Recordings

_EXPECTED = "LJSpeech-1.1/metadata.csv and LJSpeech-1.1/wavs/ID.*"
# The corpus has no splits of its own. Whole chapters are held out, so that no passage is on both sides.
_HELD_OUT: Mapping[str, Split] = {"LJ001": "test", "LJ002": "test", "LJ003": "valid"}


class LjSpeech(Corpus):
    """LJ Speech: 24 hours of English non-fiction by one speaker."""

    task = "tts"
    publisher = "https://keithito.com/LJ-Speech-Dataset/"
    licence = "public domain"

    def read(self, split: Split) -> list[Record]:
        table = self.find("LJSpeech-1.1/metadata.csv", "LJSpeech/metadata.csv", expected=_EXPECTED)
        recordings, records = Recordings(), []
        for origin, line in filled_lines(table):
            # Not a CSV reader: the quotation marks belong to the text, and are often unpaired.
            name, *texts = (cell.strip() for cell in line.split("|"))
            if len(texts) not in (1, 2):
                raise UserError(f"{origin}: expected 'ID|text|text in words', but found {line!r:.80}")
            if _HELD_OUT.get(name.partition("-")[0].upper(), "train") == split:
                audio = recordings.find(table.parent / "wavs", name, origin)
                records.append(Record({"source": texts[-1] or texts[0], "target": str(audio)}, origin))
        return records
