"""Google's sentence compression corpus, and SAMSum."""

from collections.abc import Sequence

from unigen.data.corpus import Corpus, Split
from unigen.data.files import read_records
from unigen.data.records import PAIR, Record

COMPRESSION_SPLITS = {"test": slice(1000), "valid": slice(1000, 1500), "train": slice(1500, None)}


class GoogleCompression(Corpus):
    """Google's news sentences, shortened by deletion. The first 1,000 are the test set, and 500 validate."""

    task = "summarization"
    publisher = "https://github.com/google-research-datasets/sentence-compression (as two line-aligned files)"
    licence = "not stated"

    def read(self, split: Split) -> Sequence[Record]:
        expected = "google_compression/{sentence,compression}_en.txt[.gz]"
        paths = [
            self.find(f"google_compression/{side}_en.txt", expected=expected)
            for side in ("sentence", "compression")
        ]
        return read_records(list(map(str, paths)), PAIR)[COMPRESSION_SPLITS[split]]


class SamSum(Corpus):
    """SAMSum: 16,000 chats with summaries."""

    task = "summarization"
    publisher = "https://arxiv.org/abs/1911.12237 (the ancillary file corpus.7z)"
    licence = "CC BY-NC-ND 4.0"

    def read(self, split: Split) -> Sequence[Record]:
        name = "val" if split == "valid" else split
        path = self.find(f"samsum/{name}.json", expected="samsum/{train,val,test}.json[.gz]")
        return [
            record.with_fields(
                source=record.text("source").replace("\r\n", "\n"), target=record.text("target").strip()
            )
            for record in read_records([str(path)], PAIR, ("dialogue", "summary"))
        ]
