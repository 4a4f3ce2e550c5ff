"""The one Transformer stack: encoder, parallel decoder and cached left-to-right decoder alike."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from torch import Tensor, nn

from unigen.nn.layers import CrossAttention, Dropout, FeedForward, KeysValues, SelfAttention, Sinusoids, Size


def flatten(layers: Sequence[KeysValues]) -> list[Tensor]:
    return [array for layer in layers for array in layer]


def pair_up(arrays: Sequence[Tensor]) -> list[KeysValues]:
    return [KeysValues(*pair) for pair in zip(arrays[::2], arrays[1::2], strict=True)]


class Context(NamedTuple):
    """The encoder's output as one stack's cross-attention reads it."""

    visible: Tensor  # (batch, 1, source time) bool
    layers: Sequence[KeysValues]

    def arrays(self) -> list[Tensor]:
        """For a stage's outputs: the first axis of each is the batch."""
        return [self.visible, *flatten(self.layers)]

    @classmethod
    def of(cls, arrays: Sequence[Tensor]) -> Context:
        return cls(arrays[0], pair_up(arrays[1:]))


class Layer(nn.Module):
    def __init__(self, size: Size, *, reads_source: bool) -> None:
        super().__init__()
        self.attention = SelfAttention(size)
        self.cross_attention = CrossAttention(size) if reads_source else None
        self.feed_forward = FeedForward(size)
        self.dropout = Dropout(size.dropout)

    def forward(
        self,
        states: Tensor,
        visible: Tensor,
        source: tuple[KeysValues, Tensor] | None,
        past: KeysValues | None,
        seen: Tensor | None = None,
    ) -> tuple[Tensor, KeysValues]:
        mixed, present = self.attention(states, visible, past, seen)
        states = states + self.dropout(mixed)
        if self.cross_attention is not None and source is not None:
            states = states + self.dropout(self.cross_attention(states, *source))
        return states + self.dropout(self.feed_forward(states)), present


class Transformer(nn.Module):
    """Pre-norm layers under any attention mask, with explicit positions and an optional cache."""

    def __init__(self, size: Size, layers: int, *, reads_source: bool = False) -> None:
        super().__init__()
        self.positions = Sinusoids(size.width)
        self.dropout = Dropout(size.dropout)
        self.layers = nn.ModuleList(Layer(size, reads_source=reads_source) for _ in range(layers))
        self.norm = nn.LayerNorm(size.width)

    def read(self, memory: Tensor, visible: Tensor) -> Context:
        """Project the encoder's states (batch, time, width) once, for any number of passes."""
        readers = (part for part in self.layers.modules() if isinstance(part, CrossAttention))
        return Context(visible, [reader.read(memory) for reader in readers])

    def forward(
        self,
        inputs: Tensor,  # (batch, time, width)
        positions: Tensor,  # (batch or 1, time)
        visible: Tensor,  # (batch, 1 or time, past + time) bool
        context: Context | None = None,
        past: Sequence[KeysValues] = (),
        after_layer: Callable[[int, Tensor], Tensor] | None = None,
        seen: Tensor
        | None = None,  # (batch, keys, width) what every layer attends to, in place of its states
    ) -> tuple[Tensor, list[KeysValues]]:
        """Return the normalised states, and each layer's keys and values with `past` in front."""
        states = self.dropout(inputs + self.positions(positions))
        cache = []
        for index, layer in enumerate(self.layers):
            source = (context.layers[index], context.visible) if context and context.layers else None
            states, present = layer(states, visible, source, past[index] if past else None, seen)
            cache.append(present)
            if after_layer is not None:
                states = after_layer(index, states)
        return self.norm(states), cache
