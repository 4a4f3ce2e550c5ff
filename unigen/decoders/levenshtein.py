"""Levenshtein decoding: delete, insert masks, fill."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from unigen.codecs.constraints import FREE
from unigen.config import Count, NonNegative
from unigen.decoder import Trace
from unigen.decoders.edit_canvas import EditCanvas
from unigen.decoders.editing import Editor, encode, flat_places, likeliest, source_of
from unigen.engine import Engine
from unigen.streams import Array, Batch

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def start(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    return encode(model, "levenshtein", values, lengths)


def review(
    model: Model, tokens: Tensor, lengths: Tensor, penalty: Tensor, *source: Tensor
) -> tuple[Tensor, ...]:
    """Each token's probability of being kept, and the median number of masks for each gap."""
    import torch

    from unigen.models.editing import inner_tokens, real_gaps

    keeping, logits = model.heads["levenshtein"].review(tokens, lengths, source_of(source))
    empty = torch.arange(logits.shape[2], device=logits.device) == 0
    counts = ((logits - penalty[:, None, None] * empty).softmax(dim=2).cumsum(dim=2) < 0.5).sum(dim=2)
    time = tokens.shape[1]
    keeping = keeping.sigmoid().clamp(min=1e-6)  # a term stays however unlikely, and its logarithm is taken
    return keeping.where(inner_tokens(lengths, time), 1.0), counts * real_gaps(lengths, time)


def fill(
    model: Model, tokens: Tensor, lengths: Tensor, masked: Tensor, *source: Tensor
) -> tuple[Tensor, ...]:
    head = model.heads["levenshtein"]
    return likeliest(head, head.states(tokens, lengths, source_of(source)), masked)


class Levenshtein(Editor):
    """Delete, insert masks and fill them, until the output no longer changes."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        iterations: Count = 10
        """The most rounds, each of up to three passes."""
        empty_penalty: NonNegative = 0.0
        """Taken from the logit of leaving a gap empty; it makes outputs longer."""

    needs = ("levenshtein",)
    stages = (start, review, fill)
    first_stage = start

    def most_rounds(self) -> int:
        return int(self.config.iterations)

    def _review(self, canvas: EditCanvas) -> Sequence[Array]:
        penalty = canvas.engine.full((len(canvas),), float(self.config.empty_penalty))
        return canvas.engine.run(review, canvas.tokens, canvas.lengths, penalty, *canvas.context)

    def _fill(self, canvas: EditCanvas) -> Sequence[Array]:
        masked = flat_places(canvas.engine, canvas.tokens == canvas.codec.mask)
        return canvas.engine.run(fill, canvas.tokens, canvas.lengths, masked, *canvas.context)

    def round(self, canvas: EditCanvas, trace: Trace | None) -> EditCanvas:
        xp = canvas.engine.xp
        keeping, counts = self._review(canvas)
        canvas = replace(canvas, confidences=keeping, passes=canvas.passes + 1)

        # Where nothing is deleted, a pass for the counts would see the same canvas again.
        doomed = keeping < 0.5 if canvas.pins is None else (keeping < 0.5) & (canvas.pins == FREE)
        (rows,) = xp.nonzero(xp.any(doomed, axis=1))
        if rows.shape[0]:
            canvas = canvas.without(doomed)
            part = canvas.select(rows)
            part.show(trace)
            counts = counts[:, : canvas.tokens.shape[1]]
            counts[rows] = 0
            counts[rows, : part.tokens.shape[1]] = self._review(part)[1]
            canvas.passes[rows] += 1

        counts = canvas.allow(counts)
        (rows,) = xp.nonzero(xp.sum(counts, axis=1))
        if rows.shape[0] == 0:
            canvas.show(trace)
            return canvas
        canvas = canvas.with_masks(counts)
        canvas.show(trace)
        canvas.fill(*self._fill(canvas.select(rows)))
        canvas.passes[rows] += 1
        if trace:
            canvas.select(rows, context=False).show(trace)
        return canvas

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        canvas = self.rehearsal(engine, batch)
        self._review(canvas)
        canvas.tokens[:, 1:3] = canvas.codec.mask
        self._fill(canvas)
