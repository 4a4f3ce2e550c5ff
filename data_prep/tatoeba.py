"""Tatoeba's sentence pairs, as ManyThings exports them."""

from dataclasses import dataclass

from unigen.data.corpus import Corpus, Split
from unigen.data.records import Record
from unigen.errors import UserError
from unigen_data_prep.lines import filled_lines
from unigen_data_prep.splits import letters_of, stable_hash


class Tatoeba(Corpus):
    """Tatoeba: short everyday sentences in English and another language."""

    task = "mt"
    publisher = "https://www.manythings.org/anki/"
    licence = "CC BY 2.0 (Tatoeba's contributors)"

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        source: str = "eng"
        """Language to translate from, by the three-letter code in the file's name. One side is `eng`."""
        target: str = "deu"
        """Language to translate into."""

        def __post_init__(self) -> None:
            if (self.source == "eng") == (self.target == "eng"):
                raise UserError(
                    "Tatoeba pairs English with another language, so exactly one of data.source and "
                    f"data.target must be 'eng'; they are {self.source!r} and {self.target!r}"
                )

    config: Config

    def read(self, split: Split) -> list[Record]:
        from_english = self.config.source == "eng"
        name = f"tatoeba/{self.config.target if from_english else self.config.source}.txt"
        path = self.find(name, expected=f"{name}[.gz], with lines of English<TAB>translation")
        records = []
        for origin, line in filled_lines(path):
            cells = line.split("\t")
            if len(cells) not in (2, 3):  # newer exports add the attribution
                raise UserError(f"{origin}: expected English<TAB>translation, but found {line!r:.80}")
            if _split_of(cells[0]) == split:
                source, target = cells[:2] if from_english else cells[1::-1]
                records.append(Record({"source": source, "target": target}, origin))
        return records


def _split_of(english: str) -> Split:
    """One percent each for test and validation.

    The file is sorted by length and repeats a sentence for each translation, so position would leak.
    """
    bucket = stable_hash(letters_of(english)) % 100
    return "test" if bucket == 0 else "valid" if bucket == 1 else "train"
