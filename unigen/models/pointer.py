"""Parsers that write labels and pointers to the request's words in one pass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.config import Count, NonNegative, Share
from unigen.derived.parses import Pointers
from unigen.errors import UserError
from unigen.model import Head, Lesson, Loss, Parts
from unigen.nn.encoder import Memory
from unigen.nn.layers import Size, within
from unigen.nn.light_conv import LightConv
from unigen.nn.resampling import frames_at
from unigen.nn.transformer import Context, Transformer
from unigen.nn.vocabulary import FORBIDDEN
from unigen.streams import Batch

ATTENTION_HEADS = 4


class PointerHead(Head):
    """Predicts the length with a gated convolution, then every position of a canvas of masks at once."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        stream: str = "spans"
        mixing: Literal["attention", "convolution"] = "attention"
        """How the canvas's positions read each other."""
        width: Count = 128
        """Of its layers, whatever the encoder's: a multiple of 4."""
        classes: Count = 96
        """How many lengths are ranked, not counting the words that every tree copies."""
        length_weight: NonNegative = 2.0
        """Of the loss on the output's length."""
        smoothing: Share = 0.1
        """Of the length's label."""

        def __post_init__(self) -> None:
            if self.width % ATTENTION_HEADS:
                raise UserError(
                    f"the pointer head's width={self.width} must be a multiple of {ATTENTION_HEADS}"
                )

    writes: ClassVar[tuple[str, ...]] = ("pointers",)
    helped_by = ("words",)
    room = "classes"

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        assert isinstance(parts.codec, Pointers)
        width, self.copies_all = config.width, parts.codec.copies_all
        size: Size = replace(parts.size, width=width, attention_heads=ATTENTION_HEADS, feed_forward=3 * width)
        self.entry = nn.Sequential(nn.Linear(parts.size.width, width), nn.LayerNorm(width))
        self.gate, self.length = nn.Linear(3 * width, 2 * width), nn.Linear(2 * width, config.classes)
        self.stack = Transformer(size, parts.layers, reads_source=True)
        for layer in self.stack.layers if config.mixing == "convolution" else ():
            layer.attention = LightConv(size)
        self.remaining, self.sizes = (nn.Embedding(config.classes, width) for _ in range(2))
        self.labels = nn.Linear(width, len(parts.codec.names))
        self.query, self.key = nn.Linear(width, width), nn.Linear(width, width)
        labels = torch.arange(len(parts.codec.names))
        self.is_intent = nn.Buffer((labels > 0) & (labels <= parts.codec.intents), persistent=False)

    def plan(self, memory: Memory, frames: Tensor, counts: Tensor) -> tuple[Tensor, ...]:
        """The lengths' log-probabilities (batch, classes), then all that `fill` needs of the source."""
        real = within(counts, frames.shape[1])[..., None]
        words = self.entry(frames_at(memory.states, frames)) * real
        around = F.pad(words, (0, 0, 1, 1))
        gated = F.glu(self.gate(torch.cat([around[:, :-2], words, around[:, 2:]], dim=2))).float()
        pooled = torch.cat([(gated * real).sum(dim=1) / 4, gated.where(real, FORBIDDEN).amax(dim=1)], dim=1)
        placed = words + self.stack.positions(torch.arange(frames.shape[1], device=frames.device))
        context = self.stack.read(placed, real.mT)
        return self.length(pooled).float().log_softmax(dim=1), self.key(placed), *context.arrays()

    def fill(self, places: Tensor, lengths: Tensor, condition: Sequence[Tensor]) -> Tensor:
        """(batch, time, labels + words) log-probabilities, for a canvas at the `places` (time,)."""
        keys, context, most = condition[0], Context.of(condition[1:]), self.config.classes - 1
        inputs = (
            self.remaining((lengths[:, None] - places).clamp(0, most))
            + self.sizes(lengths.clamp(max=most))[:, None]
        )
        states = self.stack(inputs / 2, places[None], (places < lengths[:, None])[:, None], context)[0]
        inside = (places > 0)[:, None]  # the first position is the intent
        labels = self.labels(states).float().where(inside | self.is_intent, FORBIDDEN)
        pointers = (self.query(states) @ keys.mT).float() * keys.shape[2] ** -0.5
        return torch.cat([labels, pointers.where(context.visible & inside, FORBIDDEN)], dim=2).log_softmax(
            dim=2
        )

    def _classes(self, batch: Batch) -> Tensor:
        classes: Tensor = batch[self.config.stream].lengths - self.copies_all * batch["words"].lengths
        return classes

    def learnable(self, frames: Tensor, batch: Batch) -> Tensor:
        return self._classes(batch) < int(self.config.classes)

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        words, target, ranked = (
            batch["words"],
            batch[self.config.stream],
            self.learnable(memory.lengths, batch),
        )
        lengths, *condition = self.plan(memory, words.values[..., 0], words.lengths)
        places = torch.arange(target.values.shape[1], device=ranked.device)
        scores = self.fill(places, target.lengths, condition).gather(2, target.values[..., None])[..., 0]
        sizing = F.cross_entropy(
            lengths[ranked],
            self._classes(batch)[ranked],
            reduction="sum",
            label_smoothing=self.config.smoothing,
        )
        total = self.config.length_weight * sizing - scores[within(target.lengths, len(places))].sum()
        return Loss(total, unaligned=int((~ranked).sum()))
