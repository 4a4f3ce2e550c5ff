"""One decoder stack for several ways of writing."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from unigen.config import Count
from unigen.errors import UserError
from unigen.model import Head, Lesson, Parts
from unigen.models.causal import CausalHead, Shifted, shift
from unigen.models.tokens import TokenHead


class UnifiedHead(CausalHead):
    """Writes in groups of several sizes, and lends its stack to the model's `masked` head."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(CausalHead.Config):
        groups: tuple[Count, ...] = (1, 2, 4)
        """Each training row draws one of these sizes. `group` is the one that decoders use by default."""

        def __post_init__(self) -> None:
            if self.group not in self.groups:
                raise UserError(f"group={self.group} must be one of groups={list(self.groups)}")
            if self.curriculum:
                raise UserError("curriculum cannot apply: every size in groups is trained to the end")

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        # A vector for each group size, from 1. Refinement is the mode that adds none.
        self.modes = nn.Parameter(torch.zeros(max(config.groups), parts.size.width))

    def connect(self, heads: Mapping[str, Head]) -> None:
        if "masked" in heads and isinstance(masked := heads["masked"], TokenHead):
            masked.stack = self.stack

    def embed(self, tokens: Tensor, positions: Tensor, visible: Tensor) -> Tensor:
        # The mask tells the mode: a group's first position sees those before it, and its own group.
        sizes = visible[:, 0].sum(dim=1) - positions[:, 0]
        return super().embed(tokens, positions, visible) + self.modes[sizes - 1][:, None]

    def arrange(self, tokens: Tensor, lengths: Tensor, lesson: Lesson) -> Shifted:
        sizes = self.config.groups
        groups = lengths.new_tensor(sizes)[(lesson.noise.uniform(1)[:, 0] * len(sizes)).long()]
        return shift(tokens, lengths, self.codec, max(sizes), groups=groups, reverse=self.config.reverse)
