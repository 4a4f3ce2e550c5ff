"""The Markov Transformer: a left-to-right head whose context is cut, so that it scores short spans alone."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from unigen.config import Natural, Share
from unigen.losses.cross_entropy import cross_entropy
from unigen.model import Head, Lesson, Loss, Parts
from unigen.models.causal import Shifted, shift
from unigen.models.tokens import TokenHead
from unigen.nn.encoder import Memory
from unigen.nn.layers import divide_down
from unigen.nn.transformer import Context
from unigen.streams import Batch


class MarkovHead(TokenHead):
    """Predicts a token from its position and any number of tokens before it, up to `order`."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        smoothing: Share = 0.1
        """Label smoothing of its cross-entropy."""
        order: Natural = 4
        """Training puts an attention barrier after every `order` + 1 tokens, at a random offset."""

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts, may_write=[parts.codec.tokens().end])

    def span_states(self, spans: Tensor, places: Tensor, context: Context) -> Tensor:
        """States (n, K, width) that predict the token at `places` (n,) after each of `spans` (n, K, order).

        A span that would begin before the output does is padded on the left with start tokens.
        """
        assert self.stack is not None
        inputs = F.pad(spans, (1, 0), value=self.codec.start)
        rows, count, size = inputs.shape
        slots = torch.arange(count * size, device=spans.device)  # the K spans lie side by side
        owners = divide_down(slots, size)
        positions = places[:, None] + (slots - owners * size) - (size - 1)  # (n, K * size)
        earlier = (owners[:, None] == owners) & (slots[:, None] > slots)
        visible = (earlier & (positions >= 0)[:, None]) | (slots[:, None] == slots)
        states: Tensor = self.stack(self.embedding(inputs.flatten(1)), positions, visible, context)[0]
        return states.reshape(rows, count, size, states.shape[2])[:, :, -1]

    def first_states(self, places: Tensor, context: Context) -> Tensor:
        """States (batch, time, width) that predict the tokens at `places` (time,) from no token at all."""
        inputs = torch.full_like(places, self.codec.start).expand(context.visible.shape[0], -1)
        return self.run(self.embedding(inputs), (places[:, None] == places)[None], context)

    def arrange(self, tokens: Tensor, lengths: Tensor, lesson: Lesson) -> Shifted:
        shifted, size = shift(tokens, lengths, self.codec), self.config.order + 1
        moved = shifted.positions + (lesson.noise.uniform(1) * size).long()  # (batch, time)
        segments = divide_down(moved, size)
        return shifted._replace(
            inputs=shifted.inputs.where(moved % size > 0, self.codec.start),
            visible=shifted.visible & (segments[:, None] == segments[..., None]),
        )

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        target = batch[self.config.stream]
        inputs, _, visible, following, scored = self.arrange(target.values, target.lengths, lesson)
        states = self.run(self.embedding(inputs), visible, self.read(memory))[scored]
        return Loss(cross_entropy(states, self.output, following[scored], smoothing=self.config.smoothing))
