"""What the heads that write tokens have in common."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from unigen.config import Count
from unigen.losses.predictions import Positions
from unigen.model import Head, Parts
from unigen.nn.encoder import Memory
from unigen.nn.layers import within
from unigen.nn.transformer import Context, Transformer
from unigen.nn.vocabulary import OutputLayer
from unigen.streams import Batch, Stream


def token_counts(sample: Iterable[tuple[Tensor, Batch]], stream: str, size: int) -> Tensor:
    """(size,) how often each id occurs in the batches that a head is fitted to."""
    streams = (batch[stream] for _, batch in sample)
    ids = [own.values[within(own.lengths, own.values.shape[1])] for own in streams]
    return torch.cat(ids).bincount(minlength=size).float()


def id_lists(stream: Stream) -> list[list[int]]:
    """Each row without its padding."""
    return [ids[:length] for ids, length in zip(stream.values.tolist(), stream.lengths.tolist(), strict=True)]


class TokenHead(Head):
    """A decoder stack and an output layer. Equal parameter names let any such head start from another."""

    def __init__(self, config: Any, parts: Parts, *, may_write: Iterable[int] = ()) -> None:
        super().__init__(config, parts)
        assert parts.embedding is not None
        self.codec = parts.codec.tokens()
        self.embedding = parts.embedding
        reads = "source" in parts.codecs
        build = parts.pretrained_stack or partial(Transformer, parts.size, parts.layers, reads_source=reads)
        self.stack = build() if parts.layers else None
        unused = range(self.codec.size, self.embedding.num_embeddings)
        self.forbidden = [*self.codec.special.difference(may_write), *unused]
        self.output = OutputLayer(self.embedding, self.forbidden, tied=not self.codec.is_borrowed)

    def read(self, memory: Memory) -> Context:
        assert self.stack is not None
        placed = memory.states
        if memory.positions is not None:
            placed = placed + self.stack.positions(memory.positions)
        return self.stack.read(placed, memory.visible)

    def condition(self, memory: Memory) -> list[Tensor]:
        """All that a pass needs of the source, computed once: arrays whose first axis is the batch."""
        return self.read(memory).arrays()

    def all_hidden(self, states: Tensor, target: Stream, smoothing: float) -> Positions:
        """The distribution on a canvas as long as the target, every token of which is to be predicted."""
        return Positions(
            states=states,
            lengths=target.lengths,
            target=target,
            hidden=within(target.lengths, states.shape[1]),
            output=self.output,
            blank=self.codec.blank,
            smoothing=smoothing,
        )

    def run(
        self,
        inputs: Tensor,
        visible: Tensor,
        context: Context,
        pace: float = 1.0,
        after_layer: Callable[[int, Tensor], Tensor] | None = None,
    ) -> Tensor:
        """States (batch, time, width) for input vectors whose positions are `pace` apart."""
        assert self.stack is not None
        positions = torch.arange(inputs.shape[1], device=inputs.device)[None] * pace
        states: Tensor = self.stack(inputs, positions, visible, context, after_layer=after_layer)[0]
        return states


class GrowingHead(TokenHead):
    """A head whose search lengthens the output as it goes, and so needs a limit."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        spare: Count | None = None
        """An output may have this many tokens beyond twice the encoder's frames. Fitted to the data."""

    least_excess = 5

    def fit(self, sample: Iterable[tuple[Tensor, Batch]]) -> None:
        if self.config.spare is None:
            excess = max(int((batch[self.config.stream].lengths - frames).max()) for frames, batch in sample)
            self.config = replace(self.config, spare=2 * max(excess, self.least_excess))

    def limits(self, memory: Memory) -> Tensor:
        """(batch,) the most tokens that a search may add to what it starts from."""
        spare: int = self.config.spare
        return 2 * memory.lengths + spare
