"""Imputer decoding: a CTC path, committed a share at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from unigen.config import Count, Options
from unigen.decoder import Decoder, Trace
from unigen.decoders.candidates import compact
from unigen.decoders.context import unpack
from unigen.decoders.refinement import Canvas, refine, rehearse_pass, split_pass, write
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
    from unigen.nn.encoder import Memory

    head, (this, (hidden, *context)) = model.heads["ctc"], split_pass(inputs)
    shown = hidden.where((this.tokens == head.codec.mask)[..., None], head.embedding(this.tokens))
    states = head.decode(Memory(shown, this.lengths), unpack(context))
    return write(this, this.logits(head, states), head.codec.mask)


class Imputer(Decoder):
    """Commit the most confident frames of a CTC path at each pass, blanks included, then collapse it."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        iterations: Count = 4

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

        def collapse(path: Stream) -> Stream:
            ids = path.values
            kept = (ids != codec.blank) & (engine.arange(shape[1]) < path.lengths[:, None])
            kept[:, 1:] &= ids[:, 1:] != ids[:, :-1]
            return compact(engine, ids, kept)

        passes = refine(
            engine,
            impute,
            canvas,
            context,
            mask=codec.mask,
            masks_after=lambda done: lengths * (iterations - done) // iterations,
            trace=trace and (lambda rows, path: trace(rows, collapse(path))),
        )
        target = collapse(Stream("tokens", canvas.tokens, lengths))
        return Hypotheses({"target": target}, canvas.scores(engine), passes)

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        _, hidden, *context = engine.run(stretch, batch["source"].values, batch["source"].lengths)
        rehearse_pass(engine, impute, [hidden[:, :2], *context], self.codecs["target"].tokens().mask)
