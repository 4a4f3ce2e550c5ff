"""InsNet decoding: each token passes through the decoder once, and stays in a cache."""

from typing import TYPE_CHECKING

from unigen.codecs.constraints import TERM_REST
from unigen.decoders.context import flatten, pair_up
from unigen.decoders.edit_canvas import UNSEEN, EditCanvas
from unigen.decoders.editing import encode, likeliest, source_of
from unigen.decoders.insertion import Inserter
from unigen.engine import Engine
from unigen.streams import Array, Batch, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def start(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    return encode(model, "insnet", values, lengths)


def step(
    model: Model,
    tokens: Tensor,  # (batch, K) the new ones, in insertion order
    places: Tensor,  # (batch, cached + K) where each cell's token stands on the canvas
    cells: Tensor,  # (batch, time) the inverse
    gaps: Tensor,  # (batch, time) bool, those that may take a token
    penalty: Tensor,  # (batch,)
    *arrays: Tensor,  # the source; then the cache: its states, and each layer's keys and values
) -> tuple[Tensor, ...]:
    import torch

    from unigen.models.insnet import Slots
    from unigen.nn.vocabulary import FORBIDDEN

    head, split = model.heads["insnet"], _source_size(len(arrays))
    states, cache = head.step(tokens, places, source_of(arrays[:split]), pair_up(arrays[split + 1 :]))
    states = torch.cat([arrays[split], states], dim=1)

    columns = torch.arange(cells.shape[1], device=cells.device)
    right = cells.clamp(min=0) + places.shape[1] * torch.arange(cells.shape[0], device=cells.device)[:, None]
    slots = Slots(right.index_select(1, (columns - 1).clamp(min=0)), right, right.amax(dim=1, keepdim=True))
    vectors = head.meet(head.roles(states), slots)
    openings = (head.opening(vectors)[..., 0].float() + penalty[:, None]).where(gaps, FORBIDDEN)
    chosen = columns == openings.argmax(dim=1, keepdim=True)
    if head.config.parallel:
        chosen = chosen | (openings > 0)
    going = head.stopping(states, slots.latest[:, 0], openings) < 0
    return (chosen & going[:, None]).long(), head.naming(states, vectors, slots), states, *flatten(cache)


def name(model: Model, states: Tensor, places: Tensor) -> tuple[Tensor, ...]:
    return likeliest(model.heads["insnet"], states, places)


def _source_size(arrays: int) -> int:
    """Besides keys and values for each layer, the source has two arrays and the cache has one."""
    return arrays // 2 + 1


class InsNet(Inserter):
    """Insert into the slots that the model chooses until it stops, encoding only the new tokens."""

    needs = ("insnet",)
    stages = (start, step, name)
    first_stage, naming_stage = start, name

    def begin(self, engine: Engine, batch: Batch, constraints: Stream | None) -> EditCanvas:
        canvas = super().begin(engine, batch, constraints)
        empty = [array[:, :0] for array in canvas.context[2:]]  # each (batch, cached, width)
        canvas.context = [*canvas.context, empty[0], *empty]
        return canvas

    def choose(self, canvas: EditCanvas, penalty: Array) -> tuple[Array, Array]:
        engine, xp, real = canvas.engine, canvas.engine.xp, canvas.real
        columns, cached = engine.arange(real.shape[1]), canvas.context[-1].shape[1]
        if canvas.cells is None:
            # A draft arrives as a balanced tree would build it: the ends, then by each place's lowest bit.
            ends = (columns == 0) | (columns == canvas.lengths[:, None] - 1)
            levels = xp.where(real, xp.where(ends, -columns.shape[0], -(columns & -columns)), 0)
            cells = xp.where(real, xp.argsort(xp.argsort(levels, axis=1, stable=True), axis=1), UNSEEN)
        else:
            unseen = xp.astype(real & (canvas.cells == UNSEEN), xp.int64)
            cells = xp.where(unseen > 0, cached - 1 + xp.cumulative_sum(unseen, axis=1), canvas.cells)

        held, shape = xp.nonzero(real), (len(canvas), int(xp.max(cells)) + 1)
        tokens, places = engine.full(shape, canvas.codec.pad), engine.full(shape, -1)
        tokens[held[0], cells[held]], places[held[0], cells[held]] = canvas.tokens[held], held[1]
        gaps = real & (columns > 0)
        if canvas.pins is not None:
            gaps &= canvas.pins != TERM_REST
        counts, states, *cache = engine.run(
            step, tokens[:, cached:], places, cells, gaps, penalty, *canvas.context
        )
        canvas.cells, canvas.context = cells, [*canvas.context[: -len(cache)], *cache]
        return counts, states
