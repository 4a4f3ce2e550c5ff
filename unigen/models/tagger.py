"""The edit tagger's head (GECToR)."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.derived.base import Derived
from unigen.derived.edits import HINTS, KEPT, UNKNOWN
from unigen.model import Head, Lesson, Loss, Parts
from unigen.models.editing import decision_loss
from unigen.nn.encoder import Memory
from unigen.nn.layers import within, zeroed
from unigen.nn.resampling import frames_at
from unigen.nn.vocabulary import FORBIDDEN
from unigen.streams import Batch

WIDTH = 256


class TaggerHead(Head):
    """Gives each word an edit tag, and says apart from that whether the word is wrong."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        stream: str = "edits"

    writes: ClassVar[tuple[str, ...]] = ("edits",)

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        assert isinstance(parts.codec, Derived)
        tags = torch.arange(len(parts.codec.names))
        self.mix, self.hints = nn.Linear(2 * parts.size.width, WIDTH), nn.Embedding(HINTS, WIDTH)
        self.output, self.detect = zeroed(nn.Linear(WIDTH, len(tags))), zeroed(nn.Linear(WIDTH, 1))
        prior = -(1.0 + tags).log() - 3 * (tags != KEPT)  # the tags are in order of frequency
        self.prior = nn.Buffer(prior.where(tags != UNKNOWN, FORBIDDEN), persistent=False)

    def forward(self, memory: Memory, frames: Tensor, hints: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
        """Logits of the tags (batch, 1 + words, tags), and of an error. The last frame is both ends."""
        places = torch.arange(frames.shape[1] + 1, device=frames.device)
        is_word = (places > 0) & (places < counts[:, None])
        states = frames_at(memory.states, F.pad(frames, (0, 1)).where(is_word, memory.lengths[:, None] - 1))
        hidden = F.relu(self.mix(torch.cat([states[:, :-1], states[:, 1:]], dim=2)) + self.hints(hints))
        return self.output(hidden).float() + self.prior, self.detect(hidden)[..., 0].float() - 2

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        stream = batch[self.config.stream]
        frames, hints, tags = stream.values.unbind(2)
        logits, errors = self(memory, frames, hints, stream.lengths)
        real = within(stream.lengths, tags.shape[1])
        tagging = F.cross_entropy(logits[real], tags[real], ignore_index=UNKNOWN, reduction="sum")
        return Loss(tagging + decision_loss(errors[real], tags[real] != KEPT))
