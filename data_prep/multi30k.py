"""Multi30k, task 1, in its raw (cased and untokenised) form."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from unigen.data.corpus import Corpus, Split
from unigen.data.files import read_records
from unigen.data.records import PAIR, Record
from unigen.errors import UserError, unknown_name

_LANGUAGES = ("en", "de", "fr", "cs")


class Multi30k(Corpus):
    """Multi30k: 29,000 image captions in English, German, French and Czech."""

    task = "mt"
    publisher = "https://github.com/multi30k/dataset (the folder data/task1/raw)"
    licence = "non-commercial research and teaching only"

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        source: str = "en"
        """Language to translate from: en, de, fr or cs."""
        target: str = "de"
        """Language to translate into."""
        test_set: str = "test_2016_flickr"
        """Name of the test files, without the language."""

        def __post_init__(self) -> None:
            for language in (self.source, self.target):
                if language not in _LANGUAGES:
                    raise unknown_name("Multi30k language", language, _LANGUAGES)
            if self.source == self.target:
                raise UserError(f"data.source and data.target are both {self.source!r}; set the other too")

    config: Config

    def read(self, split: Split) -> Sequence[Record]:
        stem = {"train": "train", "valid": "val", "test": self.config.test_set}[split]
        paths = [str(self._file(f"{stem}.{code}")) for code in (self.config.source, self.config.target)]
        return read_records(paths, PAIR)

    def _file(self, name: str) -> Path:
        config = self.config
        expected = f"multi30k/{{train,val,{config.test_set}}}.{{{config.source},{config.target}}}[.gz]"
        # The second place is a clone of the publisher's repository.
        return self.find(f"multi30k/{name}", f"multi30k/data/task1/raw/{name}", expected=expected)
