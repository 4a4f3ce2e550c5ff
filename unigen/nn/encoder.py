"""The source side of a model: a front end that follows the source's kind, then a stack of layers."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from unigen.codecs.audio import AudioCodec
from unigen.codecs.base import Codec, TokenCodec
from unigen.codecs.image import PATCH, ImageCodec
from unigen.nn.augment import Augmentation
from unigen.nn.conformer import Conformer
from unigen.nn.layers import Size, within
from unigen.nn.log_mel import AudioFrontEnd
from unigen.nn.noise import Noise
from unigen.nn.transformer import Transformer
from unigen.nn.vocabulary import Embedding


class Memory(NamedTuple):
    states: Tensor  # (batch, frames, width)
    lengths: Tensor  # (batch,)
    positions: Tensor | None = None  # (batch or 1, frames) for a reader to add, if the states hold none
    inputs: Tensor | None = None  # (batch, frames, width) the front end's vectors, before any layer
    inner: tuple[Tensor, ...] = ()  # the states at inner layers, if a head has asked for them

    @property
    def visible(self) -> Tensor:
        return within(self.lengths, self.states.shape[1])[:, None]  # (batch, 1, frames)


class TokenFrontEnd(nn.Module):
    """Embeds the source with an end token after it, which also gives an empty source one frame."""

    def __init__(self, embedding: Embedding, end: int) -> None:
        super().__init__()
        self.embedding = embedding
        self.end = end

    def frames(self, lengths: Tensor) -> Tensor:
        return lengths + 1

    def forward(self, ids: Tensor, lengths: Tensor, noise: Noise | None = None) -> tuple[Tensor, Tensor]:
        ids = torch.cat([ids, ids[:, :1]], dim=1)
        return self.embedding(ids.where(within(lengths, ids.shape[1]), self.end)), self.frames(lengths)


class PatchFrontEnd(nn.Module):
    """A frame for each patch of a picture."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(3 * PATCH**2, width)

    def frames(self, lengths: Tensor) -> Tensor:
        return lengths

    def forward(self, patches: Tensor, lengths: Tensor, noise: Noise | None = None) -> tuple[Tensor, Tensor]:
        return self.project(patches.float() / 64 - 2), lengths


def before_context(ids: Tensor, lengths: Tensor, marker: int | None) -> Tensor:
    """(batch,) the tokens before each row's first `marker`."""
    if marker is None:
        return lengths
    before = (ids == marker).long().cumsum(dim=1) == 0
    return (before & within(lengths, ids.shape[1])).long().sum(dim=1)


class Encoder(nn.Module):
    reads: ClassVar[tuple[str, ...]] = ("tokens", "audio", "image")

    def __init__(
        self,
        size: Size,
        body: str,
        layers: int,
        codec: Codec,
        embedding: Embedding | None,
        augmentation: Augmentation,
    ) -> None:
        super().__init__()
        self.front_end: TokenFrontEnd | AudioFrontEnd | PatchFrontEnd
        self.context_follows = codec.end if isinstance(codec, TokenCodec) and codec.has_context else None
        if isinstance(codec, AudioCodec):
            self.front_end = AudioFrontEnd(size.width, sample_rate=codec.rate, augmentation=augmentation)
        elif isinstance(codec, ImageCodec):
            self.front_end = PatchFrontEnd(size.width)
        else:
            assert embedding is not None
            self.front_end = TokenFrontEnd(embedding, codec.tokens().end)
        self.stack = Conformer(size, layers) if body == "conformer" else Transformer(size, layers)

    def frames(self, values: Tensor, lengths: Tensor) -> Tensor:
        """(batch,) the output's lengths. Context is attended to, but only the frames before it leave."""
        return self.front_end.frames(before_context(values, lengths, self.context_follows))

    def forward(
        self,
        values: Tensor,
        lengths: Tensor,
        noise: Noise | None,
        after_layer: Callable[[int, Tensor], Tensor] | None = None,
    ) -> Memory:
        inputs = Memory(*self.front_end(values, lengths, noise))
        positions = torch.arange(inputs.states.shape[1], device=values.device)[None]
        frames = inputs.lengths if self.context_follows is None else self.frames(values, lengths)
        if isinstance(self.stack, Conformer):
            return Memory(
                self.stack(inputs.states, inputs.lengths, after_layer), frames, positions, inputs.states
            )
        states = self.stack(inputs.states, positions, inputs.visible, after_layer=after_layer)[0]
        return Memory(states, frames, None, inputs.states)
