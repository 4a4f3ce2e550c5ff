"""Greedy CTC decoding."""

from functools import cached_property
from typing import TYPE_CHECKING

from unigen.decoder import Decoder, Trace
from unigen.decoders.ctc_budget import BudgetedCtc
from unigen.decoders.shortlist import Shortlisting
from unigen.engine import Engine, Stage
from unigen.streams import Array, Batch, Hypotheses, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model
    from unigen.nn.encoder import Memory


PATH, PATH_PROBABILITIES = "path", "path_probabilities"


class PathKeeper(Decoder):
    """A search that can also hand over each frame's likeliest symbol, as two more streams."""

    keeps_path = False

    def kept(self, path: Array, probabilities: Array, frames: Array) -> dict[str, Stream]:
        parts = {PATH: path, PATH_PROBABILITIES: probabilities} if self.keeps_path else {}
        return {name: Stream(name, values, frames) for name, values in parts.items()}


class BestPath:
    """The likeliest symbol on each frame of a canvas, collapsed. For use inside a stage."""

    def __init__(
        self, model: Model, memory: Memory, *, exact: bool, shortlist: tuple[Tensor, Tensor] | None = None
    ) -> None:
        from unigen.nn.vocabulary import best_listed, best_tokens

        head = model.heads["ctc"]
        self.canvas: Memory = head(memory)
        path, self._probabilities = (
            best_listed(head.output, self.canvas.states, *shortlist)
            if shortlist
            else best_tokens(head.output(self.canvas.states), exact=exact)
        )
        self.frames = path, self._probabilities, self.canvas.lengths
        real = self.canvas.visible[:, 0]
        self._written = real & (path != head.codec.blank)
        opens = (real & head.opens(path)).long()
        self._slots = (opens.cumsum(dim=1) - 1).clamp(min=0)  # a run of equal frames shares one slot
        self.tokens = path.new_zeros(path.shape).scatter_add(1, self._slots, path * opens)  # (batch, frames)
        self.lengths = opens.sum(dim=1)
        self.scores = ((self._probabilities.log() * real).sum(dim=1) / self.canvas.lengths).exp()

    def peaks(self) -> tuple[Tensor, Tensor]:
        """For each token, the best probability among its frames, and that frame's state."""
        import torch

        probabilities, slots, states = self._probabilities, self._slots, self.canvas.states
        best = torch.zeros_like(probabilities).scatter_reduce(1, slots, probabilities * self._written, "amax")
        is_peak = self._written & (probabilities == best.gather(1, slots))
        numbers = torch.arange(slots.shape[0] * slots.shape[1], device=slots.device).view_as(slots)
        frames = torch.zeros_like(slots).scatter_reduce(1, slots, numbers * is_peak.long(), "amax")
        return best, torch.embedding(states.flatten(0, 1), frames)


def decode(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    path = BestPath(model, model.encode(values, lengths), exact=False)
    return path.tokens, path.lengths, path.scores, *path.frames


def decode_listed(
    model: Model, common: Tensor, values: Tensor, lengths: Tensor, own: Tensor
) -> tuple[Tensor, ...]:
    path = BestPath(model, model.encode(values, lengths), exact=False, shortlist=(common, own))
    return path.tokens, path.lengths, path.scores, *path.frames


class GreedyCtc(Shortlisting, PathKeeper):
    """One pass: take each frame's best symbol, merge repeats, drop blanks."""

    needs = ("ctc",)

    @cached_property
    def stages(self) -> tuple[Stage, ...]:  # type: ignore[override]
        return (self.shortlists.stage(decode_listed) if self.shortlists else decode,)

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        source = batch["source"]
        own = [self.shortlists.own(engine, source)] if self.shortlists else []
        tokens, lengths, scores, *frames = engine.run(self.stages[0], source.values, source.lengths, *own)
        target = Stream("tokens", tokens, lengths)
        if trace:
            trace(engine.arange(len(batch)), target)
        return Hypotheses({"target": target} | self.kept(*frames), scores, engine.full((len(batch),), 1))

    @cached_property
    def _budgeted(self) -> Decoder:
        return self.sibling(BudgetedCtc)

    def for_budgets(self) -> Decoder:
        return self._budgeted
