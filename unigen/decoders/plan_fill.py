"""Planning from left to right, then writing every token in one pass."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from unigen.decoder import Decoder, Trace
from unigen.decoders.cache import Cache
from unigen.decoders.candidates import without_blanks
from unigen.decoders.context import flatten, pack, pair_up, unpack
from unigen.engine import Engine
from unigen.streams import Array, Batch, Hypotheses, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def begin(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    """The memory with its positions added, the step before a plan, and the planner's limits and context."""
    head, memory = model.heads["plan"], model.encode(values, lengths)
    placed = memory.states
    if memory.positions is not None:
        placed = placed + head.stack.positions(memory.positions)
    nothing = lengths.new_zeros(lengths.shape[0], len(head.choices))
    return placed, memory.lengths, nothing, head.limits(memory), *pack(head.read(memory))


def extend(model: Model, previous: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
    """The best next step (batch, fields), its size, whether more follow, and its label's log-probability."""
    import torch

    head = model.heads["plan"]
    _, positions, visible, *arrays = state
    split = len(arrays) // 2 + 1
    fields, cache = head.step(
        previous[:, None], positions, visible, unpack(arrays[:split]), pair_up(arrays[split:])
    )
    step = torch.cat([logits.argmax(dim=-1) for logits in fields], dim=1)
    certainty = fields[0][:, 0].log_softmax(dim=-1).amax(dim=-1)
    return step, head.sizes(step), head.goes_on(step), certainty, *flatten(cache)


def fill(model: Model, states: Tensor, frames: Tensor, plan: Tensor, places: Tensor) -> tuple[Tensor, ...]:
    """The tokens, and the sum of their log-probabilities."""
    from unigen.nn.encoder import Memory
    from unigen.nn.vocabulary import best_tokens

    planner, head = model.heads["plan"], model.heads["fill"]
    lengths = planner.sizes(plan).sum(dim=1)
    written = head(Memory(states, frames), planner.spread(plan, places), lengths)
    tokens, probabilities = best_tokens(head.output(written), exact=False)
    return tokens, probabilities.log().where(places < lengths[:, None], 0.0).sum(dim=1)


def _plan_step(cache: Cache, previous: Array, planned: Array) -> Sequence[Array]:
    return cache.step(extend, previous[:, :1], previous, positions=planned[:, None])


class Plan(NamedTuple):
    steps: Array  # (batch, steps, fields), zeros after a row's last
    lengths: Array  # (batch,) the tokens that they stand for
    passes: Array
    log_probabilities: Array  # of the labels, summed
    unfinished: Array


class PlanFill(Decoder):
    """Plan a run of tokens a pass, greedily and with a cache; then write all the tokens in one pass."""

    needs = ("plan", "fill")
    stages = (begin, extend, fill)
    batch_tokens = 768  # a planning step has one position a row

    def _plan(self, engine: Engine, cache: Cache, nothing: Array, trace: Trace | None) -> Plan:
        xp, size, mask = engine.xp, nothing.shape[0], self.codecs["target"].tokens().mask
        lengths, passes = engine.full((size,), 0), engine.full((size,), 0)
        totals, unfinished = engine.full((size,), 0.0), engine.full((size,), False)
        rows, last, planned, steps = engine.arange(size), nothing, engine.full((size,), 0), []
        while True:
            last, sizes, goes_on, certainties = _plan_step(cache, last, planned)
            planned = planned + sizes
            steps.append(xp.zeros_like(nothing))
            steps[-1][rows] = last
            totals[rows] += certainties
            if trace:
                masks = engine.full((rows.shape[0], int(xp.max(planned))), mask)
                trace(rows, Stream("tokens", masks, planned))
            going = goes_on & (planned < cache.limits)
            if not xp.all(going):  # finished rows leave the batch
                lengths[rows], passes[rows], unfinished[rows] = planned, len(steps), goes_on
                (active,) = xp.nonzero(going)
                if active.shape[0] == 0:
                    return Plan(xp.stack(steps, axis=1), lengths, passes, totals, unfinished)
                rows, last, planned = rows[active], last[active], planned[active]
                cache.select(active)

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        xp, source = engine.xp, batch["source"]
        states, frames, nothing, *start = engine.run(begin, source.values, source.lengths)
        plan = self._plan(engine, Cache(engine, start), nothing, trace)
        places = engine.arange(max(1, int(xp.max(plan.lengths))))
        tokens, totals = engine.run(fill, states, frames, plan.steps, places)
        target = without_blanks(engine, self.codecs["target"].tokens(), tokens, plan.lengths)
        if trace:
            trace(engine.arange(len(batch)), target)
        scores = xp.exp((totals + plan.log_probabilities) / xp.astype(plan.lengths + plan.passes, xp.float32))
        return Hypotheses({"target": target}, scores, plan.passes + 1, plan.unfinished)

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        source = batch["source"]
        states, frames, nothing, *start = engine.run(begin, source.values, source.lengths)
        cache = Cache(engine, start)
        for _ in range(5):
            _plan_step(cache, nothing, frames)
        plan = engine.full((len(batch), 7, nothing.shape[1]), 0)
        plan[..., 0] = 1
        engine.run(fill, states, frames, plan, engine.arange(5))
