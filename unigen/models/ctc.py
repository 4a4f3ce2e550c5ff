"""The CTC head."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from unigen.config import Options
from unigen.errors import UserError
from unigen.lattices.ctc import frames_needed
from unigen.losses.predictions import Alignment, Frames
from unigen.model import Head, Lesson, Parts, Sibling
from unigen.models.parallel import Predict
from unigen.models.stretched import StretchedHead
from unigen.nn.encoder import Memory
from unigen.nn.transformer import Context
from unigen.streams import Stream


class CtcHead(StretchedHead):
    """Writes a token or a blank on each frame of a canvas.

    Text is stretched to the canvas and passes through a decoder. Audio already has more frames than tokens,
    so there the encoder's frames are the canvas, and only a method that reads tokens calls for a decoder.
    """

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(StretchedHead.Config):
        imputing: bool = False
        """Learn to complete a path of which any share is revealed (Imputer)."""

        def __post_init__(self) -> None:
            super().__post_init__()
            if self.imputing and (self.glancing or self.final_glancing):
                raise UserError("imputing already reveals part of the path, so it does not go with glancing")
            if self.imputing and self.loss.keys() - {"ctc"}:
                raise UserError("only loss=ctc keeps to the frames that imputing reveals")

    predicts = Frames.kind
    usual_loss: ClassVar[dict[str, Options]] = {"ctc": {}}

    def __init__(self, config: Config, parts: Parts) -> None:
        glances = config.glancing or config.final_glancing
        if parts.source_kind == "audio":
            config = replace(config, ratio=config.ratio or 1.0, extra=config.extra or 0)
            if (config.ratio, config.extra) == (1, 0) and not (
                glances or config.imputing or config.layerwise
            ):
                parts = parts._replace(layers=0)
        super().__init__(config, parts, may_write=[parts.codec.tokens().blank])
        # From scratch, an Imputer that reveals its own alignments only learns to agree with bad ones.
        self.has_expert = config.imputing and parts.source_kind == "audio"

    def needed(self, target: Stream) -> Tensor:
        return frames_needed(target.values, target.lengths)

    def predict(self, **common: Any) -> Frames:
        return Frames(imputing=self.config.imputing, **common)

    def opens(self, path: Tensor) -> Tensor:
        """(batch, frames) bool, True on the frames of a path that begin a token."""
        previous = torch.cat([torch.full_like(path[:, :1], -1), path], dim=1)[:, :-1]
        return (path != self.codec.blank) & (path != previous)

    def annotate(self, memory: Memory) -> Memory:
        """Number the frames by the token that they spell, so that a decoder finds its own at a glance."""
        if self.stack is not None or memory.positions is None:
            return memory
        return memory._replace(positions=self.opens(self.guess(memory.states)).long().cumsum(dim=1) - 1)

    def learn(
        self, canvas: Memory, context: Context | None, predict: Predict, lesson: Lesson
    ) -> tuple[Tensor, Tensor]:
        """The expert is plain CTC on the encoder's frames, which learns alongside."""
        losses, states = super().learn(canvas, context, predict, lesson)
        return (
            losses + predict(canvas.states).negative_log_likelihood() if self.has_expert else losses
        ), states

    def glance(
        self, canvas: Memory, context: Context | None, predict: Predict, lesson: Lesson
    ) -> tuple[Alignment, Tensor] | None:
        if not self.config.imputing:
            return super().glance(canvas, context, predict, lesson)
        with self.guessing():
            alignment = predict(self.decode(canvas, None if self.has_expert else context)).best_alignment()
        share = lesson.noise.uniform(1)
        return alignment, (lesson.noise.uniform(alignment.nodes.shape[1]) < share) & (alignment.nodes >= 0)


def ctc_head_of(heads: Mapping[str, Head], asker: str) -> Sibling[CtcHead]:
    if not isinstance(head := heads.get("ctc"), CtcHead):
        raise UserError(f"the {asker} head needs a ctc head")
    return Sibling(head)
