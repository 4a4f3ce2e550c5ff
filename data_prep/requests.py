"""TOP, SNIPS and ATIS."""

from collections.abc import Sequence
from dataclasses import dataclass

from unigen.data.corpus import Corpus, Split
from unigen.data.records import Record
from unigen.errors import UserError
from unigen.text.tokenised import detokenise
from unigen_data_prep.lines import filled_lines
from unigen_tasks.semantic_parsing.formats import read_tagged_folder


class Top(Corpus):
    """TOP: requests about events and navigation, with nested intents."""

    task = "semantic_parsing"
    publisher = "https://fb.me/semanticparsingdialog"
    licence = "CC BY-SA"

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        unsupported: bool = False
        """Keep the requests whose intent is one of the UNSUPPORTED ones."""

    def read(self, split: Split) -> Sequence[Record]:
        path = self.find(
            f"top/{'eval' if split == 'valid' else split}.tsv", expected="top/{train,eval,test}.tsv[.gz]"
        )
        records = []
        for origin, line in filled_lines(path):
            if len(cells := line.split("\t")) != 3:
                raise UserError(f"{origin}: expected the text, its tokens and a tree, with tabs between")
            if self.config.unsupported or not cells[2].startswith("[IN:UNSUPPORTED"):
                records.append(Record({"source": detokenise(cells[1]), "target": cells[2]}, origin))
        return records


class Snips(Corpus):
    """SNIPS: 14,000 requests to a voice assistant, with seven intents and flat slots."""

    task = "semantic_parsing"
    publisher = "https://github.com/MiuLab/SlotGated-SLU"
    licence = "CC0"
    folder = "snips"

    def read(self, split: Split) -> Sequence[Record]:
        expected = f"{self.folder}/{{train,valid,test}}/{{seq.in,seq.out,label}}"
        return read_tagged_folder(self.find(f"{self.folder}/{split}", expected=expected))


class Atis(Snips):
    """ATIS: 5,900 requests about flights, with flat slots."""

    licence = "not stated"
    folder = "atis"
