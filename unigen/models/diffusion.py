"""What the diffusion heads share."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from torch import Tensor, nn

from unigen.model import Head, Lesson
from unigen.nn.encoder import Memory
from unigen.nn.layers import Sinusoids, zeroed
from unigen.nn.noise import Noise
from unigen.streams import Batch, Stream


class Diffusing(Head):
    """A head that learns to undo a noising of the target, with or without a source."""

    needs_source: ClassVar[bool] = False

    @abstractmethod
    def bound(self, memory: Memory, batch: Batch, lesson: Lesson) -> Tensor: ...

    @abstractmethod
    def noised(self, target: Stream, noise: Noise, table: Tensor) -> Tensor:
        """(batch, time, width) the target at a random level of noise, in a classifier's token vectors."""


def diffusing(heads: Mapping[str, Head]) -> Diffusing | None:
    return next((head for head in heads.values() if isinstance(head, Diffusing)), None)


class Clock(nn.Module):
    """A vector for the time of a diffusion, which runs from 0 (clean) to 1."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.waves, self.project = Sinusoids(width), zeroed(nn.Linear(width, width))

    def forward(self, times: Tensor) -> Tensor:
        vectors: Tensor = self.project(self.waves(20 * times))[:, None]  # (batch, 1, width)
        return vectors
