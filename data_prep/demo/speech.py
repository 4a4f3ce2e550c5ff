"""The recordings that `synthesise.py` made."""

from collections.abc import Sequence
from pathlib import Path

from unigen.data.corpus import Split
from unigen.data.files import read_records
from unigen.data.records import Record
from unigen_data_prep.demo.base import DemoCorpus

RECORDINGS = Path(__file__).parent / "recordings"


class DemoSpeech(DemoCorpus):
    """Synthetic: short commands and digits spoken by eSpeak NG."""

    task = "asr"

    def read(self, split: Split) -> Sequence[Record]:
        return read_records([str(RECORDINGS / f"{split}.tsv")], {"source": ("audio",), "target": ("text",)})
