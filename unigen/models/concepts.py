"""A plan of content words, chosen one by one among the graph neighbours of the source's (CG-nAR)."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.codecs.constraints import GLUED, joints
from unigen.config import Count, Share
from unigen.model import Briefing, Guide, Head, Lesson, Loss, Parts
from unigen.models.backward import BUCKETS
from unigen.models.editing import PLAN, decision_loss
from unigen.nn.encoder import Memory
from unigen.nn.layers import within
from unigen.nn.vocabulary import FORBIDDEN
from unigen.streams import Batch, Stream

WIDTH = 96
MOST_CONCEPTS = 4000
SHORTEST = 4  # bytes of a concept, with its space
WHOLE = 0.9  # the share of a concept's uses in which it is a whole word


def _present(stream: Stream, ids: Tensor, size: int) -> Tensor:
    """(batch, size) 1 for the `ids` that a row holds."""
    real = within(stream.lengths, ids.shape[1]).float()
    return torch.zeros(len(ids), size, device=ids.device).scatter_add(1, ids, real).clamp(max=1)


class ConceptsHead(Guide):
    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        most: Count = 3
        """Concepts in a plan."""
        neighbours: Count = 32
        """The concepts that each source token links to."""
        common: Share = 0.05
        """A token in more than this share of the targets is a function word, and no concept."""

    reads: ClassVar[tuple[str, ...]] = ("tokens",)

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        self.codec, size = parts.codec.tokens(), parts.codec.tokens().size
        self.buckets = min(BUCKETS, parts.codecs["source"].tokens().size)
        self.graph = nn.Buffer(
            torch.full((self.buckets, config.neighbours), self.codec.pad)
        )  # pad is no concept
        self.context, self.mix = nn.Linear(2 * parts.size.width, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.chosen, self.output, self.going_on = (
            nn.Embedding(size, WIDTH),
            nn.Linear(WIDTH, size),
            nn.Linear(WIDTH, 1),
        )
        self.support = nn.Parameter(torch.ones(()))

    def _concepts(self, batches: list[Batch]) -> Tensor:
        """Tokens that are whole words, and not function words; the commonest first."""
        size, is_glued = self.codec.size, torch.from_numpy(joints(self.codec) == GLUED)
        rows, uses, whole = torch.zeros(size), torch.zeros(size), torch.zeros(size)
        for target in (batch[self.config.stream] for batch in batches):
            real, ends = (
                within(target.lengths, target.values.shape[1]),
                ~F.pad(is_glued[target.values[:, 1:]], (0, 1)),
            )
            rows += _present(target, target.values, size).sum(dim=0)
            uses += target.values[real].bincount(minlength=size)
            whole += target.values[real & ends].bincount(minlength=size)
        spellings = map(self.codec.spelling, range(size))
        is_word = [
            len(own) >= SHORTEST and own[:1] == b" " and own[1:].decode(errors="replace").isalpha()
            for own in spellings
        ]
        fits: Tensor = (
            torch.tensor(is_word)
            & (whole >= WHOLE * uses)
            & (rows <= self.config.common * sum(map(len, batches)))
        )
        return (rows * fits).argsort(descending=True, stable=True)[
            : min(MOST_CONCEPTS, int(((rows > 1) & fits).sum()))
        ]

    def fit(self, sample: Iterable[tuple[Tensor, Batch]]) -> None:
        """Link each source token to the concepts that it raises most, by count times mutual information."""
        batches = [batch for _, batch in sample]
        concepts, rows = self._concepts(batches), sum(map(len, batches))
        together, sources, targets = (
            torch.zeros(self.buckets, len(concepts)),
            torch.zeros(self.buckets),
            torch.zeros(len(concepts)),
        )
        for batch in batches:
            source, target = batch["source"], batch[self.config.stream]
            given = _present(source, source.values % self.buckets, self.buckets)
            replied = _present(target, target.values, self.codec.size)[:, concepts]
            together += given.T.to_sparse() @ replied
            sources, targets = sources + given.sum(dim=0), targets + replied.sum(dim=0)
        gains = together * (together * rows / (sources[:, None] * targets)).log()
        best = gains.where(together > 1, 0).topk(min(self.config.neighbours, len(concepts)))
        self.graph.fill_(self.codec.pad)[:, : best.values.shape[1]] = concepts[best.indices].where(
            best.values > 0, self.codec.pad
        )

    def begin(self, memory: Memory, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The planner's first state, and (batch, vocabulary) how many of the source's tokens link to each."""
        linked = torch.embedding(self.graph, ids % self.buckets)
        counted = within(lengths, ids.shape[1])[..., None] & (linked != self.codec.pad)
        links = memory.states.new_zeros(ids.shape[0], self.codec.size, dtype=torch.float32)
        real = memory.visible.mT
        pooled = [(memory.states * real).sum(dim=1) / memory.lengths[:, None], memory.states[:, 0]]
        return self.context(torch.cat(pooled, dim=1)), links.scatter_add(
            1, linked.flatten(1), counted.flatten(1).float()
        )

    def step(self, state: Tensor, links: Tensor) -> tuple[Tensor, Tensor]:
        """The logit (batch,) that the plan goes on, and those of its next concept."""
        hidden = F.relu(self.mix(F.relu(state)))
        logits = self.output(hidden).float() + self.support * links.clamp(min=1).log()
        return self.going_on(hidden)[:, 0].float().where(links.amax(dim=1) > 0, FORBIDDEN), logits.where(
            links > 0, FORBIDDEN
        )

    def follow(self, state: Tensor, links: Tensor, concepts: Tensor) -> tuple[Tensor, Tensor]:
        """After choosing `concepts` (batch,), which cannot come again."""
        return state + self.chosen(concepts), links.scatter(
            1, concepts[:, None], torch.zeros_like(links[:, :1])
        )

    def brief(self, memory: Memory, batch: Batch, lesson: Lesson) -> Briefing:
        target = batch[self.config.stream]
        state, links = self.begin(memory, batch["source"].values, batch["source"].lengths)
        real = within(target.lengths, target.values.shape[1])
        planned, total, is_open = (
            torch.zeros_like(real),
            state.new_zeros((), dtype=torch.float32),
            torch.ones_like(real[:, 0]),
        )
        for _ in range(self.config.most):
            left = real & (links.gather(1, target.values) > 0)
            first, has = left & (left.cumsum(dim=1) == 1), left.any(dim=1)
            concepts = (target.values * first).sum(dim=1).where(has, self.codec.pad)
            going, logits = self.step(state, links)
            total = total + decision_loss(going[is_open], has[is_open])
            total = total + F.cross_entropy(logits[has], concepts[has], reduction="sum")
            planned, is_open = planned | first, has
            state, links = self.follow(state, links, concepts)
        streams = {**batch.streams, PLAN: Stream(PLAN, planned, target.lengths)}
        return Briefing(memory, replace(batch, streams=streams), Loss(total))
