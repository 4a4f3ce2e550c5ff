"""Viterbi decoding of a linear-chain CRF."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from unigen.config import Count
from unigen.decoder import Trace
from unigen.decoders.chain import best_path
from unigen.decoders.mask_predict import LengthBeam, plan_for
from unigen.decoders.refinement import Canvas
from unigen.engine import Engine
from unigen.streams import Array, Batch, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def plan(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    return plan_for(model, "crf", values, lengths)


def lattice(
    model: Model, masks: Tensor, lengths: Tensor, slots: Tensor, *condition: Tensor
) -> tuple[Tensor, ...]:
    head = model.heads["crf"]
    return chain_of(head, head.states(masks, lengths, condition), slots)


def chain_of(head: Any, states: Tensor, slots: Tensor) -> tuple[Tensor, ...]:
    """Each position's best tokens and their log-probabilities (batch, time, slots), and the chain's edges."""
    import torch

    scores, ids = head.output(states).float().log_softmax(dim=2).topk(slots.shape[0], dim=2)
    # The first position gets a predecessor that counts for nothing, so that no axis is ever empty.
    pairs = head.transitions(*(torch.cat([array[:, :1], array], dim=1) for array in (states, ids)))
    follows = torch.arange(ids.shape[1], device=ids.device) > 0
    return ids, scores, pairs * follows[:, None, None] + scores[:, :, None]


class CrfViterbi(LengthBeam):
    """One pass: the best sequence under the CRF, among each position's likeliest tokens."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(LengthBeam.Config):
        candidates: Count = 16
        """Tokens for each position."""

    needs = ("length", "crf")
    stages = (plan, lattice)

    def complete(
        self, engine: Engine, canvas: Canvas, condition: Sequence[Array], trace: Trace | None
    ) -> Array:
        xp, lengths = engine.xp, canvas.lengths
        if canvas.tokens.shape[1]:
            slots = engine.arange(min(self.config.candidates, self.codecs["target"].tokens().size))
            ids, scores, edges = engine.run(lattice, canvas.tokens, lengths, slots, *condition)
            path = best_path(engine, edges, lengths)[0][..., None]
            canvas.tokens = xp.take_along_axis(ids, path, axis=2)[..., 0]
            canvas.confidences = xp.exp(xp.take_along_axis(scores, path, axis=2)[..., 0])
        (rows,) = xp.nonzero(lengths)
        if trace:
            trace(rows, Stream("tokens", canvas.tokens[rows], lengths[rows]))
        return xp.astype(lengths > 0, xp.int64)

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        masks, lengths = engine.full((len(batch), 4), self.mask), engine.full((len(batch),), 4)
        engine.run(lattice, masks, lengths, engine.arange(5), *self.plan(engine, batch)[2:])
