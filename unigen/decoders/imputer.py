"""Imputer decoding: a CTC path, committed a share at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from unigen.config import Count, Options
from unigen.decoder import Decoder, Trace
from unigen.decoders.candidates import collapse
from unigen.decoders.context import unpack
from unigen.decoders.refinement import Canvas, precedes, refine, rehearse_pass, split_pass, write
from unigen.engine import Engine
from unigen.streams import Batch, Hypotheses, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def stretch(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    head, memory = model.heads["ctc"], model.encode(values, lengths)
    canvas = head.canvas(memory)
    return canvas.lengths, canvas.states, *head.read(memory).arrays()


def impute(model: Model, *inputs: Tensor) -> tuple[Tensor, ...]:
    import torch

    from unigen.nn.encoder import Memory
    from unigen.nn.layers import divide_down

    head, (this, (sizes, hidden, *context)) = model.heads["ctc"], split_pass(inputs)
    shown = hidden.where((this.tokens == head.codec.mask)[..., None], head.embedding(this.tokens))
    states = head.decode(Memory(shown, this.lengths), unpack(context))
    tokens, confidences = write(this, this.logits(head, states), head.codec.mask)
    blocks = divide_down(torch.arange(tokens.shape[1], device=tokens.device), sizes[:, None])
    rivals = (blocks[:, :, None] == blocks[:, None]) & this.revisable[:, None]
    waits = this.revisable & ((precedes(-confidences) & rivals).sum(dim=2) > 0)
    return tokens.where(~waits, head.codec.mask), confidences


class Imputer(Decoder):
    """Commit the most confident frames of a CTC path at each pass, blanks included, then collapse it."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        iterations: Count = 4
        """The most passes."""
        blocks: bool | None = None
        """Commit one frame in each block of `iterations`, not the best overall; by default on speech."""

    needs = ("ctc",)
    stages = (stretch, impute)

    @classmethod
    def misfit(cls, heads: Mapping[str, Options]) -> str | None:
        return None if heads["ctc"].get("imputing") else "training with model.heads.ctc.imputing=true"

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        codec, iterations = self.codecs["target"].tokens(), self.config.iterations
        lengths, *context = engine.run(stretch, batch["source"].values, batch["source"].lengths)
        shape = context[0].shape[:2]
        canvas = Canvas(engine.full(shape, codec.mask), engine.full(shape, 0.0), lengths)
        in_blocks = (
            self.codecs["source"].kind == "audio" if self.config.blocks is None else self.config.blocks
        )
        passes = refine(
            engine,
            impute,
            canvas,
            [engine.full((len(batch),), iterations if in_blocks else 1), *context],
            mask=codec.mask,
            masks_after=None if in_blocks else lambda done: lengths * (iterations - done) // iterations,
            trace=trace and (lambda rows, path: trace(rows, collapse(engine, path, codec.blank))),
        )
        target = collapse(engine, Stream("tokens", canvas.tokens, lengths), codec.blank)
        return Hypotheses({"target": target}, canvas.scores(engine), passes)

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        _, hidden, *context = engine.run(stretch, batch["source"].values, batch["source"].lengths)
        rehearse_pass(
            engine,
            impute,
            [engine.full((len(batch),), 2), hidden[:, :2], *context],
            self.codecs["target"].tokens().mask,
        )
