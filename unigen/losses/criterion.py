"""The interface of a loss that `loss=` can name. A criterion knows a kind of prediction, and no head."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from torch import Tensor

from unigen.config import NonNegative, Share

if TYPE_CHECKING:
    from unigen.model import Lesson


class Criterion(ABC):
    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        """A subclass's own `Config` becomes its `loss.NAME.*` options."""

        weight: NonNegative = 1.0
        """Of this loss, in its head's sum."""
        start: Share = 0.0
        """The share of training after which it applies. While no loss does, the head uses its usual one."""

    reads: ClassVar[tuple[str, ...]]
    """The kinds of `Prediction` that it applies to: "positions", "contexts", "chain", "frames", "graph"."""

    writes_blank: ClassVar[bool] = False
    """It teaches a canvas as long as the target to leave positions empty."""

    reads_references: ClassVar[bool] = False
    """It learns from `prediction.others` too."""

    def __init__(self, config: Any) -> None:
        self.config = config

    @abstractmethod
    def __call__(self, prediction: Any, lesson: Lesson) -> Tensor:
        """(batch,) on the scale of a sum over each row's tokens, and finite for an empty target too."""


@dataclass(frozen=True, kw_only=True, slots=True)
class FineTuning(Criterion.Config):
    """For a criterion that cannot teach word order from scratch."""

    start: Share = 0.5
