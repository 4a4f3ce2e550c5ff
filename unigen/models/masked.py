"""The conditional masked language model head."""

from dataclasses import dataclass

from torch import Tensor

from unigen.config import Share
from unigen.losses.cross_entropy import cross_entropy
from unigen.model import Head, Lesson, Loss
from unigen.models.corruption import choose
from unigen.models.tokens import TokenHead
from unigen.nn.encoder import Memory
from unigen.nn.layers import within
from unigen.nn.transformer import Context
from unigen.streams import Batch


class MaskedHead(TokenHead):
    """Predicts masked tokens from the source and the tokens that show."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        smoothing: Share = 0.1

    def states(self, tokens: Tensor, lengths: Tensor, context: Context) -> Tensor:
        visible = within(lengths.clamp(min=1), tokens.shape[1])  # an empty row still needs one key
        return self.run(self.embedding(tokens), visible[:, None], context)

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        target = batch[self.config.stream]
        counts = (lesson.noise.uniform(1)[:, 0] * target.lengths).long() + 1
        masked = choose(within(target.lengths, target.values.shape[1]), counts, lesson.noise)
        states = self.states(target.values.where(~masked, self.codec.mask), target.lengths, self.read(memory))
        smoothing = self.config.smoothing
        total = cross_entropy(states[masked], self.output, target.values[masked], smoothing=smoothing)
        return Loss(2 * total)  # half the tokens are masked on average, and the trainer divides by all
