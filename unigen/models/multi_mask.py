"""Orthros's masked head (Inaguma et al., 2021), which gets more from each pass of a costly speech encoder."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch

from unigen.config import Count, NonNegative
from unigen.errors import UserError
from unigen.model import Head, Lesson, Loss, Parts
from unigen.models.denoising import CORRUPTIONS, Exercise
from unigen.models.masked import MaskedHead
from unigen.models.transcript import TranscriptHead
from unigen.nn.encoder import Memory
from unigen.nn.transformer import Transformer
from unigen.streams import Batch, Stream


class MultiMaskHead(MaskedHead):
    """Learns each target under several masks, and from the transcript as well as from the speech."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(MaskedHead.Config):
        masks: Count = 2
        """How many ways each target is masked in a step."""
        text_weight: NonNegative = 0.0
        """The weight of translating the transcript, through a text encoder that only training runs."""
        text_layers: Count = 1
        """Of that text encoder, if `text_weight` is above 0."""

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        self.text_encoder = Transformer(parts.size, config.text_layers) if config.text_weight else None

    def connect(self, heads: Mapping[str, Head]) -> None:
        if self.text_encoder is not None:
            if not isinstance(recogniser := heads.get("transcript"), TranscriptHead):
                raise UserError("text_weight needs a transcript head, whose vocabulary it reads")
            self.text_embedding = recogniser.embedding

    def _read_text(self, encoder: Transformer, transcript: Stream) -> Memory:
        text = Memory(self.text_embedding(transcript.values), transcript.lengths.clamp(min=1))
        positions = torch.arange(text.states.shape[1], device=text.states.device)[None]
        return text._replace(states=encoder(text.states, positions, text.visible)[0])

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        corrupt, target = CORRUPTIONS[self.config.corruption], batch[self.config.stream]
        heard = Exercise(self, self.condition(memory), target, lesson)
        losses = torch.stack([corrupt(heard) for _ in range(self.config.masks)]).mean(dim=0)
        if self.text_encoder is not None:
            transcript = batch["transcript"]
            read = Exercise(
                self, self.condition(self._read_text(self.text_encoder, transcript)), target, lesson
            )
            losses = losses + self.config.text_weight * corrupt(read) * (transcript.lengths > 0)
        return Loss(losses.sum())
