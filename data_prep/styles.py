"""Yelp's reviews by sentiment, and Shakespeare in modern words."""

import gzip
from collections.abc import Sequence
from pathlib import Path

from unigen.data.corpus import Corpus, Split
from unigen.data.lines import read_aligned, read_lines
from unigen.data.records import Record, reference_names
from unigen.errors import UserError
from unigen.text.tokenised import detokenise

SENTIMENTS = ("negative", "positive")


def _lenient_lines(path: Path) -> list[str]:
    """One file of rewrites has a byte that is not UTF-8, which `read_lines` would refuse."""
    with (gzip.open if path.suffix == ".gz" else open)(
        path, "rt", encoding="utf-8", errors="replace"
    ) as file:
        return [line.removesuffix("\n") for line in file]


class Yelp(Corpus):
    """Yelp: sentences from reviews, negative or positive, unpaired. Test sentences have four rewrites."""

    task = "style_transfer"
    publisher = "https://github.com/lijuncen/Sentiment-and-Style-Transfer; multi_ref: https://github.com/luofuli/DualRL"
    licence = "CC BY-SA 4.0"

    def read(self, split: Split) -> Sequence[Record]:
        records = []
        expected = "yelp/sentiment.{train,dev,test}.{0,1} and yelp/multi_ref/reference{0..3}.{0,1}"
        for number, style in enumerate(SENTIMENTS):
            path = self.find(
                f"yelp/sentiment.{'dev' if split == 'valid' else split}.{number}", expected=expected
            )
            rows = [{"source": detokenise(line), "style": style} for line in read_lines(path)]
            for place, name in enumerate(reference_names(4) if split == "test" else ()):
                file = self.find(f"yelp/multi_ref/reference{place}.{number}", expected=expected)
                lines = _lenient_lines(file)
                if len(lines) != len(rows):
                    raise UserError(f"{file} has {len(lines)} lines, but {path} has {len(rows)}")
                for row, line in zip(rows, lines, strict=True):
                    row |= {name: detokenise(line), "style": SENTIMENTS[1 - number]}
            records += [Record(row, f"{path}:{line}") for line, row in enumerate(rows, 1)]
        return records


class Shakespeare(Corpus):
    """Shakespeare's lines beside their modern wording, in both directions: `original` and `modern`."""

    task = "style_transfer"
    publisher = "https://github.com/harsh19/Shakespearizing-Modern-English"
    licence = "not stated"

    def read(self, split: Split) -> Sequence[Record]:
        styles, expected = ("original", "modern"), "shakespeare/{train,valid,test}.{modern,original}.nltktok"
        paths = [self.find(f"shakespeare/{split}.{style}.nltktok", expected=expected) for style in styles]
        rows = [list(map(detokenise, row)) for row in read_aligned(paths)]
        return [
            Record(
                {"source": row[1 - side], "target": row[side], "style": style}, f"{paths[1 - side]}:{number}"
            )
            for side, style in enumerate(styles)
            for number, row in enumerate(rows, 1)
        ]
