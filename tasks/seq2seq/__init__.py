from collections.abc import Sequence
from typing import ClassVar

from unigen.data.records import Columns
from unigen.metrics import Bleu
from unigen.metrics.base import Metric
from unigen.task import TextTask


class TextPairs(TextTask):
    """Any job that turns one text into another."""

    columns: ClassVar[Columns] = {"source": ("src", "input"), "target": ("tgt", "trg", "output")}

    def metrics(self) -> Sequence[Metric]:
        return [Bleu(), *super().metrics()]
