from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from unigen.codecs.base import Codec
from unigen.codecs.hub_text import HUB_TARGETS
from unigen.data.records import Columns
from unigen.errors import UserError
from unigen.metrics import Bleu
from unigen.metrics.base import Metric
from unigen.task import TextTask


class TextPairs(TextTask):
    """Any job that turns one text into another."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(TextTask.Config):
        prefix: str = ""
        """Text before every input of a model or teacher from transformers, such as T5's `summarize: `."""

        def __post_init__(self) -> None:
            if self.prefix and self.vocabulary not in HUB_TARGETS:
                raise UserError("task.prefix applies only to a generative model from transformers")

    columns: ClassVar[Columns] = {"source": ("src", "input"), "target": ("tgt", "trg", "output")}

    adjustable = ("prefix",)

    def codecs(self) -> Mapping[str, Codec]:
        return dict(zip(("source", "target"), self.text_codecs(self.config.prefix), strict=True))

    def metrics(self) -> Sequence[Metric]:
        return [Bleu(), *super().metrics()]
