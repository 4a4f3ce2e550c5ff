"""Fast-MD's first pass (Inaguma et al., 2021): a recogniser's decoder states, for a translator to read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor
from torch.nn import functional as F

from unigen.config import Count, NonNegative
from unigen.errors import UserError
from unigen.losses.cross_entropy import cross_entropy
from unigen.model import Briefing, Guide, Head, Lesson, Loss, Parts
from unigen.models.causal import shift
from unigen.models.tokens import TokenHead, id_lists
from unigen.models.transcript import TranscriptHead
from unigen.nn.encoder import Memory
from unigen.nn.resampling import frames_at
from unigen.nn.transformer import Transformer
from unigen.streams import Batch, Stream

SMOOTHING = 0.1


class IntermediatesHead(TokenHead, Guide):
    """A left-to-right decoder reads the whole CTC transcript in one pass, and a second encoder its states."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        stream: str = "transcript"
        layers: Count = 1
        """Of the decoder that reads the transcript."""
        encoder_layers: Count = 1
        """Of the second encoder, which reads that decoder's states."""
        sampling: NonNegative = 0.4
        """In training, read the CTC transcript in place of the real one up to this token error rate."""

    reads = ("audio",)

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts._replace(layers=config.layers), may_write=[parts.codec.tokens().end])
        self.encoder = Transformer(parts.size, config.encoder_layers)

    def connect(self, heads: Mapping[str, Head]) -> None:
        earlier = list(heads.values())[: list(heads.values()).index(self)]
        if not (recognisers := [head for head in earlier if isinstance(head, TranscriptHead)]):
            raise UserError("an intermediates head needs a transcript head before it")
        self.draft = recognisers[0].draft

    def fit(self, sample: Iterable[tuple[Tensor, Batch]]) -> None:
        if not any(batch[self.config.stream].lengths.any() for _, batch in sample):
            raise UserError(
                "this model translates through a transcript, and the data has none; "
                "add a column called transcript, or choose model=orthros_cmlm"
            )

    def _states(self, memory: Memory, transcript: Stream) -> Tensor:
        """(batch, tokens + 1, width); the last state has read the whole transcript."""
        shifted = shift(transcript.values, transcript.lengths, self.codec)
        return self.run(self.embedding(shifted.inputs), shifted.visible, self.read(memory))

    def _appended(self, memory: Memory, transcript: Stream) -> Memory:
        """Each row's speech frames, followed at once by its encoded intermediates."""
        hidden = Memory(self._states(memory, transcript), transcript.lengths + 1)
        frames, tokens, device = memory.states.shape[1], hidden.states.shape[1], hidden.states.device
        numbers = torch.arange(tokens, device=device)[None]
        encoded = self.encoder(hidden.states, numbers, hidden.visible)[0]
        places, ends = torch.arange(frames + tokens, device=device)[None], memory.lengths[:, None]
        order = places.where(places < ends, places - ends + frames).clamp(max=frames + tokens - 1)
        states, positions = frames_at(torch.cat([memory.states, encoded], dim=1), order), memory.positions
        if positions is not None:
            positions = torch.cat([own.expand(ends.shape[0], -1) for own in (positions, numbers)], dim=1)
            positions = positions.gather(1, order)
        return Memory(states, memory.lengths + hidden.lengths, positions)

    def annotate(self, memory: Memory) -> Memory:
        return self._appended(memory, self.draft(memory))

    def sampled(self, real: Stream, draft: Stream) -> Stream:
        """The draft where it is near enough to the real transcript, or there is none (CTC sampling)."""
        rows = []
        for sides in zip(*map(id_lists, (real, draft)), strict=True):
            is_near = Levenshtein.distance(*sides) <= self.config.sampling * len(sides[0])
            rows.append(is_near or not sides[0])
        drafted = torch.tensor(rows, device=real.lengths.device)
        lengths = draft.lengths.where(drafted, real.lengths)
        width = max(1, int(lengths.max()))
        guessed, given = (F.pad(side.values, (0, width))[:, :width] for side in (draft, real))
        return Stream("tokens", guessed.where(drafted[:, None], given), lengths)

    def brief(self, memory: Memory, batch: Batch, lesson: Lesson) -> Briefing:
        real = batch[self.config.stream]
        shifted = shift(real.values, real.lengths, self.codec)
        scored = shifted.scored & (real.lengths > 0)[:, None]
        states = self._states(memory, real)[scored]
        loss = Loss(cross_entropy(states, self.output, shifted.following[scored], smoothing=SMOOTHING))
        return Briefing(self._appended(memory, self.sampled(real, self.draft(memory))), batch, loss)
