"""Decoding by insertion: in each round, at most one token goes into each gap."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from unigen.config import NonNegative
from unigen.decoder import Trace
from unigen.decoders.edit_canvas import EditCanvas
from unigen.decoders.editing import Editor, encode, flat_places, likeliest, source_of
from unigen.engine import Engine, Stage
from unigen.streams import Array, Batch

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


class Inserter(Editor):
    """One pass chooses the gaps, and only those reach the output layer."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        empty_penalty: NonNegative = 0.0
        """Taken from the logit of leaving a gap empty; it makes outputs longer."""

    naming_stage: ClassVar[Stage]

    @abstractmethod
    def choose(self, canvas: EditCanvas, penalty: Array) -> tuple[Array, Array]:
        """(batch, time) 1 for the gaps that take a token, and each gap's state for the output layer."""

    def round(self, canvas: EditCanvas, trace: Trace | None) -> EditCanvas:
        engine = canvas.engine
        counts, states = self.choose(canvas, engine.full((len(canvas),), float(self.config.empty_penalty)))
        canvas.passes += 1
        counts = canvas.allow(counts)
        places = flat_places(engine, counts)
        if places.shape[0]:
            canvas = canvas.with_masks(counts)
            canvas.fill(*engine.run(type(self).naming_stage, states, places))
        canvas.show(trace)
        return canvas

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        canvas, penalty = self.rehearsal(engine, batch), engine.full((len(batch),), 0.0)
        for _ in range(2):  # the second round has a cache, if the search keeps one
            states = self.choose(canvas, penalty)[1]
            gaps = canvas.real & (engine.arange(canvas.tokens.shape[1]) > 0)
            canvas = canvas.with_masks(engine.xp.astype(gaps, engine.xp.int64))
            canvas.fill(*engine.run(type(self).naming_stage, states, flat_places(engine, gaps)))


def start(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    return encode(model, "insertion", values, lengths)


def slots(
    model: Model, tokens: Tensor, lengths: Tensor, penalty: Tensor, *source: Tensor
) -> tuple[Tensor, ...]:
    from unigen.models.editing import real_gaps

    openings, states = model.heads["insertion"].slots(tokens, lengths, source_of(source))
    return ((openings + penalty[:, None] > 0) & real_gaps(lengths, tokens.shape[1])).long(), states


def name(model: Model, states: Tensor, places: Tensor) -> tuple[Tensor, ...]:
    return likeliest(model.heads["insertion"], states, places)


class Insertion(Inserter):
    """Insert a token into every gap that lacks one, and read the whole canvas again, until none does."""

    needs: ClassVar[tuple[str, ...]] = ("insertion",)
    stages: ClassVar[tuple[Stage, ...]] = (start, slots, name)
    first_stage, naming_stage = start, name

    def choose(self, canvas: EditCanvas, penalty: Array) -> tuple[Array, Array]:
        counts, states = canvas.engine.run(slots, canvas.tokens, canvas.lengths, penalty, *canvas.context)
        return counts, states
