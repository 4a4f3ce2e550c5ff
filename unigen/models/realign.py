"""The head that rewrites a whole CTC path (Align-Refine)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

from torch import Tensor

from unigen.config import Count, Options
from unigen.losses.predictions import Frames
from unigen.model import Head, Lesson, Loss, Parts
from unigen.models.ctc import ctc_head_of
from unigen.models.parallel import ParallelHead
from unigen.nn.encoder import Memory
from unigen.streams import Batch


class RealignHead(ParallelHead):
    """Reads the uncollapsed path, blanks included, and writes another as long."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(ParallelHead.Config):
        rounds: Count = 4
        """Passes a step, each on the last one's best path."""

    predicts = Frames.kind
    usual_loss: ClassVar[dict[str, Options]] = {"ctc": {}}

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts, may_write=[parts.codec.tokens().blank])

    def connect(self, heads: Mapping[str, Head]) -> None:
        self.ctc = ctc_head_of(heads, "realign")

    def canvas(self, frames: Memory, path: Tensor) -> Memory:
        """Each symbol beside the state that it was read from, which attention would take long to find."""
        return Memory(frames.states + self.embedding(path), frames.lengths)

    def learnable(self, frames: Tensor, batch: Batch) -> Tensor:
        return self.ctc().learnable(frames, batch)

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        aligns, target = self.learnable(memory.lengths, batch), batch[self.config.stream]
        target = replace(target, lengths=target.lengths * aligns)
        frames, context = self.ctc()(memory), self.read(memory)

        def predict(states: Tensor) -> Frames:
            return Frames(
                states=states,
                lengths=frames.lengths,
                output=self.output,
                blank=self.codec.blank,
                target=target,
            )

        path, total = self.ctc().guess(frames.states), frames.states.new_zeros(())
        for _ in range(self.config.rounds):
            losses, states = self.learn(self.canvas(frames, path), context, predict, lesson)
            path, total = self.guess(states), total + losses[aligns].sum()
        return Loss(total / self.config.rounds, unaligned=int((~aligns).sum()))
