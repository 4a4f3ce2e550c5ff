"""What the heads that plan an output from left to right have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.config import Count
from unigen.model import Briefing, Guide, Loss, Parts
from unigen.models.tokens import GrowingHead
from unigen.nn.encoder import Memory
from unigen.nn.layers import KeysValues, divide_down
from unigen.nn.transformer import Context
from unigen.nn.vocabulary import Embedding
from unigen.streams import Batch, Stream

PLAN = "plan"  # the derived stream that the fill head reads: a vector for each target token
QUIET = 0.3  # the size of a new table's vectors, beside the positions and states that they are added to


def quiet_table(entries: int, width: int) -> Embedding:
    table = Embedding(entries, width)
    nn.init.normal_(table.weight, std=QUIET * width**-0.5)
    return table


class PlanHead(GrowingHead, Guide):
    """Predicts a plan, (batch, steps, fields) ids, one step at a time.

    A step stands for a run of 1 to `longest` output tokens. Its first field is a label, which joins the run's
    type and size; label 0 ends the plan and pads it. Any other fields are codes.
    """

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(GrowingHead.Config):
        layers: Count = 1
        """Of the stack that predicts the plan."""

    def __init__(self, config: Any, parts: Parts, *, longest: int, types: int, codes: Sequence[int] = ()):
        """`codes` has the number of choices in each field after the label."""
        super().__init__(config, parts._replace(layers=config.layers))
        self.width, self.longest, self.codes = parts.size.width, longest, codes
        self.least_excess = longest
        self.size_table = quiet_table(longest + 1, self.width)
        self.slot_table = quiet_table(longest, self.width)
        self.code_tables = nn.ModuleList(quiet_table(choices, self.width) for choices in codes)
        self.allow_types(types)

    def allow_types(self, types: int) -> None:
        """Make the weights whose shapes depend on the number of types."""
        self.choices = [1 + types * self.longest, *self.codes]
        self.type_table = quiet_table(types, self.width)
        self.chooser = nn.Linear(self.width, sum(self.choices))

    def label[Ids: (int, Tensor)](self, kind: int, size: Ids) -> Ids:
        return kind * self.longest + size

    def types(self, plan: Tensor) -> Tensor:
        return divide_down((plan[..., 0] - 1).clamp(min=0), self.longest)  # (batch, steps)

    def sizes(self, plan: Tensor) -> Tensor:
        return plan[..., 0] - self.types(plan) * self.longest  # (batch, steps), 0 from the end on

    def goes_on(self, plan: Tensor) -> Tensor:
        """(batch, steps) bool, True where another step follows."""
        return plan[..., 0] > 0

    def step(
        self,
        previous: Tensor,  # (batch, K, fields); zeros stand before the first step
        positions: Tensor,  # (batch, K) how many tokens have been planned
        visible: Tensor,  # (batch, K, cached + K)
        context: Context,
        past: Sequence[KeysValues] = (),
    ) -> tuple[Sequence[Tensor], list[KeysValues]]:
        """Each field's logits (batch, K, choices) for the step after each of K, and the longer cache."""
        assert self.stack is not None
        inputs = self.type_table(self.types(previous)) + self.size_table(self.sizes(previous))
        for field, table in enumerate(self.code_tables, start=1):
            inputs = inputs + table(previous[..., field])
        states, cache = self.stack(inputs, positions, visible, context, past)
        return self.chooser(states).float().split(self.choices, dim=-1), cache

    def learn(self, memory: Memory, plan: Tensor) -> tuple[Tensor, Tensor]:
        """The cross-entropy of a plan whose last step is zeros, and the best guess at each of its steps."""
        previous, steps = plan.roll(1, dims=1), plan.shape[1]
        earlier = torch.ones(1, steps, steps, dtype=torch.bool, device=plan.device).tril()
        fields, _ = self.step(previous, self.sizes(previous).cumsum(dim=1), earlier, self.read(memory))
        reached = F.pad(self.goes_on(plan)[:, :-1], (1, 0), value=True)
        scored = [reached, *[plan[..., 0] > 0] * len(self.codes)]  # the end has no codes
        losses = [
            F.cross_entropy(logits[where], ids[where], reduction="sum")
            for logits, ids, where in zip(fields, plan.unbind(dim=-1), scored, strict=True)
        ]
        return torch.stack(losses).sum(), torch.stack([logits.argmax(dim=-1) for logits in fields], dim=-1)

    def spread(self, plan: Tensor, places: Tensor) -> Tensor:
        """(batch, time, width): what the plan says of the output's `places`, which count from 0 to time."""
        sizes = self.sizes(plan)
        ends = sizes.cumsum(dim=1)
        owners = (ends[:, None, :-1] <= places[:, None]).sum(dim=2)  # (batch, time)
        left = (ends.gather(1, owners) - places).clamp(min=0)  # of the run, this token included
        slots = (sizes.gather(1, owners) - left).clamp(max=self.longest - 1)
        types = self.types(plan).gather(1, owners)
        vectors: Tensor = self.type_table(types) + self.size_table(left) + self.slot_table(slots)
        return vectors

    def hand_over(self, memory: Memory, batch: Batch, vectors: Tensor, loss: Loss) -> Briefing:
        stream = Stream(PLAN, vectors, batch[self.config.stream].lengths)
        return Briefing(memory, Batch({**batch.streams, PLAN: stream}, batch.rows), loss)
