"""The left-to-right head, which may also write in groups or from the right."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from unigen.codecs.base import TokenCodec
from unigen.config import Count, Share
from unigen.errors import UserError
from unigen.losses.cross_entropy import cross_entropy
from unigen.model import Lesson, Loss, Parts
from unigen.models.tokens import GrowingHead
from unigen.nn.encoder import Memory
from unigen.nn.layers import KeysValues, divide_down, within
from unigen.nn.transformer import Context
from unigen.streams import Batch


class Shifted(NamedTuple):
    """A target laid out for teacher forcing."""

    inputs: Tensor  # (batch, time)
    positions: Tensor  # (batch or 1, time)
    visible: Tensor  # (batch or 1, time, time) bool
    following: Tensor  # (batch, time) the token that each position predicts
    scored: Tensor  # (batch, time) bool, up to and including the end token


class Forced(NamedTuple):
    """What a drafter learns from."""

    states: Tensor  # (batch, time, width)
    following: Tensor  # (batch, time) the token that each state chose, the last being the end
    lengths: Tensor


def shift(
    tokens: Tensor,  # (batch, time)
    lengths: Tensor,  # (batch,)
    codec: TokenCodec,
    group: int = 1,
    *,
    groups: Tensor | None = None,  # (batch,) a size for each row, none above `group`
    reverse: bool = False,
) -> Shifted:
    """Each position reads the token one group earlier, and sees up to the end of its own group."""
    tokens = F.pad(tokens, (0, group))  # the end token's group is whole, whatever else is in the batch
    time = tokens.shape[1]
    places = torch.arange(time, device=tokens.device)[None]
    sizes = places.new_full((1, 1), group) if groups is None else groups[:, None]
    if reverse:
        tokens = tokens.gather(1, (lengths[:, None] - 1 - places).clamp(min=0))
    following = tokens.where(within(lengths, time), codec.end)
    earlier = (places - sizes).expand_as(following)
    inputs = following.gather(1, earlier.clamp(min=0)).where(earlier >= 0, codec.start)
    blocks = divide_down(places, sizes)
    return Shifted(inputs, places, blocks[:, None] <= blocks[..., None], following, within(lengths + 1, time))


class CausalHead(GrowingHead):
    """Predicts each token, or each group of tokens, from those before it."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(GrowingHead.Config):
        layers: Count | None = None
        """By default `model.decoder_layers`."""
        smoothing: Share = 0.1
        """Label smoothing of its cross-entropy."""
        reverse: bool = False
        """Write from right to left. Decoders still return the text in reading order."""
        group: Count = 1
        """The tokens written in one pass."""
        curriculum: Share = 0.0
        """The share of training over which the group grows from 1, by doubling, to `group`."""

        def __post_init__(self) -> None:
            if self.curriculum and self.group == 1:
                raise UserError("curriculum needs a group above 1 to grow to")

    def __init__(self, config: Config, parts: Parts) -> None:
        parts = parts._replace(layers=config.layers or parts.layers)
        super().__init__(config, parts, may_write=[parts.codec.tokens().end])

    def embed(self, tokens: Tensor, positions: Tensor, visible: Tensor) -> Tensor:
        """The stack's input vectors, in training and in a cached step alike."""
        vectors: Tensor = self.embedding(tokens)
        return vectors

    def extend(
        self,
        tokens: Tensor,  # (batch, K)
        positions: Tensor,  # (batch, K)
        visible: Tensor,  # (batch, K, cached + K)
        context: Context,
        past: Sequence[KeysValues],
    ) -> tuple[Tensor, list[KeysValues]]:
        """States (batch, K, width) that predict the token one group after each of K, and the longer cache."""
        assert self.stack is not None
        states, cache = self.stack(self.embed(tokens, positions, visible), positions, visible, context, past)
        return states, cache

    def forced_states(self, source: Memory | Context, shifted: Shifted) -> Tensor:
        assert self.stack is not None
        inputs, positions, visible, *_ = shifted
        vectors = self.embed(inputs, positions, visible)
        context = self.read(source) if isinstance(source, Memory) else source
        states: Tensor = self.stack(vectors, positions, visible, context)[0]
        return states  # (batch, time, width)

    def forced(self, memory: Memory, batch: Batch) -> Forced:
        target = batch[self.config.stream]
        shifted = shift(target.values, target.lengths, self.codec)
        return Forced(self.forced_states(memory, shifted), shifted.following, target.lengths + 1)

    def log_probabilities(self, source: Memory | Context, tokens: Tensor, lengths: Tensor) -> Tensor:
        """(batch,) the mean log-probability of tokens in reading order, and of the end token after them."""
        shifted = shift(tokens, lengths, self.codec, self.config.group, reverse=self.config.reverse)
        logits: Tensor = self.output(self.forced_states(source, shifted))
        picked = logits.float().log_softmax(dim=-1).gather(2, shifted.following[..., None])[..., 0]
        return picked.where(shifted.scored, 0.0).sum(dim=1) / (lengths + 1)

    def arrange(self, tokens: Tensor, lengths: Tensor, lesson: Lesson) -> Shifted:
        """What training shows of a target."""
        group, curriculum, groups = self.config.group, self.config.curriculum, None
        if lesson.progress < curriculum:  # each row takes one of the two sizes nearest to the schedule
            doublings = (group - 1).bit_length() * lesson.progress / curriculum
            groups = (2 ** (doublings + lesson.noise.uniform(1)[:, 0]).long()).clamp(max=group)
        return shift(tokens, lengths, self.codec, group, groups=groups, reverse=self.config.reverse)

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        target = batch[self.config.stream]
        shifted = self.arrange(target.values, target.lengths, lesson)
        states, following = self.forced_states(memory, shifted)[shifted.scored], shifted.following
        smoothing = self.config.smoothing
        return Loss(cross_entropy(states, self.output, following[shifted.scored], smoothing=smoothing))
