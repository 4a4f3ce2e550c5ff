"""InsNet's head: one causal pass over the tokens in insertion order scores a whole trajectory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.config import NonNegative, Share
from unigen.lattices.edit import neighbours
from unigen.losses.cross_entropy import cross_entropy
from unigen.losses.log_softmax import log_softmax_at
from unigen.model import Lesson, Loss, Parts
from unigen.models.editing import EditHead, Source, decision_loss, inner_tokens
from unigen.nn.encoder import Memory
from unigen.nn.layers import KeysValues, SelfAttention, within, zeroed
from unigen.nn.offsets import OffsetProduct, insertion_offsets, offset_classes
from unigen.nn.vocabulary import FORBIDDEN
from unigen.streams import Batch

ROLES = 3  # a token's state may serve a slot as its left neighbour, its right one, or the latest token


class Slots(NamedTuple):
    """Gaps at some moment, as indices of one shape into the flattened (batch, tokens) states."""

    left: Tensor
    right: Tensor
    latest: Tensor

    def only(self, chosen: Tensor) -> Slots:
        return Slots(*(index.expand_as(chosen)[chosen] for index in self))


class InsNetHead(EditHead):
    """Predicts whether to stop, which slots take a token, and the tokens, and never encodes a token twice."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(EditHead.Config):
        smoothing: Share = 0.1
        """Label smoothing of its cross-entropy."""
        parallel: bool = True
        """Insert into several slots in one round."""
        tolerance: NonNegative | None = 10.0
        """A token joins an earlier round if it loses no more log-probability than this; null for any loss."""

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        for part in list(self.modules()):
            if isinstance(part, SelfAttention):
                part.add_module("attend", OffsetProduct(parts.size))
        width = parts.size.width
        self.roles = nn.Linear(width, ROLES * width)
        self.opening, self.finish = zeroed(nn.Linear(width, 1)), zeroed(nn.Linear(width, 1))
        self.mix = zeroed(nn.Linear(width, width))

    def step(
        self,
        tokens: Tensor,  # (batch, K) the newest, in insertion order
        places: Tensor,  # (batch, cached + K) where every token stands now; -1 on padding
        source: Source,
        past: Sequence[KeysValues] = (),
    ) -> tuple[Tensor, list[KeysValues]]:
        """The new tokens' states, and the longer cache."""
        assert self.stack is not None
        offsets, visible = insertion_offsets(places, tokens.shape[1])
        inputs = self.inputs(tokens, visible.sum(dim=2), source)
        positions = -offsets[:, :, 0]  # the first token is the start token
        states, cache = self.stack(inputs, positions, offset_classes(offsets, visible), source.context, past)
        return states, cache

    def meet(self, roles: Tensor, slots: Slots) -> Tensor:
        """(..., width) each slot's vector, from `self.roles(states)`."""
        table = roles.reshape(-1, self.shortfall.shape[0])
        left, right, latest = (F.embedding(ROLES * index + role, table) for role, index in enumerate(slots))
        return (left + right + latest).relu()

    def naming(self, states: Tensor, vectors: Tensor, slots: Slots) -> Tensor:
        """(..., width) each slot's state for the output layer."""
        mixed: Tensor = self.mix(vectors)
        return F.embedding(slots.left, states.flatten(0, 1)) + mixed

    def stopping(self, states: Tensor, latest: Tensor, openings: Tensor) -> Tensor:
        """The logit of stopping, which competes with all the slots' logits (..., gaps) together."""
        finish: Tensor = self.finish(F.embedding(latest, states.flatten(0, 1)))[..., 0]
        return finish.float() - openings.logsumexp(dim=-1)

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        source, (targets, lengths) = self.source(memory), self.finished(batch)
        time = targets.shape[1]
        ranks = lesson.noise.uniform(time).where(inner_tokens(lengths, time), -1.0)
        steps = ranks.where(within(lengths, time), 2.0).argsort(dim=1, stable=True).argsort(dim=1)
        rounds = self.merge(targets, lengths, steps, source) if self.config.parallel else (steps - 1).relu()
        return Loss(self.trajectory_loss(targets, lengths, rounds, source))

    def _in_order(self, targets: Tensor, lengths: Tensor, steps: Tensor, source: Source) -> Tensor:
        """States (batch, time, width) in the target's own order, given each token's step. Padding is last."""
        places = steps.argsort(dim=1)
        real = within(lengths, targets.shape[1])
        states = self.step(targets.gather(1, places), places.where(real, -1), source)[0]
        return states.gather(1, steps[..., None].expand_as(states))

    @torch.no_grad()
    def merge(self, targets: Tensor, lengths: Tensor, steps: Tensor, source: Source) -> Tensor:
        """(batch, time) each token's round: the first in which it is next in its slot, and loses little."""
        rows, time = targets.shape
        starts = time * torch.arange(rows, device=targets.device)[:, None]
        missing, places = inner_tokens(lengths, time), steps.argsort(dim=1)

        def logs(slots: Slots, chosen: Tensor) -> Tensor:
            slots = Slots(*(starts + index for index in slots)).only(chosen)
            named = self.naming(states, self.meet(roles, slots), slots)
            found = log_softmax_at(named, self.output, targets[chosen, None])[:, 0]
            return found.new_zeros(rows, time).masked_scatter(chosen, found)

        if self.config.tolerance is not None:
            was_training = self.training
            states = self.eval()._in_order(targets, lengths, steps, source)
            self.train(was_training)
            roles = self.roles(states)
            sides = (side.diagonal(dim1=1, dim2=2) for side in neighbours(steps[:, None] < steps[..., None]))
            in_turn = logs(Slots(next(sides), next(sides), places.gather(1, (steps - 1).relu())), missing)

        rounds, number = torch.zeros_like(steps), 0
        while missing.any():
            number += 1
            left, right = neighbours(~missing)
            waiting = steps.where(missing, time)
            firsts = torch.full_like(steps, time).scatter_reduce(1, left, waiting, "amin")
            due = missing & (steps == firsts.gather(1, left))
            if self.config.tolerance is not None:
                earliest = waiting.amin(dim=1, keepdim=True)
                lost = in_turn - logs(Slots(left, right, places.gather(1, earliest - 1)), due)
                due &= (lost <= self.config.tolerance) | (steps == earliest)
            rounds, missing = rounds.masked_fill(due, number), missing & ~due
        return rounds

    def trajectory_loss(self, targets: Tensor, lengths: Tensor, rounds: Tensor, source: Source) -> Tensor:
        """The cross-entropy of building the targets in these rounds; the ends have round 0."""
        rows, time = targets.shape
        real = within(lengths, time)
        last = rounds.where(real, 0).amax(dim=1, keepdim=True)  # (batch, 1)
        rounds = rounds.where(real, time + 1)
        steps = rounds.argsort(dim=1, stable=True).argsort(dim=1)  # a round's tokens come from left to right
        states = self._in_order(targets, lengths, steps, source)
        roles = self.roles(states)

        # The canvas after each round, as (batch, moment, time). A slot is known by the token on its right.
        moments = torch.arange(int(last.max()) + 1, device=targets.device)
        places = torch.arange(time, device=targets.device)
        starts = time * torch.arange(rows, device=targets.device)[:, None, None]
        present, arriving = rounds[:, None] <= moments[:, None], rounds[:, None] == moments[:, None] + 1
        left, right = neighbours(present)
        latest = starts + (steps[:, None] * present).argmax(dim=2, keepdim=True)
        reached = moments <= last
        gaps = present & (places > 0) & reached[..., None]
        taken = torch.zeros_like(right).scatter_add(2, right, arriving.long()) > 0

        slots = Slots(starts + left, starts + places, latest).only(gaps)
        vectors = self.meet(roles, slots)
        logits = self.opening(vectors)[:, 0].float()
        openings = logits.new_full(gaps.shape, FORBIDDEN).masked_scatter(gaps, logits)
        stops = self.stopping(states, latest[..., 0], openings)
        total = decision_loss(stops[reached], (moments == last)[reached])
        if self.config.parallel:
            total = total + decision_loss(logits, taken[gaps])
        else:
            total = total - openings.log_softmax(dim=2)[taken].sum()

        named = self.naming(states, vectors[taken[gaps]], slots.only(taken[gaps]))
        tokens = targets[:, None].expand_as(arriving)[arriving]  # in the order of the slots that take them
        return total + cross_entropy(named, self.output, tokens, smoothing=self.config.smoothing)
