"""The head that writes a planned output in one pass."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from torch import Tensor

from unigen.config import Options, Share
from unigen.errors import UserError
from unigen.losses.predictions import Positions
from unigen.model import Lesson, Loss
from unigen.models.parallel import ParallelHead
from unigen.models.plan import PLAN
from unigen.nn.encoder import Memory
from unigen.nn.resampling import kernel_copy
from unigen.streams import Batch


class FillHead(ParallelHead):
    """Predicts every token at once, from the source and a plan."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(ParallelHead.Config):
        smoothing: Share = 0.1
        """Label smoothing of its cross-entropy."""

    predicts = Positions.kind
    usual_loss: ClassVar[dict[str, Options]] = {"ce": {}}

    def canvas(self, memory: Memory, planned: Tensor, lengths: Tensor) -> Memory:
        """`planned` (batch, time, width) is a plan, spread over the output's places."""
        lengths = lengths.clamp(min=1)  # an empty row still needs one key
        return Memory(planned + kernel_copy(memory, lengths, planned.shape[1]), lengths)

    def forward(self, memory: Memory, planned: Tensor, lengths: Tensor) -> Tensor:
        return self.decode(self.canvas(memory, planned, lengths), self.read(memory))

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        if PLAN not in batch.streams:
            raise UserError("the fill head needs a head that plans: codes or chunks")
        target = batch[self.config.stream]
        predict = partial(self.all_hidden, target=target, smoothing=self.config.smoothing)
        canvas = self.canvas(memory, batch[PLAN].values, target.lengths)
        return Loss(self.learn(canvas, self.read(memory), predict, lesson)[0].sum())
