"""The one voice that `synthesise.py` made."""

from collections.abc import Sequence
from pathlib import Path

from unigen.data.corpus import Split
from unigen.data.files import read_records
from unigen.data.records import Record
from unigen_data_prep.demo.base import DemoCorpus

VOICE = Path(__file__).parent / "one_voice"


class DemoVoice(DemoCorpus):
    """Synthetic: short commands and digits in one voice of eSpeak NG."""

    task = "tts"

    def read(self, split: Split) -> Sequence[Record]:
        return read_records([str(VOICE / f"{split}.tsv")], {"source": ("text",), "target": ("audio",)})
