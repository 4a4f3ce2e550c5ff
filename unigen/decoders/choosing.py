"""Choosing tokens on the host, where a pass must draw them, keep to a layout or follow a classifier.

A plain pass chooses inside its stage. These choices need sorting, float64 and work on single rows.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from unigen.codecs.base import TokenCodec
from unigen.codecs.outline import START, Layout, token_kinds
from unigen.decoders.sampling import Draw
from unigen.engine import Engine, Stage
from unigen.streams import Array

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model

RULED_OUT = -1e9
FAINTEST = 1e-30


def token_pull(model: Model, tokens: Tensor, lengths: Tensor, wanted: Tensor) -> tuple[Tensor]:
    return (model.heads["attributes"].gains(tokens, lengths, wanted),)


@dataclass(slots=True)
class Job:
    """One candidate of one request."""

    random: np.random.Generator  # its own, so that no other row changes what it draws
    draw: Draw | None = None
    layout: Layout | None = None
    labels: Sequence[int] = ()
    watched: Array | None = None  # ids whose probabilities a draft notes, place by place
    sightings: list[tuple[Array, Array]] = field(default_factory=list)
    begins: dict[int, bool] = field(default_factory=dict)  # whether each flexible place's token begins a word

    def seen(self, size: int) -> Array:
        """(size, watched) their mean probabilities over the draft's passes."""
        assert self.watched is not None
        totals, counts = np.zeros((size, len(self.watched))), np.zeros((size, 1))
        for columns, probabilities in self.sightings:
            totals[columns[columns < size]] += probabilities[columns < size]
            counts[columns[columns < size]] += 1
        return totals / counts.clip(min=1)


def softmax(logits: Array) -> Array:
    weights = np.exp((logits - logits.max(axis=1, keepdims=True)).clip(min=-80))  # no slow denormals
    return weights / weights.sum(axis=1, keepdims=True)


def drawn(logits: Array, draw: Draw, random: np.random.Generator) -> Array:
    """An id for each row, from the fewest likeliest ids whose tempered probability reaches top-p."""
    weights = softmax(logits / draw.temperature)
    if draw.top_p < 1:
        ordered = np.sort(weights, axis=1)
        outside = (ordered.cumsum(axis=1, dtype=np.float64) <= 1 - draw.top_p).sum(axis=1, keepdims=True)
        weights *= weights >= np.take_along_axis(ordered, outside.clip(max=logits.shape[1] - 1), axis=1)
    # A race of exponentials: unlike a search in cumulative sums, rounding in one weight moves no other.
    return (weights / random.standard_exponential(weights.shape)).argmax(axis=1)


def within_layout(logits: Array, columns: Array, kinds: Array, job: Job) -> Array:
    """The logits with every token ruled out that would break the job's layout or its count of words."""
    assert job.layout is not None
    _, allowed, starts = job.layout
    logits = np.where(allowed[columns, None] & kinds, logits, RULED_OUT)
    if starts is None:
        return logits
    flexible: Array = job.layout.flexible
    (own,) = np.nonzero(flexible[columns])
    for column in columns[own].tolist():
        job.begins.pop(column, None)
    needed, later = starts - sum(job.begins.values()), int(flexible.sum()) - len(job.begins) - len(own)
    share: Array = softmax(logits[own])[:, kinds == START].sum(axis=1, dtype=np.float64).clip(1e-7, 1 - 1e-7)
    odds: Array = np.log(share / (1 - share))
    odds += job.draw.temperature * job.random.logistic(size=len(own)) if job.draw else 0
    even = needed * len(own) // max(len(own) + later, 1)  # later blocks must be left a fair share
    wished = even + int(np.count_nonzero(odds > 0) > even)
    count = min(max(wished, needed - later), needed, len(own))
    begins = (-odds).argsort(kind="stable").argsort() < count
    logits[own] = np.where((kinds == START) == begins[:, None], logits[own], RULED_OUT)
    job.begins |= zip(columns[own].tolist(), begins.tolist(), strict=True)
    return logits


class Chooser:
    """For the rows of one canvas."""

    def __init__(
        self, engine: Engine, codec: TokenCodec, jobs: Sequence[Job], scoring: Stage, wanted: Array | None
    ) -> None:
        """`wanted` (rows, labels) has the strength of guidance towards each label, if any row is guided."""
        self.engine, self.codec, self.jobs, self.scoring, self.wanted = engine, codec, jobs, scoring, wanted
        self.earlier = engine.full((len(jobs), 0), 0)

    def after(self, rows: Array, earlier: Array) -> Chooser:
        """For a block of these rows, which follows the tokens `earlier`."""
        other = copy(self)
        other.jobs, other.earlier = [self.jobs[row] for row in rows.tolist()], earlier
        other.wanted = None if self.wanted is None else self.wanted[rows]
        return other

    def guided(self, logits: Array, rows: Array, tokens: Array, lengths: Array, places: Array) -> Array:
        if self.wanted is None:
            return logits
        offset, whole = self.earlier.shape[1], self.engine.xp.concat([self.earlier[rows], tokens], axis=1)
        (gains,) = self.engine.run(token_pull, whole, lengths + offset, self.wanted[rows])
        return logits + gains[places // tokens.shape[1]]

    def choose(self, logits: Array, rows: Array, places: Array, time: int) -> tuple[Array, Array]:
        """Ids and their probabilities, at flat `places` in these rows of a canvas of this width."""
        engine = self.engine
        scores, (owners, columns) = engine.to_numpy(logits), np.divmod(engine.to_numpy(places), time)
        probabilities, ids = softmax(scores), scores.argmax(axis=1)
        bounds = np.searchsorted(owners, np.arange(rows.shape[0] + 1)).tolist()
        for row, start, stop in zip(rows.tolist(), bounds, bounds[1:], strict=False):
            job, own = self.jobs[row], scores[start:stop, : self.codec.size]
            at = columns[start:stop] + self.earlier.shape[1]
            if job.watched is not None:
                job.sightings.append((at, probabilities[start:stop, job.watched]))
            if job.layout:
                own = within_layout(own, at, token_kinds(self.codec), job)
            if job.draw or job.layout:
                ids[start:stop] = drawn(own, job.draw, job.random) if job.draw else own.argmax(axis=1)
        return engine.array(ids), engine.array(probabilities[np.arange(len(ids)), ids].clip(min=FAINTEST))
