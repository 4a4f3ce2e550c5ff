"""The edit loop: change each row's canvas, round by round, until a round leaves it as it was."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from unigen.codecs.constraints import CONSTRAINTS, ConstraintCodec
from unigen.decoder import Decoder, Trace
from unigen.decoders.context import pack, unpack
from unigen.decoders.edit_canvas import EditCanvas
from unigen.engine import Engine, Stage
from unigen.streams import Array, Batch, Hypotheses, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model
    from unigen.models.editing import EditHead, Source

REHEARSED_TOKENS = 5


def encode(model: Model, name: str, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    """A first stage's outputs: how far each row may grow, and the source as `source_of` takes it."""
    head, memory = model.heads[name], model.encode(values, lengths)
    expected, context = head.source(memory)
    return head.limits(memory), expected, *pack(context)


def source_of(arrays: Sequence[Tensor]) -> Source:
    from unigen.models.editing import Source

    return Source(arrays[0], unpack(arrays[1:]))


def likeliest(head: EditHead, states: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
    """The best token and its probability, at only these places of the flattened (batch, time) states."""
    from unigen.nn.vocabulary import best_tokens

    return best_tokens(head.output(states.flatten(0, 1).index_select(0, places)), exact=False)


def flat_places(engine: Engine, chosen: Array) -> Array:
    return engine.xp.nonzero(engine.xp.reshape(chosen, (-1,)))[0]


class Editor(Decoder):
    """A search that starts from an empty canvas, or from a draft and terms. A subclass defines one round."""

    honours = ("terms", "draft")

    first_stage: ClassVar[Stage]

    @abstractmethod
    def round(self, canvas: EditCanvas, trace: Trace | None) -> EditCanvas:
        """Edit once and count the passes, leaving the given canvas's tokens as they are."""

    def most_rounds(self) -> int | None:
        """None if canvases only grow, so that the length limit ends the search."""
        return None

    def begin(self, engine: Engine, batch: Batch, constraints: Stream | None) -> EditCanvas:
        room, *context = engine.run(type(self).first_stage, batch["source"].values, batch["source"].lengths)
        return EditCanvas.starting_from(engine, self.codecs["target"].tokens(), constraints, room, context)

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        xp, canvas = engine.xp, self.begin(engine, batch, batch.streams.get(CONSTRAINTS))
        finished: list[EditCanvas] = []
        rounds = 0
        while True:
            before, canvas, rounds = canvas, self.round(canvas, trace), rounds + 1
            changed = canvas.differs(before)
            (active,) = xp.nonzero(changed)
            if active.shape[0] == 0 or rounds == self.most_rounds():
                return _gather(engine, [part.with_whole_terms() for part in (*finished, canvas)])
            if active.shape[0] < len(canvas):  # finished rows leave the batch
                finished.append(canvas.select(xp.nonzero(~changed)[0], context=False))
                canvas = canvas.select(active)

    def rehearsal(self, engine: Engine, batch: Batch) -> EditCanvas:
        """A canvas with a few tokens in every row."""
        codec = ConstraintCodec(self.codecs["target"].tokens())
        drafts = codec.collate([codec.probe(REHEARSED_TOKENS)] * len(batch))
        return self.begin(engine, batch, drafts.map(engine.array))


def _gather(engine: Engine, parts: Sequence[EditCanvas]) -> Hypotheses:
    xp, size, width = engine.xp, sum(map(len, parts)), max(part.tokens.shape[1] for part in parts) - 2
    tokens, lengths = engine.full((size, width), parts[0].codec.pad), engine.full((size,), 0)
    scores, passes, capped = engine.full((size,), 0.0), engine.full((size,), 0), engine.full((size,), False)
    for part in parts:
        rows, text = part.rows, part.text
        tokens[rows, : text.values.shape[1]], lengths[rows] = text.values, text.lengths
        logs = xp.sum(xp.log(part.confidences), axis=1)
        scores[rows] = xp.exp(logs / xp.where(text.lengths > 0, text.lengths, 1))
        passes[rows], capped[rows] = part.passes, part.capped
    return Hypotheses({"target": Stream("tokens", tokens, lengths)}, scores, passes, capped)
