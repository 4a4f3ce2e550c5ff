"""The refinement loop: predict, mask the least confident tokens again, repeat."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from unigen.decoder import Trace
from unigen.decoders.choosing import Chooser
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
    pinned: Array | None = None  # (batch, time) bool, the tokens that were given
    chooser: Chooser | None = None  # chooses the tokens, in the stage's stead
    unfinished: Array | None = None  # (batch,) bool, from a search for which `lengths` was only a limit

    def real(self, engine: Engine) -> Array:
        return engine.arange(self.tokens.shape[1]) < self.lengths[:, None]

    def free(self, engine: Engine) -> Array:
        """(batch, time) bool, the places that the model writes."""
        return self.real(engine) if self.pinned is None else self.real(engine) & ~self.pinned

    def scores(self, engine: Engine) -> Array:
        """(batch,) the geometric mean of the confidences at those places."""
        xp, free = engine.xp, self.free(engine)
        counts = self.lengths if self.pinned is None else xp.count_nonzero(free, axis=1)
        logs = xp.log(xp.where(free, self.confidences, 1.0))
        return xp.exp(xp.sum(logs, axis=1) / xp.where(counts > 0, counts, 1))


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


def write(this: Pass, logits: Tensor, mask: int, thresholds: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Fill the masks, and mask the least confident again, if below any threshold: a stage's outputs."""
    from unigen.nn.vocabulary import best_tokens

    return place(this, *best_tokens(logits), mask, thresholds)


def place(
    this: Pass, ids: Tensor, probabilities: Tensor, mask: int, thresholds: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """`write`, for tokens that are already chosen."""
    tokens, confidences, _, masked, revisable, remask = this
    tokens = tokens.flatten().scatter(0, masked, ids).view_as(tokens)
    confidences = confidences.flatten().scatter(0, masked, probabilities).view_as(tokens)
    if thresholds is not None:
        remask = remask.minimum((revisable & (confidences < thresholds[:, None])).sum(dim=1))
    ranks = precedes(confidences.where(revisable, 2.0)).sum(dim=2)
    return tokens.where(ranks >= remask[:, None], mask), confidences


def _write_chosen(
    chooser: Chooser, rows: Array, this: Pass, context: Sequence[Array], mask: int, threshold: float | None
) -> tuple[Array, Array]:
    """`write` between stages, with the chooser's tokens."""
    engine, xp, shape = chooser.engine, chooser.engine.xp, this.tokens.shape
    (logits,) = engine.run(chooser.scoring, *this, *context)
    logits = chooser.guided(logits, rows, this.tokens, this.lengths, this.masked)
    tokens, confidences = (xp.reshape(array, (-1,), copy=True) for array in this[:2])
    tokens[this.masked], confidences[this.masked] = chooser.choose(logits, rows, this.masked, shape[1])
    tokens, confidences = xp.reshape(tokens, shape), xp.reshape(confidences, shape)
    doubtful = this.revisable if threshold is None else this.revisable & (confidences < threshold)
    ranks = xp.argsort(xp.argsort(xp.where(doubtful, confidences, 2.0), axis=1, stable=True), axis=1)
    return xp.where(doubtful & (ranks < this.remask[:, None]), mask, tokens), confidences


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
    threshold: float | None = None,
    turns: Array | None = None,
    trace: Trace | None = None,
) -> Array:
    """Work on `canvas` in place until no mask is left, and return each row's number of passes.

    `masks_after(n)` says how many masks each row has after pass n, and must reach zero. With `revise`, a
    token from an earlier pass may be masked again; it keeps its old confidence until then. Up to pass
    `rewrites`, every position is predicted again for as long as the row has masks or keeps changing.

    With a `threshold`, which the stage takes first in its context, a token that reaches it stays, and so does
    the surest one. With `turns` (batch, time), a token stays in the pass of that number.
    """
    xp = engine.xp
    passes = engine.full(canvas.lengths.shape, 0)
    rows, real = engine.arange(passes.shape[0]), canvas.free(engine)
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
        if turns is not None:
            revisable = revisable & (turns[rows] > done)
        if threshold is not None:
            remask = xp.minimum(remask, xp.count_nonzero(masked, axis=1) - 1)
        this, before = Pass(tokens, confidences, lengths, places, revisable, remask), tokens
        if canvas.chooser:
            tokens, confidences = _write_chosen(canvas.chooser, rows, this, context, mask, threshold)
        else:
            thresholds = () if threshold is None else [engine.full(rows.shape, float(threshold))]
            tokens, confidences = engine.run(stage, *this, *thresholds, *context)
        if done < rewrites:
            changed = tokens != before
        if trace:
            trace(rows, Stream("tokens", tokens, lengths, confidences=confidences))


def rehearse_pass(engine: Engine, stage: Stage, context: Sequence[Array], mask: int) -> None:
    """Run the stage on a canvas of two masks a row."""
    shape = (context[0].shape[0], 2)
    tokens, lengths, places = engine.full(shape, mask), engine.full(shape[:1], 2), engine.arange(2 * shape[0])
    engine.run(stage, tokens, engine.full(shape, 0.0), lengths, places, tokens == mask, 0 * lengths, *context)
