"""IWSLT14 German-English, in the split that fairseq's `prepare-iwslt14.sh` makes and the papers use."""

from dataclasses import dataclass
from pathlib import Path

from unigen.data.corpus import Corpus, Split
from unigen.data.lines import read_aligned
from unigen.data.records import Record
from unigen_data_prep.english_german import Direction

FOLDERS = ("iwslt14", "iwslt14.tokenized.de-en")
SUBWORD_JOINT = "@@ "


class Iwslt14(Corpus):
    """IWSLT14: 160,000 sentences of TED talks in German and English, tokenised and lower-cased."""

    task = "mt"
    publisher = "https://wit3.fbk.eu, through fairseq's examples/translation/prepare-iwslt14.sh"
    licence = "CC BY-NC-ND 3.0"

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Direction):
        source: str = "de"
        target: str = "en"

    config: Config

    def read(self, split: Split) -> list[Record]:
        paths = [self._file(f"{split}.{code}") for code in (self.config.source, self.config.target)]
        return [  # the script's subwords are joined again, since a model learns its own
            Record(
                {"source": source.replace(SUBWORD_JOINT, ""), "target": target.replace(SUBWORD_JOINT, "")},
                f"{paths[0]}:{number}",
            )
            for number, (source, target) in enumerate(read_aligned(paths), 1)
        ]

    def _file(self, name: str) -> Path:
        expected = f"{' or '.join(f'{folder}/' for folder in FOLDERS)} with {{train,valid,test}}.{{de,en}}"
        return self.find(*(f"{folder}/{name}" for folder in FOLDERS), expected=expected)
