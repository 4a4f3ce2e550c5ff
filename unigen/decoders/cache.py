"""The state of a cached left-to-right search, and the step of K tokens that extends it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from unigen.decoders.context import flatten, pack, pair_up, unpack
from unigen.engine import Engine, Stage
from unigen.streams import Array, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model
    from unigen.nn.encoder import Memory


def read_source(model: Model, memory: Memory) -> tuple[Tensor, ...]:
    head = model.heads["causal"]
    return head.limits(memory), *pack(head.read(memory))


def start(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    return read_source(model, model.encode(values, lengths))


def extend(model: Model, state: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """For a step's stage: the states (batch, K, width), and the arrays that the stage returns last."""
    tokens, positions, visible, *arrays = state
    split = len(arrays) // 2 + 1
    context, past = unpack(arrays[:split]), pair_up(arrays[split:])
    states, cache = model.heads["causal"].extend(tokens, positions, visible, context, past)
    return states, flatten(cache)


def advance(model: Model, state: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """The same, with the logits (batch, K, vocabulary)."""
    states, cache = extend(model, state)
    return model.heads["causal"].output(states), cache


class Cache:
    """Rows may hold different numbers of positions: a forgotten entry stays in place, and is never seen."""

    def __init__(self, engine: Engine, source: Stream | Sequence[Array], stride: int = 1) -> None:
        """`source` may be read already, as `start` returns it. A token takes up `stride` positions."""
        self.engine, self.stride = engine, stride
        read = engine.run(start, source.values, source.lengths) if isinstance(source, Stream) else source
        self.limits, *self.context = read
        """(batch,) the most tokens that each row may write."""
        if stride > 1:
            self.limits = (self.limits + stride - 1) // stride
        self._past = [array[:, :0] for array in self.context[1:]]  # each (batch, cached, width)
        self._held = engine.full((self.limits.shape[0], 0), True)  # (batch, cached)
        self.lengths = engine.full(self.limits.shape, 0)

    def step(
        self,
        stage: Stage,
        tokens: Array,  # (batch, K)
        *options: Array,
        positions: Array | None = None,  # (batch, K); by default they follow each row's cache
        among: Array | None = None,  # (K, K) bool, which new tokens see which; by default causal
    ) -> Sequence[Array]:
        """Run `stage(model, *options, *state)`, keep the longer cache, and return its other outputs."""
        engine, xp = self.engine, self.engine.xp
        count = tokens.shape[1]
        if positions is None:
            positions = self.lengths[:, None] + engine.arange(count) if count > 1 else self.lengths[:, None]
            if self.stride > 1:
                positions = positions * self.stride
        self._held = xp.concat([self._held, engine.full(tokens.shape, True)], axis=1)
        self.lengths = self.lengths + count  # not in place: `positions` may be a view of it
        visible = self._held[:, None, :]
        if count > 1:
            visible = xp.repeat(visible, count, axis=1)
            visible[:, :, -count:] = xp.tril(engine.full((count, count), True)) if among is None else among
        outputs = engine.run(stage, *options, tokens, positions, visible, *self.context, *self._past)
        split = len(outputs) - len(self._past)
        self._past = list(outputs[split:])
        return outputs[:split]

    def keep(self, kept: Array) -> None:
        """Roll back: of the last K positions, forget those where `kept` (batch, K) is False."""
        xp = self.engine.xp
        self._held[:, -kept.shape[1] :] &= kept
        self.lengths = xp.count_nonzero(self._held, axis=1)
        (used,) = xp.nonzero(xp.any(self._held, axis=0))
        count, end = used.shape[0], int(used[-1]) + 1 if used.shape[0] else 0
        taken = used if 4 * count < 3 * end else slice(end)  # a few gaps cost less than a copy
        if count < self._held.shape[1]:
            self._held, *self._past = (array[:, taken] for array in (self._held, *self._past))

    def select(self, rows: Array, *, same_sources: bool = False) -> None:
        """Keep, repeat or reorder rows. `same_sources` promises that each takes the place of a sibling."""
        self.lengths, self._held, *self._past = (own[rows] for own in (self.lengths, self._held, *self._past))
        if not same_sources:
            self.limits, *self.context = (array[rows] for array in (self.limits, *self.context))
