"""An intent and BIO tags in two passes (SlotRefine)."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.config import Count
from unigen.derived.parses import SlotTags
from unigen.model import Head, Lesson, Loss, Parts
from unigen.nn.encoder import Memory
from unigen.nn.layers import within
from unigen.nn.resampling import frames_at
from unigen.nn.transformer import Transformer
from unigen.streams import Batch


class SlotsHead(Head):
    """The second pass is told only where the first one began a slot, and which."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        stream: str = "slots"
        layers: Count = 1
        """Those that run in both passes, above the encoder."""

    writes: ClassVar[tuple[str, ...]] = ("slots",)
    helped_by = ("words",)

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        assert isinstance(parts.codec, SlotTags)
        self.intents, width = parts.codec.intents, parts.size.width
        tags = parts.codec.names[self.intents :]
        self.begins = nn.Buffer(torch.tensor([tag.startswith("B-") for tag in tags]).long(), persistent=False)
        self.told = nn.Embedding(len(tags), width, padding_idx=0)
        self.stack = Transformer(parts.size, config.layers)
        self.intent, self.tags = nn.Linear(width, self.intents), nn.Linear(2 * width, len(tags))

    def forward(self, memory: Memory, frames: Tensor, counts: Tensor) -> list[tuple[Tensor, Tensor]]:
        """For each pass, log-probabilities of the intents (batch, intents) and tags (batch, words, tags)."""
        words, real = frames_at(memory.states, frames), within(counts, frames.shape[1])[..., None]
        positions, told = torch.arange(frames.shape[1], device=frames.device)[None], torch.zeros_like(frames)
        passes = []
        for _ in range(2):
            states = self.stack(words + self.told(told), positions, real.mT)[0]
            whole = (states * real).sum(dim=1) / counts[:, None]
            tags = self.tags(torch.cat([states, whole[:, None].expand_as(states)], dim=2)).float()
            passes.append((self.intent(whole).float().log_softmax(dim=1), tags.log_softmax(dim=2)))
            told = tags.argmax(dim=2) * self.begins[tags.argmax(dim=2)]
        return passes

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        words, gold = batch["words"], batch[self.config.stream].values
        real = within(words.lengths, words.values.shape[1])
        losses = [
            F.nll_loss(intents, gold[:, 0], reduction="sum")
            + F.nll_loss(tags[real], gold[:, 1:][real] - self.intents, reduction="sum")
            for intents, tags in self(memory, words.values[..., 0], words.lengths)
        ]
        return Loss(torch.stack(losses).mean())
