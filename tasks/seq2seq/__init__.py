from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from unigen.codecs.base import Codec
from unigen.data.records import Columns
from unigen.metrics import Bleu
from unigen.metrics.base import Metric
from unigen.task import TextTask


class TextPairs(TextTask):
    """Any job that turns one text into another."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(TextTask.Config):
        prefix: str = ""
        """Text before every input of a model or teacher from transformers, such as T5's `summarize: `."""

    columns: ClassVar[Columns] = {"source": ("src", "input"), "target": ("tgt", "trg", "output")}

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.adjustable = ("prefix",) if config.vocabulary == "transformers" else ()  # type: ignore[misc]

    def codecs(self) -> Mapping[str, Codec]:
        return dict(zip(("source", "target"), self.text_codecs(self.config.prefix), strict=True))

    def metrics(self) -> Sequence[Metric]:
        return [Bleu(), *super().metrics()]
