"""CTC at inner layers of the encoder, whose later layers may read what those predict."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from unigen.config import Count
from unigen.errors import UserError
from unigen.model import Head, Lesson, Loss, Parts
from unigen.models.ctc import ctc_head_of
from unigen.nn.encoder import Encoder, Memory
from unigen.nn.layers import zeroed
from unigen.nn.noise import Noise
from unigen.streams import Batch


class IntermediateHead(Head):
    """Shares the encoder's last norm and the `ctc` head's output layer and loss."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        taps: Count = 2
        """How many inner layers predict, evenly spaced; fewer in a shallow encoder."""
        conditioning: bool = True
        """Add a projection of each one's posterior to the states. False is plain intermediate CTC."""

    reads = ("audio",)

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        assert parts.embedding is not None
        if config.conditioning:
            self.feedback = zeroed(nn.Linear(parts.embedding.num_embeddings, parts.size.width))

    def connect(self, heads: Mapping[str, Head]) -> None:
        self.ctc = ctc_head_of(heads, "intermediate")
        if self.ctc().stack is not None:
            raise UserError("the intermediate head needs a ctc head that reads the encoder's frames directly")

    def run_encoder(self, encoder: Any, values: Tensor, lengths: Tensor, noise: Noise | None) -> Memory:
        if not isinstance(encoder, Encoder) or (depth := len(encoder.stack.layers)) < 2:
            raise UserError("the intermediate head needs unigen's own encoder, with two or more layers")
        spaced = (round(depth * tap / (self.config.taps + 1)) for tap in range(1, self.config.taps + 1))
        tapped, inner = set(spaced) - {depth}, []

        def after_layer(index: int, states: Tensor) -> Tensor:
            if index + 1 not in tapped:
                return states
            inner.append(encoder.stack.norm(states))
            if not self.config.conditioning:
                return states
            change: Tensor = self.feedback(self.ctc().output(inner[-1]).softmax(dim=-1))
            return states + change

        memory: Memory = encoder(values, lengths, noise, after_layer)
        return memory._replace(inner=tuple(inner))

    def learnable(self, frames: Tensor, batch: Batch) -> Tensor:
        return self.ctc().learnable(frames, batch)

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        losses = [self.ctc().loss(memory._replace(states=states), batch, lesson) for states in memory.inner]
        return losses[0]._replace(total=sum((own.total for own in losses[1:]), losses[0].total) / len(losses))
