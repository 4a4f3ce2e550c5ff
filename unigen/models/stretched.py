"""Heads whose canvas is the source stretched to hold any likely target, so that they need no length model."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count, takewhile
from typing import Any, Literal

import torch
from torch import Tensor, nn

from unigen.config import Natural, Positive
from unigen.errors import UserError
from unigen.losses.predictions import Prediction
from unigen.model import Lesson, Loss, Parts
from unigen.models.parallel import ParallelHead
from unigen.nn.encoder import Memory
from unigen.nn.layers import divide_down
from unigen.nn.resampling import frames_at, kernel_copy
from unigen.streams import Batch, Stream

STEPS = 64  # the ratio is a whole number of these, so that canvas sizes are exact on every engine
SLOTS = 4  # copies of one encoder state that are told apart
COVERED = 0.999  # the share of training pairs that a fitted canvas can hold


class StretchedHead(ParallelHead):
    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(ParallelHead.Config):
        ratio: Positive | None = None
        """The canvas has `ratio` frames for each of the encoder's, plus `extra`. Both are fitted."""
        extra: Natural | None = None
        """Frames added to every canvas; by default enough to hold 99.9% of the training targets."""
        slack: Positive = 2.0
        """A fitted canvas is this many times what an average target needs: room for words to move."""
        upsampling: Literal["copy", "kernel"] = "copy"
        """A frame starts from the nearest encoder state, or from a Gaussian mix of those nearby."""

    def __init__(self, config: Any, parts: Parts, *, may_write: Iterable[int] = ()) -> None:
        if config.ratio is not None and config.ratio * STEPS < 1:
            raise UserError(f"the canvas ratio must be at least 1/{STEPS}")
        super().__init__(config, parts, may_write=may_write)
        self.pace = 1 / config.slack  # so a token lies near the position that a left-to-right teacher gave it
        if self.stack is not None:
            self.slots = nn.Embedding(SLOTS, parts.size.width)
            nn.init.normal_(self.slots.weight, std=0.5)

    @abstractmethod
    def needed(self, target: Stream) -> Tensor:
        """(batch,) the smallest canvas that can spell each target."""

    @abstractmethod
    def predict(self, **common: Any) -> Prediction:
        """The distribution, from the fields that every `Prediction` has."""

    def fit(self, sample: Iterable[tuple[Tensor, Batch]]) -> None:
        if self.config.ratio is None or self.config.extra is None:
            pairs = [(frames, self.needed(batch[self.config.stream])) for frames, batch in sample]
            frames, needed = (torch.cat(side) for side in zip(*pairs, strict=True))
            exact = self.config.slack * float(needed.sum() / frames.sum())
            # A whole ratio gives every source token the same number of frames.
            fitted = float(round(exact)) if exact >= 1.5 else max(1, round(STEPS * exact)) / STEPS
            extra = self.config.extra
            self.config = replace(self.config, ratio=self.config.ratio or fitted, extra=0)
            if extra is None:
                lacking = (needed - self.canvas_size(frames)).double()
                extra = max(0, int(lacking.quantile(COVERED, interpolation="higher")))
            self.config = replace(self.config, extra=extra)

    def learnable(self, frames: Tensor, batch: Batch) -> Tensor:
        return self.needed(batch[self.config.stream]) <= self.canvas_size(frames)

    def canvas_size[Frames: (int, Tensor)](self, frames: Frames) -> Frames:
        steps, extra = round(float(self.config.ratio) * STEPS), int(self.config.extra)
        return (
            frames * (steps // STEPS) + extra
            if steps % STEPS == 0
            else (frames * steps + STEPS - 1) // STEPS + extra
        )

    def canvas(self, memory: Memory) -> Memory:
        """Each frame starts from the encoder's states at the same relative place, and its number there."""
        if self.stack is None:
            return memory
        lengths, size = self.canvas_size(memory.lengths), self.canvas_size(memory.states.shape[1])
        places = (
            torch.arange(size, device=lengths.device) * memory.lengths[:, None]
        )  # in units of 1 / lengths
        copied = divide_down(places, lengths[:, None])
        slots = divide_down(places - copied * lengths[:, None], memory.lengths[:, None]).clamp(max=SLOTS - 1)
        nearest = self.config.upsampling == "copy"
        states = frames_at(memory.states, copied) if nearest else kernel_copy(memory, lengths, size)
        return Memory(states + self.slots(slots), lengths)

    def forward(self, memory: Memory) -> Memory:
        """The canvas's states, ready for the output layer."""
        canvas = self.canvas(memory)
        return Memory(self.decode(canvas, self.read(memory) if self.stack else None), canvas.lengths)

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        name, aligns, canvas = self.config.stream, self.learnable(memory.lengths, batch), self.canvas(memory)
        target = replace(batch[name], lengths=batch[name].lengths * aligns)  # keeps the lattice finite
        names = takewhile(batch.streams.__contains__, (f"{name}_{number}" for number in count(2)))
        common = {"output": self.output, "blank": self.codec.blank, "others": [batch[own] for own in names]}
        losses, _ = self.learn(
            canvas,
            self.read(memory) if self.stack else None,
            lambda states: self.predict(states=states, lengths=canvas.lengths, target=target, **common),
            lesson,
        )
        return Loss(losses[aligns].sum(), unaligned=int((~aligns).sum()))
