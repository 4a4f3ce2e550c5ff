"""The CTC head, with optional glancing."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from unigen.config import Natural, Positive, Share
from unigen.errors import UserError
from unigen.lattices.ctc import frames_needed
from unigen.losses.ctc import best_paths, ctc_loss
from unigen.model import Head, Lesson, Loss, Parts
from unigen.models.corruption import choose
from unigen.models.tokens import TokenHead
from unigen.nn.encoder import Memory
from unigen.nn.layers import divide_down, within
from unigen.nn.transformer import Context
from unigen.nn.vocabulary import best_tokens
from unigen.streams import Batch, Stream

STEPS = 64  # the ratio is a whole number of these, so that canvas sizes are exact on every engine
SLOTS = 4  # copies of one encoder state that are told apart
SLACK = 2.0  # canvas frames for each that an average target needs: room for words to move
COVERED = 0.999  # the share of training pairs that a fitted canvas can hold


class CtcHead(TokenHead):
    """Writes a token or a blank on each frame of a canvas.

    Text is stretched to the canvas and passes through a decoder. Audio already has more frames than tokens,
    so there the encoder's frames are the canvas, and only glancing calls for a decoder.
    """

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        ratio: Positive | None = None
        """The canvas has `ratio` frames for each of the encoder's, plus `extra`. Both are fitted."""
        extra: Natural | None = None
        glancing: Share = 0.0
        """At the start of training, reveal this many frames for each that the model gets wrong."""
        final_glancing: Share | None = None
        """The same at the end of training; by default no change."""

    def __init__(self, config: Config, parts: Parts) -> None:
        glances = config.glancing or config.final_glancing
        if parts.source_kind == "audio":
            config = replace(config, ratio=config.ratio or 1.0, extra=config.extra or 0)
            if (config.ratio, config.extra) == (1, 0) and not glances:
                parts = parts._replace(layers=0)
        if config.ratio is not None and config.ratio * STEPS < 1:
            raise UserError(f"the CTC canvas ratio must be at least 1/{STEPS}")
        super().__init__(config, parts, may_write=[parts.codec.tokens().blank])
        if self.stack is not None:
            self.slots = nn.Embedding(SLOTS, parts.size.width)
            nn.init.normal_(self.slots.weight, std=0.5)

    def fit(self, sample: Iterable[tuple[Tensor, Batch]]) -> None:
        if self.config.ratio is None or self.config.extra is None:
            pairs = [(frames, self._needed(batch)) for frames, batch in sample]
            frames, needed = (torch.cat(side) for side in zip(*pairs, strict=True))
            exact = SLACK * float(needed.sum() / frames.sum())
            # A whole ratio gives every source token the same number of frames.
            fitted = float(round(exact)) if exact >= 1.5 else max(1, round(STEPS * exact)) / STEPS
            extra = self.config.extra
            self.config = replace(self.config, ratio=self.config.ratio or fitted, extra=0)
            if extra is None:
                lacking = (needed - self.canvas_size(frames)).double()
                extra = max(0, int(lacking.quantile(COVERED, interpolation="higher")))
            self.config = replace(self.config, extra=extra)

    def _needed(self, batch: Batch) -> Tensor:
        target = batch[self.config.stream]
        return frames_needed(target.values, target.lengths)

    def learnable(self, frames: Tensor, batch: Batch) -> Tensor:
        return self._needed(batch) <= self.canvas_size(frames)

    def canvas_size[Frames: (int, Tensor)](self, frames: Frames) -> Frames:
        steps, extra = round(float(self.config.ratio) * STEPS), int(self.config.extra)
        return (
            frames * (steps // STEPS) + extra
            if steps % STEPS == 0
            else (frames * steps + STEPS - 1) // STEPS + extra
        )

    def _canvas(self, memory: Memory) -> Memory:
        """Each frame starts as a copy of the encoder state at the same relative place, and its number."""
        if self.stack is None:
            return memory
        lengths = self.canvas_size(memory.lengths)
        rows, frames, width = memory.states.shape
        canvas = torch.arange(self.canvas_size(frames), device=lengths.device)
        places = canvas * memory.lengths[:, None]  # (batch, canvas), in units of 1 / lengths
        copied = divide_down(places, lengths[:, None])
        slots = divide_down(places - copied * lengths[:, None], memory.lengths[:, None]).clamp(max=SLOTS - 1)
        copied = copied.clamp(max=frames - 1) + frames * torch.arange(rows, device=lengths.device)[:, None]
        return Memory(torch.embedding(memory.states.reshape(-1, width), copied) + self.slots(slots), lengths)

    def _states(self, canvas: Memory, context: Context | None) -> Tensor:
        if context is None:
            return canvas.states
        # At this pace a token lies near the position that a left-to-right teacher gave it.
        return self.run(canvas.states, canvas.visible, context, pace=1 / SLACK)

    def forward(self, memory: Memory) -> Memory:
        """The canvas's states, ready for the output layer."""
        canvas = self._canvas(memory)
        return Memory(self._states(canvas, self.read(memory) if self.stack else None), canvas.lengths)

    def opens(self, path: Tensor) -> Tensor:
        """(batch, frames) bool, True on the frames of a path that begin a token."""
        previous = torch.cat([torch.full_like(path[:, :1], -1), path], dim=1)[:, :-1]
        return (path != self.codec.blank) & (path != previous)

    def annotate(self, memory: Memory) -> Memory:
        """Number the frames by the token that they spell, so that a decoder finds its own at a glance."""
        if self.stack is not None or memory.positions is None:
            return memory
        with torch.no_grad():
            path, _ = best_tokens(self.output(memory.states), exact=False)
        return memory._replace(positions=self.opens(path).long().cumsum(dim=1) - 1)

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        target = batch[self.config.stream]
        aligns = self.learnable(memory.lengths, batch)
        target = replace(target, lengths=target.lengths * aligns)  # keeps the lattice finite for the others
        canvas, context = self._canvas(memory), self.read(memory) if self.stack else None
        final = self.config.glancing if self.config.final_glancing is None else self.config.final_glancing
        if ratio := self.config.glancing + lesson.progress * (final - self.config.glancing):
            canvas = self._glance(canvas, context, target, ratio, lesson)
        states = self._states(canvas, context)
        losses = ctc_loss(
            states, self.output, canvas.lengths, target.values, target.lengths, blank=self.codec.blank
        )
        return Loss(losses[aligns].sum(), unaligned=int((~aligns).sum()))

    def _glance(
        self, canvas: Memory, context: Context | None, target: Stream, ratio: float, lesson: Lesson
    ) -> Memory:
        """Show the model more of the target's best path, the further its own guess is from it."""
        with torch.no_grad():
            was_training = self.training
            states = self.eval()._states(canvas, context)
            self.train(was_training)
            path = best_paths(
                states, self.output, canvas.lengths, target.values, target.lengths, blank=self.codec.blank
            )
            real = within(canvas.lengths, states.shape[1])
            logits = self.output(states)
            wrong = ((logits.amax(dim=-1) > logits.gather(2, path[..., None])[..., 0]) & real).sum(dim=1)
            counts = (ratio * wrong + lesson.noise.uniform(1)[:, 0]).long()  # rounds without bias
            revealed = choose(real, counts, lesson.noise)
        return canvas._replace(states=torch.where(revealed[..., None], self.embedding(path), canvas.states))
