"""The best paths through a chain of states, for a decoder's loop.

`edges` (batch, time, before, after) scores each step: `edges[b, t, i, j]` is for state j at position t after
state i at position t - 1, and -inf forbids it. The state before position 0 is free, so scores of single
states go in by broadcasting over i. A row has `lengths[b]` positions, and its later edges are ignored.
"""

import math

from unigen.engine import Engine
from unigen.streams import Array


def _padded(engine: Engine, edges: Array, lengths: Array) -> tuple[Array, Array]:
    """Edges on which a finished row stays in its last state at no cost, and which positions are real."""
    xp, states = engine.xp, engine.arange(edges.shape[2])
    real = engine.arange(edges.shape[1]) < lengths[:, None]
    stay = xp.where(states[:, None] == states, engine.full((1, 1), 0.0), -math.inf)
    return xp.where(real[:, :, None, None], edges, stay), real


def _prefixes(engine: Engine, edges: Array) -> Array:
    """(batch, time + 1, states) the best score that reaches each state after 0, 1, ... steps."""
    xp, (size, time, states, _) = engine.xp, edges.shape
    best = xp.zeros((size, time + 1, states), dtype=edges.dtype, device=engine.device)
    for position in range(time):
        best[:, position + 1] = xp.max(best[:, position, :, None] + edges[:, position], axis=1)
    return best


def best_path(engine: Engine, edges: Array, lengths: Array) -> tuple[Array, Array]:
    """Each position's state (batch, time), the last one repeated as padding, and the score (batch,)."""
    xp, (size, time, *_) = engine.xp, edges.shape
    edges, _ = _padded(engine, edges, lengths)
    best = _prefixes(engine, edges)
    parents = xp.argmax(best[:, :-1, :, None] + edges, axis=2)  # (batch, time, states)
    rows, path, state = engine.arange(size), engine.full((size, time), 0), xp.argmax(best[:, -1], axis=1)
    for position in reversed(range(time)):
        path[:, position] = state
        state = parents[rows, position, state]
    return path, xp.max(best[:, -1], axis=1)


def max_marginals(engine: Engine, edges: Array, lengths: Array) -> Array:
    """For each edge, the score of the best path through it; -inf past a row's length."""
    xp = engine.xp
    edges, real = _padded(engine, edges, lengths)
    before = _prefixes(engine, edges)[:, :-1]
    after = xp.flip(_prefixes(engine, xp.flip(edges, axis=1).mT)[:, :-1], axis=1)
    return xp.where(real[:, :, None, None], before[..., None] + edges + after[:, :, None], -math.inf)
