from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from unigen.codecs.base import Codec
from unigen.codecs.image import ImageCodec
from unigen.codecs.text import TextCodec
from unigen.config import Count
from unigen.data.records import Columns, Record, further_references, reference_names
from unigen.metrics import EmptyOutputs, RepeatedWords
from unigen.metrics.base import Metric
from unigen.metrics.ngrams import CaselessBleu, Cider
from unigen.streams import Example
from unigen.task import Purpose, Task


class Captioning(Task):
    """A sentence about a picture."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        vocabulary_size: Count = 2000
        """The most subwords to learn; a small corpus gives fewer."""
        max_tokens: Count = 1024
        """Longer rows are refused."""
        image_size: Count = 224
        """Every picture is scaled to a square of this side."""
        max_pixels: Count = 80_000_000
        """Larger pictures are refused."""

    columns: ClassVar[Columns] = {
        "source": ("image", "picture", "path", "file", "file_name"),
        "target": ("caption", "text", "description"),
    }
    main_metric = "cider"
    takes_budget = True
    plain_source = False

    def codecs(self) -> Mapping[str, Codec]:
        own = self.config
        return {
            "source": ImageCodec(own.image_size, own.max_pixels),
            "target": TextCodec(own.vocabulary_size, own.max_tokens),
        }

    def example(self, record: Record) -> Example:
        return {"source": record.media("source"), "target": " ".join(record.text("target").split())}

    def prepare(self, examples: Sequence[Example], purpose: Purpose) -> Iterable[Iterable[Example]]:
        """A picture is scored once, with the captions of all its rows as references."""
        if purpose != "scoring":
            return super().prepare(examples, purpose)
        captions: dict[Any, list[str]] = {}
        for example in examples:
            own = [example[name] for name in ("target", *further_references(example))]
            captions.setdefault(example["source"], []).extend(own)
        firsts = ((own["source"], captions.pop(own["source"], [])) for own in examples)
        return (
            [{"source": source, **dict(zip(reference_names(len(texts)), texts, strict=True))}]
            if texts
            else []
            for source, texts in firsts
        )

    def metrics(self) -> Sequence[Metric]:
        return [CaselessBleu(), Cider(), RepeatedWords(), EmptyOutputs()]
