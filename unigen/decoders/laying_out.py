"""Meeting a request's terms, template or length on a canvas: draft, pin the phrases, fill in around them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import TYPE_CHECKING

import numpy as np

from unigen.codecs.constraints import CONTROLS
from unigen.codecs.outline import ANY, Layout, outline_of
from unigen.decoders.choosing import Job
from unigen.decoders.refinement import Canvas
from unigen.engine import Engine
from unigen.streams import Array, Batch, Hypotheses, Stream

if TYPE_CHECKING:
    from unigen.decoders.canvas_search import CanvasSearch, Steps

UNSEEN = 1e-6  # added to a pinned token's probability in the draft


def laid_out(search: CanvasSearch, engine: Engine, batch: Batch, steps: Steps | None) -> Hypotheses:
    """A free draft shows how long the text wants to be, and where each pinned phrase is likeliest."""
    (lengths, condition), codec = search.open(engine, batch), search.codecs["target"].tokens()
    outlines = [outline_of(codec, request[CONTROLS]) for request in batch.requests]
    drafts = [search.job_for(request, 1, 0) for request in batch.requests]
    for job, outline in zip(drafts, outlines, strict=True):
        job.watched = outline.pinned
    first = engine.xp.clip(lengths[:: lengths.shape[0] // len(batch)], min=1)
    canvas, drafting = search.filled(engine, first, condition, drafts, None)
    layouts = []
    rows = zip(outlines, drafts, engine.to_numpy(canvas.tokens), canvas.lengths.tolist(), strict=True)
    for outline, draft, ids, length in rows:
        words, seen = len(codec.decode(ids[:length]).split()), np.log(draft.seen(max(length, 1)) + UNSEEN)
        tried = outline.sizes(length, words, has_source="source" in search.codecs)
        places = (np.linspace(0, len(seen) - 1, size).round().astype(int) for size in tried)
        layouts.append([outline.lay(seen[own]) for own in places])
    jobs, sizes, count = [], [], max(map(len, layouts))
    for request, own in zip(batch.requests, layouts, strict=True):
        for number, layout in zip_longest(range(count), own):  # a row with fewer has empty slots
            jobs.append(replace(search.job_for(request, 2, number), layout=layout))
            sizes.append(len(layout.tokens) if layout else 0)
    canvas, passes = search.filled(engine, engine.array(np.array(sizes)), condition, jobs, steps)
    fits, checking = _joins(search, engine, canvas, condition)
    passes = passes + checking + engine.xp.repeat(drafting, count)
    target = Stream("tokens", canvas.tokens, canvas.lengths)
    return Hypotheses(
        {"target": target},
        engine.xp.where(canvas.lengths > 0, canvas.scores(engine) * fits, -1.0),
        passes,
    )


def _joins(
    search: CanvasSearch, engine: Engine, canvas: Canvas, condition: Sequence[Array]
) -> tuple[Array, Array]:
    """How well each completion leads to and from what was pinned, and the passes that this took.

    The pinned tokens beside a gap are masked, and the model says how likely it finds them.
    """
    tokens, pinned, free = map(engine.to_numpy, (canvas.tokens, canvas.pinned, canvas.free(engine)))
    around = np.pad(free, ((0, 0), (1, 1)))
    edges = pinned & (around[:, :-2] | around[:, 2:])
    sizes, jobs = engine.to_numpy(canvas.lengths) * edges.any(axis=1), []
    for ids, own, size in zip(tokens, edges, sizes, strict=True):
        layout = Layout(np.where(own, search.mask, ids)[:size], ANY * own[:size], None)
        jobs.append(Job(np.random.default_rng(0), layout=layout, watched=ids[own]))
    passes = search.filled(engine, engine.array(sizes), condition, jobs, None)[1]
    logs = [np.log(job.seen(len(own))[own].diagonal() + UNSEEN) for job, own in zip(jobs, edges, strict=True)]
    fits = np.array([np.exp(max(own.sum(), -60)) for own in logs], np.float32)
    return engine.array(fits.clip(max=1)), passes
