"""Searches that propose several outputs for a row, and keep the best."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.base import Codec, TokenCodec
from unigen.config import Options
from unigen.decoder import Decoder, Trace
from unigen.engine import Engine
from unigen.errors import UserError
from unigen.streams import Array, Batch, Hypotheses, Stream
from unigen.text.budget import BUDGET


class Proposer(Decoder):
    @abstractmethod
    def propose(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        """The same number of candidates for each row, row by row. A negative score marks an empty slot."""

    def ranks(self, engine: Engine, found: Hypotheses, count: int) -> Array:
        """Of each row's `count` candidates, the highest wins."""
        return found.scores

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        found = self.propose(engine, batch, trace)
        ranks = self.ranks(engine, found, found.scores.shape[0] // len(batch))
        return keep_best(engine, found, ranks, len(batch))


def keep_best(engine: Engine, candidates: Hypotheses, ranks: Array, rows: int) -> Hypotheses:
    """Each row's candidate with the highest of `ranks`, and the most passes that any of them took."""
    xp, each = engine.xp, ranks.shape[0] // rows
    if each == 1:
        return candidates
    best = xp.argmax(xp.reshape(ranks, (rows, each)), axis=1) + each * engine.arange(rows)
    return Hypotheses(
        {name: stream.map(lambda array: array[best]) for name, stream in candidates.streams.items()},
        candidates.scores[best],
        xp.max(xp.reshape(candidates.passes, (rows, each)), axis=1),
        None if candidates.unfinished is None else candidates.unfinished[best],
    )


def listed(
    engine: Engine,
    codec: Codec,
    rows: Sequence[Sequence[tuple[float, Sequence[int]]]],
    count: int,
    trace: Trace | None,
) -> Hypotheses:
    """From a one-pass search on the host: for each row, up to `count` scores and outputs, best first."""
    slots = [slot for row in rows for slot in [*row, *[(-1.0, ())] * (count - len(row))]]
    target = codec.collate([np.array(ids, np.int64) for _, ids in slots]).map(engine.array)
    if trace:
        trace(engine.arange(len(rows)), target.map(lambda array: array[::count]))
    scores = engine.array(np.array([score for score, _ in slots], np.float32))
    return Hypotheses({"target": target}, scores, engine.full((len(slots),), 1))


def rows_of(engine: Engine, stream: Stream) -> list[NDArray[Any]]:
    """Each row on the host, without its padding."""
    stream = stream.map(engine.to_numpy)
    return [values[:length] for values, length in zip(stream.values, stream.lengths, strict=True)]


def check_lengths(count: int, length_head: Options) -> None:
    if count > (most := int(length_head.get("classes", 256)) - 1):
        raise UserError(f"decoder.lengths={count} is more than the {most} that the model ranks")


def likeliest_lengths(engine: Engine, scores: Array, first: Array, count: int) -> Array:
    """(batch * count,) from a length head's scores, the best first. Zero only where it is the best of all."""
    xp = engine.xp
    is_empty = (xp.argmax(scores, axis=1) + first) == 0
    scores = xp.where(first[:, None] + engine.arange(scores.shape[1]) > 0, scores, -xp.inf)
    lengths = xp.argsort(-scores, axis=1, stable=True)[:, :count] + first[:, None]
    return xp.reshape(lengths * ~is_empty[:, None], (-1,))


def shorter_lengths(
    engine: Engine, codec: Codec, batch: Batch, target: Stream, canvas: Array = None
) -> Array | None:
    """The lengths to try next for the candidates that exceed their row's budget; None if none can shrink.

    `canvas` has the lengths that gave `target`, if they were not its own.
    """
    if not any(BUDGET in request for request in batch.requests):
        return None
    tried = engine.to_numpy(target.lengths if canvas is None else canvas)
    lengths, each = tried.copy(), len(tried) // len(batch)
    for place, ids in enumerate(rows_of(engine, target)):
        budget = batch.requests[place // each].get(BUDGET)
        if budget and (load := budget.load(budget.present(codec.decode(ids)))) > 1:
            lengths[place] = max(1, min(tried[place] - 1, round(tried[place] / load)))
    return engine.array(lengths) if (lengths < tried).any() else None


def penalised(engine: Engine, means: Array, lengths: Array, count: int, length_penalty: float) -> Array:
    """Mean probabilities (batch * count,) reordered by a length penalty. Each row's winner keeps its own,
    which is what the confidence was calibrated on."""
    if length_penalty == 1:
        return means
    xp, shape = engine.xp, (-1, count)
    sizes = xp.astype(xp.where(lengths > 0, lengths, 1), xp.float32)
    # A cost is the logarithm of -log(mean) / size ** (penalty - 1), which no penalty can push out of range.
    plain = xp.reshape(xp.log(-xp.log(xp.clip(means, 1e-30, 1 - 1e-6))), shape)
    costs = plain + (1 - length_penalty) * xp.reshape(xp.log(sizes), shape)
    shift = xp.take_along_axis(plain - costs, xp.argmin(costs, axis=1, keepdims=True), axis=1)
    return xp.reshape(xp.exp(-xp.exp(xp.clip(costs + shift, max=5.0))), (-1,))


def trace_first(trace: Trace | None, count: int) -> Trace | None:
    """A trace over candidates that shows each row's first."""

    def shown(rows: Array, canvas: Stream) -> None:
        assert trace is not None
        is_first = rows % count == 0
        trace(rows[is_first] // count, canvas.map(lambda array: array[is_first]))

    return trace and shown


def compact(engine: Engine, tokens: Array, kept: Array) -> Stream:
    """The tokens (batch, time) where `kept` is True, moved to the left."""
    xp = engine.xp
    order = xp.argsort(xp.astype(~kept, xp.int8), axis=1, stable=True)
    return Stream("tokens", xp.take_along_axis(tokens, order, axis=1), xp.count_nonzero(kept, axis=1))


def without_blanks(engine: Engine, codec: TokenCodec, tokens: Array, lengths: Array) -> Stream:
    """A canvas as an output. Only training with AXE leaves blanks in it."""
    if not engine.xp.any(blanks := tokens == codec.blank):
        return Stream("tokens", tokens, lengths)
    return compact(engine, tokens, (engine.arange(tokens.shape[1]) < lengths[:, None]) & ~blanks)


def collapse(engine: Engine, stream: Stream, blank: int | None = None) -> Stream:
    """Write each run of equal tokens once, and drop any `blank`."""
    tokens = stream.values
    kept = engine.arange(tokens.shape[1]) < stream.lengths[:, None]
    kept[:, 1:] &= tokens[:, 1:] != tokens[:, :-1]
    return compact(engine, tokens, kept if blank is None else kept & (tokens != blank))
