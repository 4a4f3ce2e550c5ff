"""Block diffusion's search: unmask a block, add it to an exact cache, and go on until the text ends."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from unigen.codecs.constraints import LAID_OUT
from unigen.decoder import Trace
from unigen.decoders.canvas_search import CanvasSearch, Opening, source_inputs
from unigen.decoders.context import flatten, pair_up, unpack
from unigen.decoders.greedy import until_end
from unigen.decoders.refinement import Canvas, Pass, rehearse_pass, split_pass, write
from unigen.decoders.unmasking import UnmaskingConfig, unmask
from unigen.engine import Engine, Stage
from unigen.streams import Array, Batch, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def start(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    """Each row's limit; and the search's state, which is the cache and then the source."""
    head, memory = model.heads["blocks"], model.encode(values, lengths)
    context, zeros = head.read(memory), lengths * 0
    cache = head.step(zeros[:, None] + head.codec.start, zeros - 1, context)[1]
    return head.limits(memory), *flatten(cache), *context.arrays()


def _step(model: Model, tokens: Tensor, state: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
    import torch

    head = model.heads["blocks"]
    split = 2 * len(head.stack.layers)
    offsets = torch.ones_like(state[0][:, :, 0], dtype=torch.long).sum(dim=1) - 1
    states, cache = head.step(tokens, offsets, unpack(state[split:]), pair_up(state[:split]))
    return states, flatten(cache)


def _logits(model: Model, this: Pass, state: Sequence[Tensor]) -> Tensor:
    return this.logits(model.heads["blocks"], _step(model, this.tokens, state)[0])


def fill(model: Model, *inputs: Tensor) -> tuple[Tensor, ...]:
    this, (thresholds, *state) = split_pass(inputs)
    return write(this, _logits(model, this, state), model.heads["blocks"].codec.mask, thresholds)


def score(model: Model, *inputs: Tensor) -> tuple[Tensor]:
    return (_logits(model, *split_pass(inputs)),)


def commit(model: Model, tokens: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
    return tuple(_step(model, tokens, state)[1])


class Blocks(CanvasSearch):
    """Left to right by blocks, each unmasked in a few passes, until the model ends the text."""

    @dataclass(frozen=True, kw_only=True)
    class Config(UnmaskingConfig):
        """`iterations` counts the passes of one block."""

    needs = ("blocks",)
    stages = (start, fill, commit)
    scoring = score
    honours = (*LAID_OUT, "attribute")
    knows_length = False
    batch_tokens = 1024  # a pass has few positions a row

    def check(self) -> None:
        self.config.check()

    def kept_stages(self) -> Sequence[Stage]:
        return (commit,)

    def open(self, engine: Engine, batch: Batch) -> Opening:
        limits, *state = engine.run(start, *source_inputs(engine, batch))
        return Opening(limits, state)

    def complete(
        self, engine: Engine, canvas: Canvas, condition: Sequence[Array], trace: Trace | None
    ) -> Array:
        xp, end, size = engine.xp, self.codecs["target"].tokens().end, self.heads["blocks"].get("size", 4)
        (count, time), limits, chooser = canvas.tokens.shape, canvas.lengths, canvas.chooser
        exact = bool(chooser and chooser.jobs[0].layout)  # then the text ends where the canvas does
        tokens, confidences = (
            engine.full((count, time + size), self.mask),
            engine.full((count, time + size), 1.0),
        )
        tokens[:, :time] = canvas.tokens
        if exact:
            tokens = xp.where(engine.arange(time + size) < limits[:, None], tokens, end)
        rows, passes, state = engine.arange(count), engine.full((count,), 0), list(condition)
        for first in range(0, time, size):
            place = (rows, slice(first, first + size))
            block = Canvas(tokens[place], confidences[place], engine.full(rows.shape, size))
            block.pinned = block.tokens != self.mask
            block.chooser = chooser and chooser.after(rows, tokens[rows, :first])

            def show(active: Array, shown: Stream, rows: Array = rows, first: int = first) -> None:
                assert trace is not None
                so_far = xp.concat([tokens[rows[active], :first], shown.values], axis=1)
                most = xp.clip(limits[rows[active]], max=first + size)
                shares = xp.concat([confidences[rows[active], :first], shown.confidences], axis=1)
                lengths = until_end(engine, so_far == end, most)[0]
                trace(rows[active], Stream("tokens", so_far, lengths, confidences=shares))

            passes[rows] += unmask(
                engine,
                fill,
                block,
                state,
                self.config,
                usual="threshold",
                mask=self.mask,
                trace=trace and show,
            )
            tokens[place], confidences[place] = block.tokens, block.confidences
            (going,) = xp.nonzero(xp.all(block.tokens != end, axis=1) & (limits[rows] > first + size))
            if going.shape[0] == 0:
                break
            if going.shape[0] < rows.shape[0]:
                rows, state = rows[going], [array[going] for array in state]
            cache = engine.run(commit, block.tokens[going], *state)
            state[: len(cache)] = cache
            passes[rows] += 1
        canvas.lengths, ended = until_end(engine, tokens == end, limits)
        canvas.tokens, canvas.confidences = tokens[:, :time], confidences[:, :time]
        canvas.unfinished = None if exact else ~ended
        return passes

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        state = list(self.open(engine, batch).condition)
        for _ in range(2):
            cache = engine.run(commit, engine.full((len(batch), 4), self.mask), *state)
            state[: len(cache)] = cache
        if score in self.stages:
            rehearse_pass(engine, score, state, self.mask)
        else:
            rehearse_pass(engine, fill, [engine.full((len(batch),), 0.0), *state], self.mask)
        self.rehearse_pull(engine, len(batch))
