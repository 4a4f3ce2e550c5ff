"""A canvas that grows and shrinks, and keeps required terms whole through every edit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from unigen.codecs.base import TokenCodec
from unigen.codecs.constraints import FREE, GLUED, NEW_WORD, TERM_REST, TERM_START, joints
from unigen.decoder import Trace
from unigen.engine import Engine
from unigen.streams import Array, Stream

UNSEEN = -1  # the cell of a token that no cache holds yet


@dataclass(slots=True)
class EditCanvas:
    """Each row runs from the start token to the end token. Gap t is the one just before token t."""

    engine: Engine
    codec: TokenCodec
    rows: Array  # (batch,) each row's place in the whole batch
    lengths: Array  # (batch,) with both ends
    limits: Array  # (batch,) the greatest lengths
    passes: Array  # (batch,)
    capped: Array  # (batch,) bool, True where the limit held back the last insertion
    tokens: Array  # (batch, time)
    confidences: Array  # (batch, time), 1 on the ends and on padding
    pins: Array | None = None  # (batch, time), if the batch has constraints
    cells: Array | None = None  # (batch, time) each token's place in a cache, for a search that keeps one
    context: Sequence[Array] = ()  # what the stages read besides, each with a row axis

    @classmethod
    def starting_from(
        cls,
        engine: Engine,
        codec: TokenCodec,
        constraints: Stream | None,
        room: Array,
        context: Sequence[Array],
    ) -> EditCanvas:
        """Empty rows, or each row's draft and terms. A row may grow by `room` tokens."""
        size, given = room.shape[0], 0 if constraints is None else constraints.values.shape[1]
        rows, shape = engine.arange(size), (size, given + 2)
        tokens, lengths, pins = engine.full(shape, codec.pad), engine.full((size,), 2), None
        if constraints is not None:
            real = engine.arange(given) < constraints.lengths[:, None]
            tokens[:, 1:-1] = engine.xp.where(real, constraints.values[:, :, 0], codec.pad)
            lengths, pins = lengths + constraints.lengths, engine.full(shape, FREE)
            pins[:, 1:-1] = engine.xp.where(real, constraints.values[:, :, 1], FREE)
        tokens[:, 0], tokens[rows, lengths - 1] = codec.start, codec.end
        passes, capped, sure = engine.full((size,), 0), engine.full((size,), False), engine.full(shape, 1.0)
        return cls(
            engine, codec, rows, lengths, lengths + room, passes, capped, tokens, sure, pins, None, context
        )

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    @property
    def real(self) -> Array:
        return self.tokens != self.codec.pad

    def select(self, rows: Array, *, context: bool = True) -> EditCanvas:
        """A copy of these rows, given in order, without spare padding; or this canvas, for all of them."""
        if rows.shape[0] == len(self):
            return self
        cut = (rows, slice(int(self.engine.xp.max(self.lengths[rows]))))
        return replace(
            self,
            **{name: getattr(self, name)[rows] for name in ("rows", "lengths", "limits", "passes", "capped")},
            tokens=self.tokens[cut],
            confidences=self.confidences[cut],
            pins=None if self.pins is None else self.pins[cut],
            cells=None if self.cells is None else self.cells[cut],
            context=[array[rows] for array in self.context] if context else (),
        )

    def differs(self, other: EditCanvas) -> Array:
        """(batch,) bool. The end token tells rows of unequal length apart."""
        width = min(self.tokens.shape[1], other.tokens.shape[1])
        return self.engine.xp.any(self.tokens[:, :width] != other.tokens[:, :width], axis=1)

    def without(self, doomed: Array) -> EditCanvas:
        return self._rearranged(self.real & ~doomed, 0)

    def allow(self, counts: Array) -> Array:
        """Of the insertions asked for in each gap, those that split no term and fit within the limit."""
        xp = self.engine.xp
        if self.pins is not None:
            counts = counts * (self.pins != TERM_REST)
        room = self.limits - self.lengths
        self.capped = xp.sum(counts, axis=1) > room
        if not xp.any(self.capped):
            return counts
        left = room[:, None] - xp.cumulative_sum(counts, axis=1) + counts
        return xp.minimum(counts, xp.where(left > 0, left, 0))

    def with_masks(self, counts: Array) -> EditCanvas:
        """`counts` (batch, time) masks in each gap."""
        return self._rearranged(self.real, counts)

    def _rearranged(self, kept: Array, counts: Array | int) -> EditCanvas:
        engine, xp = self.engine, self.engine.xp
        ends = xp.cumulative_sum(xp.astype(kept, xp.int64) + counts, axis=1)
        lengths = ends[:, -1]
        shape = (len(self), int(xp.max(lengths)))
        old = xp.nonzero(kept)
        new = (old[0], ends[old] - 1)

        def moved(column: Array | None, default: float) -> Array:
            if column is None:
                return None
            result = engine.full(shape, default)
            result[new] = column[old]
            return result

        tokens = moved(self.tokens, self.codec.mask)
        tokens[engine.arange(shape[1]) >= lengths[:, None]] = self.codec.pad
        confidences, pins, cells = (
            moved(self.confidences, 1.0),
            moved(self.pins, FREE),
            moved(self.cells, UNSEEN),
        )
        return replace(self, lengths=lengths, tokens=tokens, confidences=confidences, pins=pins, cells=cells)

    def fill(self, ids: Array, probabilities: Array) -> None:
        """Write over the masks, row by row."""
        masked = self.tokens == self.codec.mask
        self.tokens[masked], self.confidences[masked] = ids, probabilities

    def with_whole_terms(self) -> EditCanvas:
        """Without the pieces that would make a term part of a longer word."""
        if self.pins is None:
            return self
        engine, xp = self.engine, self.engine.xp
        kinds, pinned = engine.array(joints(self.codec))[self.tokens], self.pins != FREE
        opens = xp.astype((kinds == NEW_WORD) | (self.pins == TERM_START), xp.int64)
        words = xp.reshape(xp.cumulative_sum(xp.reshape(opens, (-1,))), opens.shape)  # numbered across rows
        holds_term = engine.full((int(words[-1, -1]) + 1,), False)
        holds_term[words[pinned]] = True
        return self.without(holds_term[words] & (kinds == GLUED) & ~pinned)

    @property
    def text(self) -> Stream:
        return Stream("tokens", self.tokens[:, 1:-1], self.lengths - 2)

    def show(self, trace: Trace | None) -> None:
        if trace:
            trace(self.rows, replace(self.text, confidences=self.confidences[:, 1:]))
