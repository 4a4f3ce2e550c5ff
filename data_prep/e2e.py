"""The E2E challenge's restaurant descriptions: from their attributes, and as plain text."""

import re
from collections.abc import Sequence

from unigen.data.corpus import Corpus, Split
from unigen.data.files import read_records
from unigen.data.records import Record, reference_names

FILES = {"train": "trainset", "valid": "devset", "test": "testset_w_refs"}


class E2e(Corpus):
    """E2E: a restaurant's attributes, and descriptions of it. A test input has up to 45 references."""

    task = "seq2seq"
    publisher = "https://github.com/tuetschek/e2e-dataset"
    licence = "CC BY-SA 4.0"

    def pairs(self, split: Split) -> Sequence[Record]:
        path = self.find(f"e2e/{FILES[split]}.csv", expected="e2e/{trainset,devset,testset_w_refs}.csv[.gz]")
        records = read_records([str(path)], {"source": ("mr",), "target": ("ref",)})
        return [row.with_fields(target=" ".join(row.text("target").split())) for row in records]

    def read(self, split: Split) -> Sequence[Record]:
        if split == "train":
            return self.pairs(split)
        groups: dict[str, list[Record]] = {}
        for record in self.pairs(split):
            groups.setdefault(record.text("source"), []).append(record)
        return [
            own[0].with_fields(
                **{name: row.text("target") for name, row in zip(reference_names(len(own)), own, strict=True)}
            )
            for own in groups.values()
        ]


class E2eText(E2e):
    """E2E's descriptions as plain text, each with its attributes, such as `food:Italian`."""

    task = "text_diffusion"

    def read(self, split: Split) -> Sequence[Record]:
        return [
            row.with_fields(attributes=dict(re.findall(r"(\w[\w ]*)\[(.*?)\]", row.text("source"))))
            for row in self.pairs(split)
        ]
