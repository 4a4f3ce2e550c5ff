"""The head that recognises what was said, beside those that translate it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from torch import Tensor

from unigen.model import Briefing, Lesson, Loss
from unigen.models.ctc import CtcHead
from unigen.models.parallel import Predict
from unigen.nn.encoder import Memory
from unigen.nn.transformer import Context
from unigen.streams import Batch, Stream


class TranscriptHead(CtcHead):
    """CTC on the encoder's frames, as an auxiliary loss. A row with no transcript adds nothing to it."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(CtcHead.Config):
        stream: str = "transcript"
        idle: bool = False
        """The data has no transcript at all. Fitted to the data."""

    reads = ("audio",)

    def fit(self, sample: Iterable[tuple[Tensor, Batch]]) -> None:
        idle = not any(batch[self.config.stream].lengths.any() for _, batch in sample)
        self.config = replace(self.config, idle=idle)

    @property
    def is_taught(self) -> bool:
        return bool(self.config.weight) and not self.config.idle

    def annotate(self, memory: Memory) -> Memory:
        return super().annotate(memory) if self.is_taught else memory

    def brief(self, memory: Memory, batch: Batch, lesson: Lesson) -> Briefing:
        """The loss is taken here, before a later head can change the memory."""
        loss = self.loss(memory, batch, lesson) if self.is_taught else Loss(memory.states.new_zeros(()))
        return Briefing(self.annotate(memory), batch, loss)

    def learn(
        self, canvas: Memory, context: Context | None, predict: Predict, lesson: Lesson
    ) -> tuple[Tensor, Tensor]:
        losses, states = super().learn(canvas, context, predict, lesson)
        return losses * (predict(states).target.lengths > 0), states

    def draft(self, memory: Memory) -> Stream:
        """The greedy transcript, padded to the number of frames."""
        canvas = self(memory)
        path = self.guess(canvas.states)
        opens = (self.opens(path) & canvas.visible[:, 0]).long()
        slots = (opens.cumsum(dim=1) - 1).clamp(min=0)
        return Stream(
            "tokens", path.new_zeros(path.shape).scatter_add(1, slots, path * opens), opens.sum(dim=1)
        )
