"""LibriSpeech, and Mini LibriSpeech, which has the same layout."""

from collections.abc import Iterator
from dataclasses import dataclass

from unigen.data.corpus import Corpus, Split
from unigen.data.records import Record
from unigen_data_prep.lines import filled_lines
from unigen_data_prep.recordings import Recordings


class LibriSpeech(Corpus):
    """LibriSpeech: read English audiobooks, up to 960 hours."""

    task = "asr"
    publisher = "https://www.openslr.org/12 (Mini LibriSpeech: https://www.openslr.org/31)"
    licence = "CC BY 4.0"

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        train_subsets: tuple[str, ...] = ()
        """Folders to train on; by default, every `train-*` folder that is there."""
        valid_subsets: tuple[str, ...] = ()
        """Folders to validate on; by default `dev-clean` or `dev-clean-2`, if either is there."""
        test_subsets: tuple[str, ...] = ("test-clean",)
        """Folders to test on."""

    config: Config

    def read(self, split: Split) -> list[Record] | None:
        subsets = self._subsets(split)
        return [record for subset in subsets for record in self._read_subset(subset)] if subsets else None

    def _subsets(self, split: Split) -> tuple[str, ...]:
        present = sorted(path.name for path in self.root.glob("LibriSpeech/*/"))
        match split:
            case "train":
                found = tuple(name for name in present if name.startswith("train-"))
                # Mini LibriSpeech repeats utterances of the full corpus.
                full = tuple(name for name in found if name != "train-clean-5")
                return self.config.train_subsets or full or found or ("train-clean-100",)
            case "valid":
                found = tuple(name for name in present if name.startswith("dev-clean"))
                return self.config.valid_subsets or found[:1]
            case "test":
                return self.config.test_subsets

    def _read_subset(self, subset: str) -> Iterator[Record]:
        folder = self.root / "LibriSpeech" / subset
        transcripts = sorted([*folder.glob("*/*/*.trans.txt"), *folder.glob("*/*/*.trans.txt.gz")])
        if not transcripts:
            expected = f"LibriSpeech/{subset}/SPEAKER/CHAPTER/, with *.trans.txt beside the recordings"
            raise self.missing(folder / "*/*/*.trans.txt", expected=expected)
        recordings = Recordings()
        for transcript in transcripts:
            for origin, line in filled_lines(transcript):
                stem, *words = line.split()
                path = recordings.find(transcript.parent, stem, origin)
                yield Record({"source": str(path), "target": " ".join(words)}, origin)
