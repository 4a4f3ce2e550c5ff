from collections.abc import Sequence
from typing import ClassVar

from unigen.data.records import Columns
from unigen.metrics import Bleu, Chrf, EmptyOutputs, RepeatedWords
from unigen.metrics.base import Metric
from unigen.task import TextTask


class Translation(TextTask):
    """Machine translation, sentence by sentence."""

    columns: ClassVar[Columns] = {"source": ("src",), "target": ("tgt", "trg", "reference")}
    main_metric = "bleu"

    def metrics(self) -> Sequence[Metric]:
        return [Bleu(), Chrf(), RepeatedWords(), EmptyOutputs()]
