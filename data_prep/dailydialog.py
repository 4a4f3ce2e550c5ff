"""DailyDialog, with natural spacing."""

from unigen.console import note
from unigen.data.corpus import Corpus, Split
from unigen.data.lines import read_lines
from unigen.data.records import Record


def _key(record: Record) -> str:
    return "".join(filter(str.isalnum, "".join(record.fields["source"]).casefold()))


class DailyDialog(Corpus):
    """DailyDialog: 13,000 everyday conversations. Those in training are left out of the other splits."""

    task = "dialogue"
    publisher = "https://github.com/ConvLab/ConvLab-3 (detokenised, with __eou__ after each turn)"
    licence = "CC BY-NC-SA 4.0"

    def _dialogues(self, name: str) -> list[Record]:
        expected = "dailydialog/[detok/]dialogues_{train,validation,test}.txt[.gz]"
        path = self.find(
            f"dailydialog/detok/dialogues_{name}.txt", f"dailydialog/dialogues_{name}.txt", expected=expected
        )
        rows = ([turn.strip() for turn in line.split("__eou__") if turn.strip()] for line in read_lines(path))
        return [
            Record({"source": turns}, f"{path}:{number}") for number, turns in enumerate(rows, 1) if turns[1:]
        ]

    def read(self, split: Split) -> list[Record]:
        train = self._dialogues("train")
        if split == "train":
            return train
        seen, records = set(map(_key, train)), self._dialogues("validation" if split == "valid" else "test")
        unseen = [record for record in records if _key(record) not in seen]
        note(
            f"{len(records) - len(unseen)} of {len(records)} {split} dialogues are in training, so left out."
        )
        return unseen
