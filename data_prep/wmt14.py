"""WMT14 English-German, as the organisers' archives unpack: cased and untokenised."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from unigen.config import Count, Positive
from unigen.console import note
from unigen.data.corpus import Corpus, Split
from unigen.data.files import read_records
from unigen.data.lines import read_lines
from unigen.data.records import PAIR, Record
from unigen.data.sequences import Spool
from unigen.errors import UserError
from unigen_data_prep.english_german import Direction

TRAINING = ("training/europarl-v7.de-en", "commoncrawl.de-en", "training/news-commentary-v9.de-en")
VALIDATION = "dev/newstest2013"
SEGMENT = re.compile(r"<seg[^>]*>(.*)</seg>")  # the files hold a bare &, which an XML parser refuses
EXPECTED = (
    "wmt14/, in which training-parallel-{europarl-v7,commoncrawl,nc-v9}.tgz, dev.tgz and test-full.tgz "
    "are unpacked"
)


class Wmt14(Corpus):
    """WMT14: 4.5 million sentences of parliament, web and news in English and German."""

    task = "mt"
    publisher = "https://www.statmt.org/wmt14/translation-task.html"
    licence = "released for research; each part has its own terms"

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Direction):
        max_words: Count = 250
        """Training pairs with a longer side are left out."""
        max_ratio: Positive = 1.5
        """So are those in which one side has more than this many times the other's words, or none."""

    config: Config

    def read(self, split: Split) -> Sequence[Record]:
        match split:
            case "train":
                parts = [self._files(stem) for stem in TRAINING]  # find them all before reading any
                return Spool(self._cleaned(row for paths in parts for row in read_records(paths, PAIR)))
            case "valid":
                return read_records(self._files(VALIDATION), PAIR)
            case "test":
                return self._read_test()

    def _files(self, stem: str) -> list[str]:
        codes = self.config.source, self.config.target
        return [str(self.find(f"wmt14/{stem}.{code}", expected=EXPECTED)) for code in codes]

    def _cleaned(self, records: Iterator[Record]) -> Iterator[Record]:
        kept, dropped, first = 0, 0, ""
        for record in records:
            short, long = sorted(len(record.text(side).split()) for side in PAIR)
            if short and long <= min(self.config.max_words, self.config.max_ratio * short):
                kept += 1
                yield record
            else:
                dropped, first = dropped + 1, first or record.origin
        if dropped:
            note(
                f"{dropped} of {kept + dropped} pairs have an empty side or are past data.max_words or "
                f"data.max_ratio, and are left out; the first is {first}"
            )

    def _read_test(self) -> list[Record]:
        names = f"newstest2014-deen-src.{self.config.source}", f"newstest2014-deen-ref.{self.config.target}"
        paths = [
            self.find(f"wmt14/test-full/{name}.sgm", f"newstest2014/{name}.sgm", expected=EXPECTED)
            for name in names
        ]
        sources, targets = map(_segments, paths)
        if len(sources) != len(targets):
            raise UserError(f"{paths[0]} has {len(sources)} segments, but {paths[1]} has {len(targets)}")
        return [
            Record({"source": source, "target": target}, f"{paths[0]}:{number}")
            for (number, source), target in zip(sources.items(), targets.values(), strict=True)
        ]


def _segments(path: Path) -> dict[int, str]:
    """The text of each segment of an SGML file, by its line."""
    lines = enumerate(read_lines(path), 1)
    return {number: found[1].strip() for number, line in lines if (found := SEGMENT.search(line))}
