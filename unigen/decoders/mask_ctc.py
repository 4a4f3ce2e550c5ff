"""Mask-CTC decoding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from unigen.config import Count, NonNegative, Share
from unigen.decoder import Decoder, Trace
from unigen.decoders.candidates import without_blanks
from unigen.decoders.ctc import BestPath
from unigen.decoders.refinement import Canvas, masked_logits, refine, rehearse_pass, split_pass, write
from unigen.engine import Engine, Stage
from unigen.streams import Array, Batch, Hypotheses, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def draft(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    memory = model.encode(values, lengths)
    path = BestPath(model, memory, exact=True)
    return path.tokens, path.lengths, path.scores, *path.peaks(), *model.heads["masked"].condition(memory)


def fill(model: Model, *inputs: Tensor) -> tuple[Tensor, ...]:
    this, (weights, peaks, *context) = split_pass(inputs)
    heard = model.heads["ctc"].output(peaks.flatten(0, 1).index_select(0, this.masked))
    logits = (
        masked_logits(model, this, context) + weights[:1] * heard
    )  # only AXE lets the decoder write a blank
    return write(this, logits, model.heads["masked"].codec.mask)


class MaskCtc(Decoder):
    """Greedy CTC, then mask its doubtful tokens and fill them in, the most confident first."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        iterations: Count = 10
        """The most passes after the CTC draft."""
        threshold: Share = 0.9
        """Tokens less probable than this are masked; 0 gives greedy CTC."""
        ctc_weight: NonNegative = 2.0
        """A fill adds this much of the CTC log-probabilities at its token's best frame; the paper's is 0."""

    needs: ClassVar[tuple[str, ...]] = ("ctc", "masked")
    stages: ClassVar[tuple[Stage, ...]] = (draft, fill)

    def _draft(self, engine: Engine, batch: Batch, width: int = 0) -> tuple[Canvas, Array, Sequence[Array]]:
        source = batch["source"]
        tokens, lengths, scores, confidences, peaks, *context = engine.run(
            draft, source.values, source.lengths
        )
        width = width or int(engine.xp.max(lengths))
        weights = engine.full((len(batch),), float(self.config.ctc_weight))
        canvas = Canvas(tokens[:, :width], confidences[:, :width], lengths)
        return canvas, scores, [weights, peaks[:, :width], *context]

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        xp, mask, iterations = engine.xp, self.codecs["target"].tokens().mask, self.config.iterations
        canvas, scores, context = self._draft(engine, batch)
        doubtful = canvas.real(engine) & (canvas.confidences < self.config.threshold)
        canvas.tokens = xp.where(doubtful, mask, canvas.tokens)
        if trace:
            trace(
                engine.arange(len(batch)),
                Stream("tokens", canvas.tokens, canvas.lengths, confidences=canvas.confidences),
            )

        masks = xp.count_nonzero(doubtful, axis=1)
        each_pass = xp.where(masks > iterations, masks // iterations, 1)
        passes = self.complete(engine, canvas, context, each_pass, trace)
        target = without_blanks(engine, self.codecs["target"].tokens(), canvas.tokens, canvas.lengths)
        return Hypotheses({"target": target}, scores, passes + 1)

    def complete(
        self, engine: Engine, canvas: Canvas, context: Sequence[Array], each_pass: Array, trace: Trace | None
    ) -> Array:
        """Fill the masks in place, `each_pass` at a time, and return each row's number of passes."""
        mask = self.codecs["target"].tokens().mask
        masks = engine.xp.count_nonzero((canvas.tokens == mask) & canvas.real(engine), axis=1)

        def masks_after(done: int) -> Array:
            return (masks - done * each_pass) * (done < self.config.iterations)

        return refine(
            engine, self.stages[1], canvas, context, mask=mask, masks_after=masks_after, trace=trace
        )

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        context = self._draft(engine, batch, width=2)[2]
        rehearse_pass(engine, self.stages[1], context, self.codecs["target"].tokens().mask)
