"""Mask-CTC decoding with dynamic length prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from unigen.config import NonNegative
from unigen.decoder import Trace
from unigen.decoders.candidates import compact
from unigen.decoders.mask_ctc import MaskCtc, draft, fill
from unigen.decoders.refinement import Canvas
from unigen.engine import Engine
from unigen.streams import Array, Batch, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def count(
    model: Model, tokens: Tensor, lengths: Tensor, merged: Tensor, priors: Tensor, *condition: Tensor
) -> tuple[Tensor, ...]:
    """(batch, time) how many tokens each place stands for. As many as were `merged` gets the `priors`."""
    import torch

    logits = model.heads["mask_length"](tokens, lengths, condition).float()
    unchanged = torch.arange(logits.shape[2], device=logits.device) == merged[..., None]
    counts = (logits + priors[:, None, None] * unchanged).argmax(dim=2)
    # A run longer than the head can say is no mistake of length, but a stretch that CTC doubted.
    is_counted = (tokens == model.heads["masked"].codec.mask) & (merged < logits.shape[2])
    return (counts.where(is_counted, merged),)


class DynamicMaskCtc(MaskCtc):
    """Mask-CTC that can insert and delete: each pass merges runs of masks, resizes them, and fills some."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(MaskCtc.Config):
        length_prior: NonNegative = 4.0
        """Added to the logit of the length that a run of masks already has; the paper's is 0."""

    needs = (*MaskCtc.needs, "mask_length")
    stages = (draft, fill, count)

    def _masks(self, engine: Engine, canvas: Canvas) -> Array:
        return canvas.real(engine) & (canvas.tokens == self.codecs["target"].tokens().mask)

    def _resize(self, engine: Engine, canvas: Canvas, peaks: Array, condition: Sequence[Array]) -> Array:
        """Change `canvas` in place, and return the CTC states for its places: zero where a count changed."""
        xp, priors = engine.xp, engine.full(canvas.lengths.shape, float(self.config.length_prior))
        masks, size = self._masks(engine, canvas), canvas.tokens.shape[1]
        kept = canvas.real(engine)
        kept[:, 1:] &= ~(masks[:, 1:] & masks[:, :-1])
        firsts = compact(engine, xp.broadcast_to(engine.arange(size), kept.shape), kept)
        real = engine.arange(size) < firsts.lengths[:, None]
        starts = xp.where(real, firsts.values, canvas.lengths[:, None])
        merged = xp.diff(starts, axis=1, append=canvas.lengths[:, None])
        tokens = xp.take_along_axis(canvas.tokens, firsts.values, axis=1)
        counts = engine.run(count, tokens, firsts.lengths, merged, priors, *condition)[0] * real

        ends = xp.cumulative_sum(counts, axis=1)
        canvas.lengths, places = ends[:, -1], engine.arange(max(1, int(xp.max(ends))))
        owners = xp.clip(xp.count_nonzero(ends[:, None] <= places[:, None], axis=2), max=size - 1)
        canvas.tokens, shifts, is_kept = (
            xp.take_along_axis(array, owners, axis=1)
            for array in (tokens, starts - ends + counts, counts == merged)
        )
        rows, origins = engine.arange(kept.shape[0])[:, None], xp.clip(places + shifts, 0, size - 1)
        canvas.confidences = canvas.confidences[rows, origins]
        return peaks[rows, origins] * is_kept[..., None]

    def complete(
        self, engine: Engine, canvas: Canvas, context: Sequence[Array], each_pass: Array, trace: Trace | None
    ) -> Array:
        xp, (weights, peaks, *condition) = engine.xp, context
        passes = engine.full(each_pass.shape, 0)
        for done in range(1, self.config.iterations + 1):
            if not xp.any(active := xp.any(self._masks(engine, canvas), axis=1)):
                break
            peaks = self._resize(engine, canvas, peaks, condition)
            masks = self._masks(engine, canvas)
            left = xp.count_nonzero(masks, axis=1)
            passes = passes + active + (left > 0)
            if xp.any(masks):
                remask = (left - each_pass) * (done < self.config.iterations)
                this = (
                    canvas.tokens,
                    canvas.confidences,
                    canvas.lengths,
                    *xp.nonzero(xp.reshape(masks, (-1,))),
                )
                canvas.tokens, canvas.confidences = engine.run(
                    fill, *this, masks, remask, weights, peaks, *condition
                )
            if trace:
                trace(xp.nonzero(active)[0], Stream("tokens", canvas.tokens[active], canvas.lengths[active]))
        return passes

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        super().rehearse(engine, batch)
        _, _, (weights, _, *condition) = self._draft(engine, batch, width=2)
        ones = engine.full((len(batch), 2), 1)
        engine.run(
            count, ones * self.codecs["target"].tokens().mask, 2 * ones[:, 0], ones, weights, *condition
        )
