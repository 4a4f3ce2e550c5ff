"""The head that gathers frames into one vector a token, and writes them all at once (Paraformer)."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.config import NonNegative, Options, Share
from unigen.losses.log_softmax import at_least_fp32
from unigen.losses.predictions import Positions
from unigen.model import Lesson, Loss, Parts
from unigen.models.parallel import ParallelHead
from unigen.nn.encoder import Memory
from unigen.streams import Batch

TAIL = 0.45  # added after the last frame, so that a token that is most of the way there fires


def integrate(weights: Tensor, states: Tensor, count: int) -> Tensor:
    """Continuous integrate-and-fire: (batch, count, width) from weights (batch, frames).

    Laid end to end the weights cover a line, and token n takes of each frame what lies from n to n + 1.
    """
    ends, tokens = weights.cumsum(dim=1)[:, None], torch.arange(count, device=weights.device)[:, None]
    shares = (ends - tokens).clamp(0, 1) - (ends - weights[:, None] - tokens).clamp(0, 1)
    return shares.to(states.dtype) @ states


class CifHead(ParallelHead):
    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(ParallelHead.Config):
        smoothing: Share = 0.1
        """Label smoothing of its cross-entropy."""
        counting: NonNegative = 1.0
        """The weight of the error in the number of tokens, beside that of the tokens' own loss."""

    reads = ("audio",)  # a frame fires at most once, and text has too few
    predicts = Positions.kind
    usual_loss: ClassVar[dict[str, Options]] = {"ce": {}}

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        self.convolution = nn.Linear(
            3 * parts.size.width, parts.size.width
        )  # over a frame and its neighbours
        self.firing = nn.Linear(parts.size.width, 1)
        nn.init.constant_(self.firing.bias, -2.0)  # about three tokens a second

    def weights(self, memory: Memory) -> Tensor:
        """(batch, frames) how much of a token each frame holds."""
        real = memory.visible[:, 0]
        padded = F.pad(memory.states * real[..., None], (0, 0, 1, 1))
        near = torch.cat([padded[:, :-2], padded[:, 1:-1], padded[:, 2:]], dim=2)
        logits: Tensor = self.firing(F.relu(self.convolution(near)))[..., 0]
        return at_least_fp32(logits).sigmoid() * real

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        target, weights = batch[self.config.stream], self.weights(memory)
        counts, size = weights.sum(dim=1), target.values.shape[1]
        scaled = weights * (target.lengths / counts.clamp(min=1e-6))[:, None]
        canvas = Memory(integrate(scaled, memory.states, size), target.lengths.clamp(min=1))
        predict = partial(self.all_hidden, target=target, smoothing=self.config.smoothing)
        losses, _ = self.learn(canvas, self.read(memory), predict, lesson)
        return Loss(losses.sum() + self.config.counting * (counts - target.lengths).abs().sum())
