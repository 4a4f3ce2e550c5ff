"""SQuAD 1.1, and its sentences with their questions."""

from collections.abc import Sequence

from unigen.data.corpus import Corpus, Split
from unigen.data.lines import read_aligned
from unigen.data.records import Record
from unigen.data.squad import read_articles
from unigen.text.tokenised import detokenise

EVERY = 12  # of the articles, one validates, and without a training file another tests


class Squad(Corpus):
    """SQuAD 1.1. With only its dev file, that is split by article."""

    task = "qa"
    publisher = "https://rajpurkar.github.io/SQuAD-explorer/"
    licence = "CC BY-SA 4.0"

    def read(self, split: Split) -> Sequence[Record]:
        has_train = any(self.root.glob("squad/train-v1.1.json*"))
        name = "train" if has_train and split != "test" else "dev"
        path = self.find(f"squad/{name}-v1.1.json", expected="squad/[train-v1.1.json and] dev-v1.1.json[.gz]")
        held = {0: "valid"} if has_train else {0: "valid", 1: "test"}
        return [
            record
            for number, records in enumerate(read_articles(path))
            if (has_train and split == "test") or held.get(number % EVERY, "train") == split
            for record in records
        ]


class SquadQuestions(Corpus):
    """SQuAD's sentences with their questions, for task.writes=question. Lacking train, test trains."""

    task = "qa"
    publisher = "https://github.com/xinyadu/nqg"
    licence = "CC BY-SA 4.0"

    def read(self, split: Split) -> Sequence[Record] | None:
        has_train = any(self.root.glob("squad_nqg/src-train.txt*"))
        names = (
            {"train": "train", "valid": "dev", "test": "test"}
            if has_train
            else {"train": "test", "test": "dev"}
        )
        if split not in names:
            return None
        expected = "squad_nqg/{src,tgt}-{dev,test}.txt[.gz]"
        paths = [
            self.find(f"squad_nqg/{side}-{names[split]}.txt", expected=expected) for side in ("src", "tgt")
        ]
        rows = (
            [detokenise(text.replace("-lrb-", "(").replace("-rrb-", ")")) for text in row]
            for row in read_aligned(paths)
        )
        return [
            Record({"source": text, "question": question}, f"{paths[0]}:{n}")
            for n, (text, question) in enumerate(rows, 1)
        ]
