"""JFLEG and CWEB."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from unigen import plugins
from unigen.config import Count
from unigen.data.corpus import Corpus, Split
from unigen.data.lines import read_aligned
from unigen.data.records import Record, reference_names
from unigen.text.sentences import sentence_spans
from unigen_data_prep.splits import stable_hash
from unigen_tasks.gec.m2 import natural, read_m2

VALID_EVERY = 3  # of JFLEG's dev sentences
_PROPER = re.compile(r"[A-Z].{15,200}[.?!]")


class Jfleg(Corpus):
    """JFLEG: learners' sentences with four corrections. Two thirds of dev train, and the rest validates."""

    task = "gec"
    publisher = "https://github.com/keisks/jfleg"
    licence = "CC BY-NC-SA 4.0"

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        clean: tuple[str, ...] = ()
        """Other corpora under the root, whose English training sentences are added as clean text."""
        clean_sentences: Count = 20_000
        """The most to take from each."""
        repeats: Count = 1
        """How often each real pair is trained on, beside them."""

    config: Config

    def read(self, split: Split) -> Sequence[Record]:
        part = "test" if split == "test" else "dev"
        ends = ("src", "ref0", "ref1", "ref2", "ref3")
        paths = [
            self.find(f"jfleg/{part}/{part}.{end}", expected="jfleg/{dev,test}/*.{src,ref0..ref3}")
            for end in ends
        ]
        records = [
            Record(
                dict(zip(("source", *reference_names(4)), map(natural, row), strict=True)),
                f"{paths[0]}:{number}",
            )
            for number, row in enumerate(read_aligned(paths), 1)
            if split == "test" or (number % VALID_EVERY == 0) == (split == "valid")
        ]
        if split != "train":
            return records
        return records * self.config.repeats + [
            record for name in self.config.clean for record in self._clean(name)
        ]

    def _clean(self, name: str) -> list[Record]:
        found = dict(self._sentences(name))
        chosen = sorted(found, key=stable_hash)[: self.config.clean_sentences]
        return [Record({"source": sentence}, found[sentence]) for sentence in chosen]

    def _sentences(self, name: str) -> Iterator[tuple[str, str]]:
        side = "target" if name == "samsum" else "source"  # its chats are far from clean
        for record in plugins.create("corpus", {"name": name}, self.root).read("train"):
            given = record.fields[side]
            for text in [given] if isinstance(given, str) else given:
                sentences = (text[start:end] for start, end in sentence_spans(text))
                yield from ((own, record.origin) for own in sentences if _PROPER.fullmatch(own))


class Cweb(Corpus):
    """CWEB: web text with few errors, in M2. Its dev set trains."""

    task = "gec"
    publisher = "https://github.com/SimonHFL/CWEB"
    licence = "CC BY-NC-SA 4.0"

    def read(self, split: Split) -> Sequence[Record] | None:
        if split == "valid":
            return None
        name = f"cweb/CWEB-G.{'dev' if split == 'train' else 'test'}.m2"
        return list(read_m2(str(self.find(name, expected="cweb/CWEB-G.{dev,test}.m2"))))
