"""What the demo corpora share."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from random import Random
from typing import Any, ClassVar

from unigen.data.corpus import Corpus, Split
from unigen.data.records import Record


class DemoCorpus(Corpus):
    """A corpus that ships in the package."""

    publisher = "synthetic; included in unigen"
    licence = "Apache-2.0"


class GrammarCorpus(DemoCorpus):
    """Text pairs drawn from a seeded grammar when they are read."""

    sizes: ClassVar[Mapping[Split, int]] = {"train": 3000, "valid": 200, "test": 200}
    names: ClassVar[tuple[str, ...]] = ("source", "target")
    """The field that each part of a draw becomes."""

    @abstractmethod
    def draw(self, random: Random) -> tuple[Any, ...]:
        """A source, and the one target that it determines."""

    def fields(self, drawn: Any) -> dict[str, Any]:
        return dict(zip(self.names, drawn, strict=True))

    def read(self, split: Split) -> list[Record]:
        pairs = draw_splits(self.draw, self.sizes)[split]
        return [
            Record(self.fields(drawn), f"demo_{self.task}/{split}:{number}")
            for number, drawn in enumerate(pairs, 1)
        ]


def draw_splits[T](draw: Callable[[Random], T], sizes: Mapping[Split, int]) -> dict[Split, list[T]]:
    """Distinct draws, so that no split shares one with another. The grammar must have enough."""
    random = Random(0)
    distinct: dict[T, None] = {}
    while len(distinct) < sum(sizes.values()):
        distinct[draw(random)] = None
    items = list(distinct)
    random.shuffle(items)  # short sentences run out first, and would all be in the first split
    return {split: [items.pop() for _ in range(size)] for split, size in sizes.items()}
