"""Paraformer decoding."""

from typing import TYPE_CHECKING

from unigen.decoder import Decoder, Trace
from unigen.decoders.candidates import without_blanks
from unigen.decoders.context import unpack
from unigen.decoders.refinement import Canvas, refine, rehearse_pass, split_pass, write
from unigen.engine import Engine
from unigen.streams import Batch, Hypotheses

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def weigh(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    from unigen.models.cif import TAIL

    head, memory = model.heads["cif"], model.encode(values, lengths)
    weights = head.weights(memory)
    counts = (weights.cumsum(dim=1)[:, -1] + TAIL).long()  # a running sum ignores the padding
    return counts, weights, memory.states, *head.read(memory).arrays()


def fire(model: Model, *inputs: Tensor) -> tuple[Tensor, ...]:
    from unigen.models.cif import integrate
    from unigen.nn.encoder import Memory

    head, (this, (weights, frames, *context)) = model.heads["cif"], split_pass(inputs)
    canvas = Memory(integrate(weights, frames, this.tokens.shape[1]), this.lengths)
    return write(this, this.logits(head, head.decode(canvas, unpack(context))), head.codec.mask)


class IntegrateAndFire(Decoder):
    """Count the tokens from the frames' weights, and write them in one pass."""

    needs = ("cif",)
    stages = (weigh, fire)

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        codec = self.codecs["target"].tokens()
        lengths, *context = engine.run(weigh, batch["source"].values, batch["source"].lengths)
        shape = (len(batch), int(engine.xp.max(lengths)))
        canvas = Canvas(engine.full(shape, codec.mask), engine.full(shape, 0.0), lengths)
        passes = refine(engine, fire, canvas, context, mask=codec.mask, trace=trace)
        target = without_blanks(engine, codec, canvas.tokens, lengths)
        return Hypotheses({"target": target}, canvas.scores(engine), passes)

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        context = engine.run(weigh, batch["source"].values, batch["source"].lengths)[1:]
        rehearse_pass(engine, fire, context, self.codecs["target"].tokens().mask)
