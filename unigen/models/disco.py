"""The head in which every position has a context of its own (DisCo)."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor

from unigen.config import Options, Share
from unigen.losses.choice import Objective
from unigen.model import Head, Lesson, Loss, Parts
from unigen.models.tokens import TokenHead
from unigen.nn.encoder import Memory
from unigen.nn.layers import within
from unigen.nn.transformer import Context
from unigen.streams import Batch


class DiscoHead(TokenHead):
    """Predicts every token from any subset of the others, in one pass."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        smoothing: Share = 0.1
        """Label smoothing of its cross-entropy."""
        loss: dict[str, dict[str, Any]] = field(default_factory=dict)
        """The losses that take the place of its own, as `loss=` sets them."""

    predicts = "contexts"  # as `Positions`, but a loss that moves tokens would reward copying a neighbour
    usual_loss: ClassVar[dict[str, Options]] = {"ce": {}}

    def __init__(self, config: Config, parts: Parts) -> None:
        objective = Objective(self.predicts, config.loss, self.usual_loss)
        super().__init__(config, parts, may_write=objective.may_write(parts.codec.tokens()))
        self.objective = objective

    def states(self, tokens: Tensor, lengths: Tensor, sees: Tensor, context: Context) -> Tensor:
        """Position i reads token j where `sees` (batch, i, j) is True, and always an end token."""
        assert self.stack is not None
        time = tokens.shape[1]
        positions = torch.arange(time, device=tokens.device)[None]
        others = sees & within(lengths, time)[:, None] & (positions != positions.T)
        visible = torch.cat([others, torch.ones_like(others[..., :1])], dim=2)
        # No layer's keys come from states: through two layers, a position would find its own token there.
        words = self.embedding(torch.cat([tokens, torch.full_like(tokens[:, :1], self.codec.end)], dim=1))
        seen = words + self.stack.positions(torch.cat([positions.expand_as(tokens), lengths[:, None]], dim=1))
        queries = self.embedding(torch.full_like(tokens, self.codec.mask))
        states: Tensor = self.stack(queries, positions, visible, context, seen=seen)[0]
        return states

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        target = batch[self.config.stream]
        time = target.values.shape[1]
        sees = lesson.noise.uniform(time, time) < lesson.noise.uniform(time, 1)  # any number, equally often
        states = self.states(target.values, target.lengths, sees, self.read(memory))
        return Loss(self.objective(self.all_hidden(states, target, self.config.smoothing), lesson).sum())
