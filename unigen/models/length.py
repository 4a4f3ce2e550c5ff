"""The head that predicts how long an output is."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from torch import Tensor, nn
from torch.nn import functional as F

from unigen.config import NonNegative
from unigen.model import Head, Lesson, Loss, Parts
from unigen.nn.encoder import Memory
from unigen.streams import Batch


class LengthHead(Head):
    """Sums a predicted count over the source's frames, so that no length is out of range."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        ratio: NonNegative | None = None
        """Output tokens for an average frame. Fitted to the data."""

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        self.count = nn.Linear(parts.size.width, 1)
        nn.init.zeros_(self.count.weight)
        nn.init.zeros_(self.count.bias)
        self.scale = parts.size.width**-0.5  # keeps one update from moving a sum over many frames too far

    def fit(self, sample: Iterable[tuple[Tensor, Batch]]) -> None:
        if self.config.ratio is None:
            sums = [(int(batch[self.config.stream].lengths.sum()), int(row.sum())) for row, batch in sample]
            tokens, frames = map(sum, zip(*sums, strict=True))
            self.config = replace(self.config, ratio=round(tokens / frames, 3))

    def forward(self, memory: Memory) -> Tensor:
        """(batch,) lengths, not rounded."""
        counts: Tensor = self.config.ratio * (1 + self.scale * self.count(memory.states)[..., 0].float())
        return (counts * memory.visible[:, 0]).sum(dim=1)

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        lengths = batch[self.config.stream].lengths
        errors = F.smooth_l1_loss(self(memory), lengths.float(), reduction="none", beta=0.5)
        return Loss((errors * lengths.clamp(min=1)).sum())  # the trainer divides by tokens, not rows
