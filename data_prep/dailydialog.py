"""DailyDialog, with natural spacing."""

from unigen.console import note
from unigen.data.corpus import Corpus, Split
from unigen.data.records import Record
from unigen_data_prep.lines import filled_lines
from unigen_data_prep.splits import letters_of


def _key(record: Record) -> str:
    return letters_of("".join(record.fields["source"]))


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
        return [
            Record({"source": turns}, origin)
            for origin, line in filled_lines(path)
            if len(turns := [turn.strip() for turn in line.split("__eou__") if turn.strip()]) > 1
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
