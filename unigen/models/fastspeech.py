"""The head that repeats each phoneme for its duration, and writes all the mel frames at once."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.codecs.mel import ENERGY, MEL, PITCH, STARTS, MelCodec
from unigen.config import NonNegative
from unigen.lattices import monotonic
from unigen.model import Head, Lesson, Loss, Parts
from unigen.nn.conformer import Conformer
from unigen.nn.encoder import Memory
from unigen.nn.frame_aligner import CEPSTRA, FrameAligner
from unigen.nn.layers import within
from unigen.nn.length_regulator import regulate
from unigen.nn.variance import Knots, Predictor
from unigen.streams import Batch

FITTING_FRAMES = 200_000
DEVIATIONS = 5.0  # from the corpus's mean, over which pitch and energy are embedded


class Phonemes(NamedTuple):
    """The tokens that take time, moved to the front of their rows."""

    states: Tensor  # (batch, tokens, width)
    counts: Tensor  # (batch,)


class FastSpeechHead(Head):
    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        variances: bool = True
        """Predict pitch and energy, and give them to the decoder, as FastSpeech 2 does."""
        variance_weight: NonNegative = 0.1
        """Of their losses, beside the spectrogram's."""

    writes: ClassVar[tuple[str, ...]] = ("mel",)
    reads: ClassVar[tuple[str, ...]] = ("tokens",)

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        assert isinstance(parts.codec, MelCodec)
        codec, size, bins = parts.codec, parts.size, parts.codec.settings.bins
        self.spoken = nn.Buffer(torch.from_numpy(codec.phonemes.spoken).long(), persistent=False)
        self.centre, self.spread = (nn.Buffer(torch.full((bins - MEL.stop,), fill)) for fill in (0.0, 1.0))
        self.aligner = None if codec.aligned else FrameAligner(codec.phonemes.size, bins)
        self.duration = Predictor(size, kernel=3)
        self.embed_progress = Knots(size.width, 0.0, 1.0, 8)
        if config.variances:
            self.energy, self.pitch = Predictor(size, kernel=3), Predictor(size, kernel=15)
            self.embed_energy = Knots(size.width, -DEVIATIONS, DEVIATIONS, 16)
            self.embed_pitch = Knots(size.width, -DEVIATIONS, DEVIATIONS, 64)
        self.stack = Conformer(size, parts.layers)
        self.output = nn.Linear(size.width, bins)

    def fit(self, sample: Iterable[tuple[Tensor, Batch]]) -> None:
        seen: list[Tensor] = []
        for _, batch in sample:
            target = batch[self.config.stream]
            seen.append(target.values[within(target.lengths, target.values.shape[1])])
            if sum(map(len, seen)) >= FITTING_FRAMES:
                break
        frames = torch.cat(seen)
        spread, centre = torch.std_mean(frames, dim=0, correction=0)
        spread[MEL] = spread[MEL].mean()  # one scale, so that every bin's decibel costs the same
        self.centre.copy_(centre)
        self.spread.copy_(spread.clamp(min=0.05))
        if self.aligner:
            self.aligner.fit(frames[:, MEL])

    def _kept(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """(batch, tokens) 1 for a token that takes time."""
        return self.spoken[ids] * within(lengths, ids.shape[1])

    def learnable(self, frames: Tensor, batch: Batch) -> Tensor:
        source = batch["source"]
        return self._kept(source.values, source.lengths).sum(dim=1).le(batch[self.config.stream].lengths)

    def phonemes(self, memory: Memory, ids: Tensor, lengths: Tensor) -> Phonemes:
        kept = self._kept(ids, lengths)
        return Phonemes(regulate(memory.states[:, :-1], kept, ids.shape[1]), kept.sum(dim=1))

    def align(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Each phoneme's frames in the recording (batch, tokens), and the aligner's loss (batch,)."""
        source, target = batch["source"], batch[self.config.stream]
        kept, size = self._kept(source.values, source.lengths), source.values.shape[1]
        if self.aligner is None:
            owners = (target.values[..., STARTS].long().cumsum(dim=1) - 1).clamp(0, size - 1)
            real = within(target.lengths, owners.shape[1]).long()
            return torch.zeros_like(kept).scatter_add(1, owners, real), target.values.new_zeros(len(batch))
        counts = kept.sum(dim=1).minimum(target.lengths)  # a row that cannot align must still have a path
        ids = regulate(source.values[..., None].float(), kept, size)[..., 0].long()
        scores = self.aligner(ids[:, : int(counts.max())], target.values[..., MEL])
        durations = monotonic.best_durations(scores, target.lengths, counts)
        losses = -monotonic.log_sum(scores, target.lengths, counts) / CEPSTRA
        return F.pad(durations, (0, size - durations.shape[1])), losses

    def expand(self, states: Tensor, durations: Tensor, size: int) -> Tensor:
        """(batch, size, width) each frame's phoneme, and how far through that it is."""
        spans = torch.stack([durations.cumsum(dim=1) - durations, durations], dim=2).float()
        starts, lengths = regulate(spans, durations, size).unbind(dim=2)
        progress = (torch.arange(size, device=states.device) + 0.5 - starts) / lengths.clamp(min=1)
        frames: Tensor = regulate(states, durations, size) + self.embed_progress(progress)
        return frames

    def speak(self, states: Tensor, durations: Tensor, pitch: Tensor, energy: Tensor, size: int) -> Tensor:
        """(batch, size, bins) log-mel. `pitch` and `energy` (batch,) multiply the predicted ones."""
        counts, lengths = (durations > 0).long().sum(dim=1), durations.sum(dim=1)
        if self.config.variances:
            shift = energy.log()[:, None] / self.spread[ENERGY]
            states = states + self.embed_energy(self.energy(states, counts) + shift)
        frames = self.expand(states, durations, size)
        if self.config.variances:
            shift = pitch.log()[:, None] / self.spread[PITCH]
            frames = frames + self.embed_pitch(self.pitch(frames, lengths) + shift)
        mel: Tensor = self.output(self.stack(frames, lengths)).float() * self.spread[MEL] + self.centre[MEL]
        return mel

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        source, target = batch["source"], batch[self.config.stream]
        states, counts = self.phonemes(memory, source.values, source.lengths)
        durations, losses = self.align(batch)
        truth, size = (target.values - self.centre) / self.spread, target.values.shape[1]
        real, spoken = within(target.lengths, size), durations > 0

        def squares(predicted: Tensor, wanted: Tensor, where: Tensor) -> Tensor:
            return ((predicted - wanted).square() * where).sum(dim=1)

        parts = {
            "alignment": losses,
            "duration": squares(self.duration(states, counts), durations.log1p(), spoken),
        }
        weight = self.config.variance_weight
        if self.config.variances:
            energy = _mean_by_phoneme(truth[..., ENERGY], durations)
            parts["energy"] = weight * squares(self.energy(states, counts), energy, spoken)
            states = states + self.embed_energy(energy)
        frames = self.expand(states, durations, size)
        if self.config.variances:
            parts["pitch"] = weight * squares(self.pitch(frames, target.lengths), truth[..., PITCH], real)
            frames = frames + self.embed_pitch(truth[..., PITCH])
        mel = self.output(self.stack(frames, target.lengths)).float()
        parts["mel"] = ((mel - truth[..., MEL]).abs().mean(dim=2) * real).sum(dim=1)

        fits = self.learnable(memory.lengths, batch)
        totals = {name: part[fits].sum() for name, part in parts.items()}
        figures = {name: total.item() / int(target.lengths.sum()) for name, total in totals.items()}
        return Loss(torch.stack([*totals.values()]).sum(), int((~fits).sum()), figures)


def _mean_by_phoneme(values: Tensor, durations: Tensor) -> Tensor:
    """(batch, tokens) from (batch, frames)."""
    sums, ends = F.pad(values.cumsum(dim=1), (1, 0)), durations.cumsum(dim=1)
    return (sums.gather(1, ends) - sums.gather(1, ends - durations)) / durations.clamp(min=1)
