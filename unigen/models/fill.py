"""The head that writes a planned output in one pass."""

from dataclasses import dataclass

import torch
from torch import Tensor

from unigen.config import Share
from unigen.errors import UserError
from unigen.losses.cross_entropy import cross_entropy
from unigen.model import Head, Lesson, Loss
from unigen.models.plan import PLAN
from unigen.models.tokens import TokenHead
from unigen.nn.encoder import Memory
from unigen.nn.layers import within
from unigen.streams import Batch


class FillHead(TokenHead):
    """Predicts every token at once, from the source and a plan."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        smoothing: Share = 0.1

    def states(self, memory: Memory, planned: Tensor, lengths: Tensor) -> Tensor:
        """(batch, time, width) for a plan that is spread over the output's places."""
        lengths = lengths.clamp(min=1)  # an empty row still needs one key
        t = (torch.arange(planned.shape[1])[None] + 0.5) * (memory.lengths / lengths)[:, None] - 0.5
        w = (
            (-((t[..., None] - torch.arange(memory.states.shape[1])) ** 2) / 1.0)
            .where(memory.visible, -1e9)
            .softmax(-1)
        )
        inputs = planned + w @ memory.states
        return self.run(inputs, within(lengths, planned.shape[1])[:, None], self.read(memory))

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        if PLAN not in batch.streams:
            raise UserError("the fill head needs a head that plans: codes or chunks")
        target = batch[self.config.stream]
        states = self.states(memory, batch[PLAN].values, target.lengths)
        real, smoothing = within(target.lengths, states.shape[1]), self.config.smoothing
        return Loss(cross_entropy(states[real], self.output, target.values[real], smoothing=smoothing))
