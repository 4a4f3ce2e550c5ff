"""Mask-CTC decoding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from unigen.config import Count, Share
from unigen.decoder import Decoder, Trace
from unigen.decoders.ctc import best_path
from unigen.decoders.refinement import Canvas, fill, refine, rehearse_fill
from unigen.decoders.selection import pack
from unigen.engine import Engine
from unigen.streams import Array, Batch, Hypotheses, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def draft(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    memory = model.encode(values, lengths)
    return *best_path(model, memory), *pack(model.heads["masked"].read(memory))


class MaskCtc(Decoder):
    """Greedy CTC, then mask its doubtful tokens and fill them in, the most confident first."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        iterations: Count = 10
        """The most passes after the CTC draft."""
        threshold: Share = 0.999
        """Tokens less probable than this are masked; 0 gives greedy CTC."""

    needs = ("ctc", "masked")
    stages = (draft, fill)

    def _draft(self, engine: Engine, batch: Batch) -> Sequence[Array]:
        return engine.run(draft, batch["source"].values, batch["source"].lengths)

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        xp, mask = engine.xp, self.codecs["target"].tokens().mask
        tokens, confidences, lengths, scores, *context = self._draft(engine, batch)
        width = int(xp.max(lengths))
        canvas = Canvas(tokens[:, :width], confidences[:, :width], lengths)
        doubtful = canvas.real(engine) & (canvas.confidences < self.config.threshold)
        canvas.tokens = xp.where(doubtful, mask, canvas.tokens)
        if trace:
            trace(engine.arange(len(batch)), Stream("tokens", canvas.tokens, lengths))

        masks = xp.count_nonzero(doubtful, axis=1)
        each_pass = xp.where(masks > self.config.iterations, masks // self.config.iterations, 1)

        def masks_after(done: int) -> Array:
            return (masks - done * each_pass) * (done < self.config.iterations)

        passes = refine(
            engine, canvas, context, mask=mask, masks_after=masks_after, revise=False, trace=trace
        )
        return Hypotheses({"target": Stream("tokens", canvas.tokens, lengths)}, scores, passes + 1)

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        context = self._draft(engine, batch)[4:]
        rehearse_fill(engine, len(batch), context, self.codecs["target"].tokens().mask)
