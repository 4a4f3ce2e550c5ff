"""Align-Refine decoding."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from unigen.config import Natural
from unigen.decoder import Decoder, Trace
from unigen.decoders.candidates import collapse
from unigen.decoders.context import unpack
from unigen.decoders.ctc import BestPath
from unigen.decoders.refinement import Canvas, refine, rehearse_pass, split_pass, write
from unigen.engine import Engine
from unigen.streams import Batch, Hypotheses, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def draft(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    memory = model.encode(values, lengths)
    path = BestPath(model, memory, exact=True)
    return *path.frames, path.canvas.states, *model.heads["realign"].read(memory).arrays()


def realign(model: Model, *inputs: Tensor) -> tuple[Tensor, ...]:
    from unigen.nn.encoder import Memory

    head, (this, (frames, *context)) = model.heads["realign"], split_pass(inputs)
    states = head.decode(head.canvas(Memory(frames, this.lengths), this.tokens), unpack(context))
    return write(this, this.logits(head, states), head.codec.mask)


class AlignRefine(Decoder):
    """Rewrite the greedy CTC path until it repeats, and only then collapse it."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        iterations: Natural = 3
        """The most passes after the CTC draft; 0 gives greedy CTC."""

    needs = ("ctc", "realign")
    stages = (draft, realign)

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        codec = self.codecs["target"].tokens()
        path, probabilities, lengths, *context = engine.run(
            draft, batch["source"].values, batch["source"].lengths
        )
        canvas = Canvas(path, probabilities, lengths)
        shown: Trace | None = trace and (lambda rows, path: trace(rows, collapse(engine, path, codec.blank)))
        if shown:
            shown(engine.arange(len(batch)), Stream("tokens", path, lengths))
        passes = refine(
            engine, realign, canvas, context, mask=codec.mask, rewrites=self.config.iterations, trace=shown
        )
        target = collapse(engine, Stream("tokens", canvas.tokens, lengths), codec.blank)
        return Hypotheses({"target": target}, canvas.scores(engine), passes + 1)

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        frames, *context = engine.run(draft, batch["source"].values, batch["source"].lengths)[3:]
        rehearse_pass(engine, realign, [frames[:, :2], *context], self.codecs["target"].tokens().mask)
