"""The two heads of hybrid-regressive translation, which share one stack: one skips, one fills the gaps.

Each has a plain task and its own. A row trains its own with a chance that rises from 0 to 1 over the run.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from unigen.config import Count, Share
from unigen.errors import UserError
from unigen.losses.cross_entropy import cross_entropy
from unigen.model import Head, Lesson, Loss, Parts
from unigen.models.causal import CausalHead, Shifted, shift
from unigen.models.tokens import TokenHead
from unigen.nn.encoder import Memory
from unigen.nn.layers import divide_down, within
from unigen.nn.transformer import Context
from unigen.streams import Batch


def _own_task(lesson: Lesson) -> Tensor:
    return lesson.noise.uniform(1)[:, 0] < lesson.progress  # (batch,)


class SkippingHead(CausalHead):
    """Writes every token from the start token, or only every `stride`-th from the blank."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(CausalHead.Config):
        stride: Count = 2
        """It writes one token in so many, and the `gaps` head fills the rest."""

        def __post_init__(self) -> None:
            if self.reverse or self.group > 1 or self.curriculum:
                raise UserError("reverse, group and curriculum cannot apply to a head that skips")

    def arrange(self, tokens: Tensor, lengths: Tensor, lesson: Lesson) -> Shifted:
        strides = torch.where(_own_task(lesson), self.config.stride, 1)[:, None]  # (batch, 1)
        kept = (torch.arange(tokens.shape[1], device=tokens.device) + 1) * strides - 1
        skeleton = tokens.gather(1, kept.where(kept < tokens.shape[1], 0))
        shifted = shift(skeleton, divide_down(lengths, strides[:, 0]), self.codec)
        inputs = shifted.inputs.where((shifted.positions > 0) | (strides == 1), self.codec.blank)
        return shifted._replace(inputs=inputs, positions=shifted.positions * strides)


class GapHead(TokenHead):
    """Fills the gaps that a skipping head leaves, with that head's stack. A gap may hold the end token."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        smoothing: Share = 0.1
        """Label smoothing of its cross-entropy."""

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts._replace(layers=0), may_write=[parts.codec.tokens().end])

    def connect(self, heads: Mapping[str, Head]) -> None:
        if "causal" not in heads or not isinstance(skipping := heads["causal"], SkippingHead):
            raise UserError("the gaps head needs model.heads.causal.name=skipping beside it, as in model=hrt")
        self.stack, self.stride = skipping.stack, skipping.config.stride

    def states(self, tokens: Tensor, lengths: Tensor, context: Context) -> Tensor:
        return self.run(self.embedding(tokens), within(lengths, tokens.shape[1])[:, None], context)

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        target, stride = batch[self.config.stream], self.stride
        time = target.values.shape[1] + stride
        tokens = F.pad(target.values, (0, stride)).where(within(target.lengths, time), self.codec.end)
        lengths = (divide_down(target.lengths, stride) + 1) * stride  # whole strides, with an end token
        real, places = within(lengths, time), torch.arange(time, device=tokens.device)
        anywhere = lesson.noise.choose(real, (lesson.noise.uniform(1)[:, 0] * lengths).long() + 1)
        masked = torch.where(_own_task(lesson)[:, None], real & (places % stride < stride - 1), anywhere)
        states = self.states(tokens.where(~masked, self.codec.mask), lengths, self.read(memory))
        return Loss(
            cross_entropy(states[masked], self.output, tokens[masked], smoothing=self.config.smoothing)
        )
