"""The drafters that are heads of the model: Medusa's, and the block drafter."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from unigen.decoders.context import unpack
from unigen.drafting.drafters import Drafter
from unigen.drafting.tree import Guess
from unigen.drafting.writing import Writer
from unigen.engine import Engine
from unigen.streams import Array, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model

GRADES = 10  # steps of a probability


def medusa(model: Model, states: Tensor, tokens: Tensor) -> Sequence[Tensor]:
    head = model.heads["medusa"]
    return tuple(head.candidates(head(states, tokens)))


def read_for_blocks(model: Model, states: Tensor, lengths: Tensor) -> Sequence[Tensor]:
    from unigen.nn.encoder import Memory

    return tuple(model.heads["block_draft"].read(Memory(states, lengths)).arrays())


def block(model: Model, states: Tensor, tokens: Tensor, *context: Tensor) -> Sequence[Tensor]:
    head = model.heads["block_draft"]
    return tuple(head.candidates(head(states[:, None], tokens[:, None], unpack(context))[:, 0]))


class Medusa(Drafter):
    """Any of a position's candidates may follow any of the last one's."""

    stages = (medusa,)

    def __init__(self, most_rows: float) -> None:
        """In a batch with more open rows, a draft would not repay this drafter's own time."""
        self.most_rows = most_rows

    def _run(self, engine: Engine, rows: Sequence[Writer], states: Array, tokens: Array) -> Sequence[Array]:
        return engine.run(medusa, states, tokens)

    def _at(self, ids: list[list[int]], shares: list[list[float]], depth: int) -> list[Guess]:
        if depth == len(ids):
            return []
        further, pairs = (
            partial(self._at, ids, shares, depth + 1),
            zip(ids[depth], shares[depth], strict=True),
        )
        return [Guess(token, (self, depth, int(GRADES * share)), share, further) for token, share in pairs]

    def propose(self, engine: Engine, rows: Sequence[Writer]) -> Iterable[Sequence[Guess]]:
        if len(rows) > self.most_rows or any(len(row.tokens) <= row.begun for row in rows):
            return [()] * len(rows)
        states, tokens = engine.xp.stack([row.state for row in rows]), [row.tokens[-1] for row in rows]
        ids, shares = self._run(engine, rows, states, engine.array(tokens))
        return [self._at(*own, 0) for own in zip(ids.tolist(), shares.tolist(), strict=True)]

    def rehearse(self, engine: Engine, memory: Stream, states: Array) -> None:
        engine.run(medusa, states, memory.lengths * 0)


class Block(Medusa):
    stages = (read_for_blocks, block)  # type: ignore[assignment]

    def begin(self, engine: Engine, rows: Sequence[Writer], memory: Stream) -> None:
        context = engine.run(read_for_blocks, memory.values, memory.lengths)
        for place, row in enumerate(rows):
            row.notes[self] = [array[place : place + 1] for array in context]

    def _run(self, engine: Engine, rows: Sequence[Writer], states: Array, tokens: Array) -> Sequence[Array]:
        parts = zip(*(row.notes[self] for row in rows), strict=True)
        return engine.run(
            block, states, tokens, *(own[0] if len(rows) == 1 else engine.xp.concat(own) for own in parts)
        )

    def rehearse(self, engine: Engine, memory: Stream, states: Array) -> None:
        engine.run(
            block, states, memory.lengths * 0, *engine.run(read_for_blocks, memory.values, memory.lengths)
        )
