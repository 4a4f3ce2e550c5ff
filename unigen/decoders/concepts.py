"""Plan a reply's content words, then insert the rest around them (CG-nAR)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from unigen.codecs.constraints import CONSTRAINTS, TERM_START
from unigen.config import Natural
from unigen.decoder import Decoder
from unigen.decoders.context import pack
from unigen.decoders.edit_canvas import EditCanvas
from unigen.decoders.editing import source_of
from unigen.decoders.insertion import Insertion, name
from unigen.decoders.sampling import draw_tokens, noise_for
from unigen.engine import Engine
from unigen.streams import Array, Batch, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model

NEAR = 1.0  # in logits


def start(
    model: Model, values: Tensor, lengths: Tensor, eagerness: Tensor, noise: Tensor
) -> tuple[Tensor, ...]:
    """The plan (batch, most) and its length, then what an editor's first stage gives."""
    import torch

    planner, head, memory = model.heads["concepts"], model.heads["insertion"], model.encode(values, lengths)
    state, links = planner.begin(memory, values, lengths)
    concepts, going = [], [lengths > 0]
    for step in range(planner.config.most):
        logit, logits = planner.step(state, links)
        concepts.append(draw_tokens(logits, noise[:, step])[0])
        going.append(going[-1] & (logit + eagerness > 0))
        state, links = planner.follow(state, links, concepts[-1])
    expected, context = head.source(memory)
    counts = torch.stack(going[1:]).long().sum(dim=0)
    return torch.stack(concepts, dim=1), counts, head.limits(memory), expected, *pack(context)


def slots(
    model: Model, tokens: Tensor, lengths: Tensor, penalty: Tensor, shortest: Tensor, *source: Tensor
) -> tuple[Tensor, ...]:
    """A canvas that is still too short also opens the gaps that come nearest to it."""
    from unigen.models.editing import real_gaps

    openings, states = model.heads["insertion"].slots(tokens, lengths, source_of(source))
    openings = (openings + penalty[:, None]).where(real_gaps(lengths, tokens.shape[1]), -1e9)
    nearest = (openings.amax(dim=1) - NEAR).clamp(max=0).where(lengths - 2 < shortest, 0.0)
    return (openings > nearest[:, None]).long(), states


class PlannedInsertion(Insertion):
    """Choose a few content words one by one, and insert the rest around them. Terms take the plan's place."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Insertion.Config):
        eagerness: Annotated[float, Meta(ge=-100, le=100)] = 0.0
        """Added to the logit of planning one more word."""
        shortest: Natural = 0
        """Keep inserting until a reply has this many tokens. The likeliest are shorter than real ones."""

    needs = ("concepts", "insertion")
    stages = (start, slots, name)

    def for_sampling(self) -> Decoder:
        """The plan is drawn, and the rest follows from it."""
        return self

    def choose(self, canvas: EditCanvas, penalty: Array) -> tuple[Array, Array]:
        engine, shortest = canvas.engine, canvas.engine.full(penalty.shape, int(self.config.shortest))
        counts, states = engine.run(slots, canvas.tokens, canvas.lengths, penalty, shortest, *canvas.context)
        return counts, states

    def begin(self, engine: Engine, batch: Batch, constraints: Stream | None) -> EditCanvas:
        xp, source, most = engine.xp, batch["source"], self.heads["concepts"]["most"]
        eagerness, noise = (
            engine.full((len(batch),), float(self.config.eagerness)),
            noise_for(engine, batch, most),
        )
        concepts, lengths, room, *context = engine.run(start, source.values, source.lengths, eagerness, noise)
        values = xp.stack([concepts, xp.full_like(concepts, TERM_START)], axis=2)
        if constraints is not None:
            given, size = constraints.lengths > 0, constraints.values.shape[1]
            both = engine.full((len(batch), max(size, most), 2), 0)
            both[:, :most] = values
            both[:, :size] = xp.where(given[:, None, None], constraints.values, both[:, :size])
            values, lengths = both, xp.where(given, constraints.lengths, lengths)
        plan = Stream(CONSTRAINTS, values[:, : int(xp.max(lengths))], lengths)
        return EditCanvas.starting_from(engine, self.codecs["target"].tokens(), plan, room, context)
