"""The refinement loop: predict, mask the least confident tokens again, repeat."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from unigen.decoder import Trace
from unigen.engine import Engine, Stage
from unigen.streams import Array, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


@dataclass(slots=True)
class Canvas:
    tokens: Array  # (batch, time)
    confidences: Array  # (batch, time)
    lengths: Array  # (batch,)

    def real(self, engine: Engine) -> Array:
        return engine.arange(self.tokens.shape[1]) < self.lengths[:, None]

    def scores(self, engine: Engine) -> Array:
        """(batch,) the geometric mean of the confidences."""
        xp = engine.xp
        logs = xp.log(xp.where(self.real(engine), self.confidences, 1.0))
        return xp.exp(xp.sum(logs, axis=1) / xp.where(self.lengths > 0, self.lengths, 1))


class Pass(NamedTuple):
    """The first inputs of a refinement stage. The decoder's own follow them, each with a row axis."""

    tokens: Tensor  # (batch, time)
    confidences: Tensor  # (batch, time)
    lengths: Tensor  # (batch,)
    masked: Tensor  # (masks,) indices into the flattened canvas: only these reach the output layer
    revisable: Tensor  # (batch, time) bool, the positions that may be masked again
    remask: Tensor  # (batch,) how many of them to mask

    def logits(self, head: Any, states: Tensor) -> Tensor:
        """(masks, vocabulary) from the whole canvas's states."""
        logits: Tensor = head.output(states.flatten(0, 1).index_select(0, self.masked))
        return logits


def split_pass(inputs: Sequence[Tensor]) -> tuple[Pass, Sequence[Tensor]]:
    return Pass(*inputs[: len(Pass._fields)]), inputs[len(Pass._fields) :]


def masked_logits(model: Model, this: Pass, condition: Sequence[Tensor]) -> Tensor:
    head = model.heads["masked"]
    return this.logits(head, head.states(this.tokens, this.lengths, condition))


def precedes(keys: Tensor) -> Tensor:
    """(batch, i, j) bool, True where j sorts before i. Engines break ties differently when they sort."""
    import torch

    mine, theirs, places = keys[:, :, None], keys[:, None, :], torch.arange(keys.shape[1], device=keys.device)
    return (theirs < mine) | ((theirs == mine) & (places < places[:, None]))


def write(this: Pass, logits: Tensor, mask: int) -> tuple[Tensor, Tensor]:
    """Fill the masks, and mask the least confident again: a refinement stage's outputs."""
    from unigen.nn.vocabulary import best_tokens

    return place(this, *best_tokens(logits), mask)


def place(this: Pass, ids: Tensor, probabilities: Tensor, mask: int) -> tuple[Tensor, Tensor]:
    """`write`, for tokens that are already chosen."""
    tokens, confidences, _, masked, revisable, remask = this
    tokens = tokens.flatten().scatter(0, masked, ids).view_as(tokens)
    confidences = confidences.flatten().scatter(0, masked, probabilities).view_as(tokens)
    ranks = precedes(confidences.where(revisable, 2.0)).sum(dim=2)
    return tokens.where(ranks >= remask[:, None], mask), confidences


def refine(
    engine: Engine,
    stage: Stage,
    canvas: Canvas,
    context: Sequence[Array],
    *,
    mask: int,
    masks_after: Callable[[int], Array] | None = None,
    revise: bool = False,
    rewrites: int = 0,
    trace: Trace | None = None,
) -> Array:
    """Work on `canvas` in place until no mask is left, and return each row's number of passes.

    `masks_after(n)` says how many masks each row has after pass n, and must reach zero. With `revise`, a
    token from an earlier pass may be masked again; it keeps its old confidence until then. Up to pass
    `rewrites`, every position is predicted again for as long as the row has masks or keeps changing.
    """
    xp = engine.xp
    passes = engine.full(canvas.lengths.shape, 0)
    rows, real = engine.arange(passes.shape[0]), canvas.real(engine)
    tokens, confidences, lengths = canvas.tokens, canvas.confidences, canvas.lengths
    done, changed, none = 0, real, engine.full(rows.shape, 0)
    while True:
        masked = (tokens == mask) & real
        if done < rewrites:
            masked = real & xp.any(masked | changed, axis=1, keepdims=True)
        (active,) = xp.nonzero(xp.any(masked, axis=1))
        if active.shape[0] < rows.shape[0]:  # finished rows leave the batch
            if done:
                canvas.tokens[rows], canvas.confidences[rows], passes[rows] = tokens, confidences, done
            if active.shape[0] == 0:
                return passes
            rows, real, tokens, confidences, lengths, masked, *context = (
                array[active] for array in (rows, real, tokens, confidences, lengths, masked, *context)
            )
        done += 1
        (places,) = xp.nonzero(xp.reshape(masked, (-1,)))
        revisable, remask = real if revise else masked, (masks_after(done) if masks_after else none)[rows]
        before = tokens
        tokens, confidences = engine.run(
            stage, tokens, confidences, lengths, places, revisable, remask, *context
        )
        if done < rewrites:
            changed = tokens != before
        if trace:
            trace(rows, Stream("tokens", tokens, lengths))


def rehearse_pass(engine: Engine, stage: Stage, context: Sequence[Array], mask: int) -> None:
    """Run the stage on a canvas of two masks a row."""
    rows = context[0].shape[0]
    shape = (rows, 2)
    canvas = Canvas(engine.full(shape, mask), engine.full(shape, 0.0), engine.full((rows,), 2))
    refine(engine, stage, canvas, context, mask=mask)
