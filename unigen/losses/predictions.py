"""The distributions that parallel heads build on their states, as a criterion or glancing reads them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from unigen.lattices import chain, ctc, dag
from unigen.losses.cross_entropy import token_losses
from unigen.losses.log_softmax import at_least_fp32, chunk_rows, log_softmax_at
from unigen.nn.layers import within
from unigen.nn.vocabulary import OutputLayer, best_tokens
from unigen.streams import Stream

RULED_OUT = -100.0  # the log-probability of any other token at a position whose token is given


class Alignment(NamedTuple):
    """The likeliest way for a canvas to spell the target. Each field is (batch, positions)."""

    tokens: Tensor
    nodes: Tensor  # the lattice's state at each position; -1 where the alignment does not pass


class Glimpse(NamedTuple):
    tokens: Tensor  # (batch, positions) the likeliest
    scores: Tensor  # (batch, positions, 1 + n) of `Prediction.symbols`


@dataclass(frozen=True, kw_only=True)
class Prediction(ABC):
    kind: ClassVar[str]
    skips_positions: ClassVar[bool] = False

    states: Tensor  # (batch, positions, width)
    lengths: Tensor  # (batch,) of the canvas
    output: OutputLayer
    blank: int
    target: Stream  # (batch, n), padded with valid ids
    others: Sequence[Stream] = ()  # further references, for a criterion that `reads_references`

    @cached_property
    def real(self) -> Tensor:
        """(batch, positions) bool, False on padding."""
        return within(self.lengths, self.states.shape[1])

    @property
    def scored(self) -> Tensor:
        """(batch, positions) bool, the positions that the model has to predict."""
        return self.real

    @cached_property
    def symbols(self) -> Tensor:
        """(batch, 1 + n): the blank, then the target."""
        return F.pad(self.target.values, (1, 0), value=self.blank)

    def scores_of(self, ids: Tensor) -> Tensor:
        """(batch, positions, k) log-probabilities of ids (batch, k), in at least fp32; 0 on padding."""
        rows, places = self.scored.nonzero(as_tuple=True)  # the others stay out of the vocabulary product
        (batch, size), flat = self.real.shape, rows * self.real.shape[1] + places
        picked = log_softmax_at(self.states.flatten(0, 1).index_select(0, flat), self.output, ids[rows])
        return (
            picked.new_zeros(batch * size, ids.shape[1])
            .index_copy(0, flat, picked)
            .view(batch, size, ids.shape[1])
        )

    @cached_property
    def scores(self) -> Tensor:
        """`scores_of(symbols)`, computed once for all the criteria of a mix."""
        return self.scores_of(self.symbols)

    @cached_property
    def logits(self) -> Tensor:
        """(batch, positions, vocabulary), for what cannot do with `scores`."""
        logits: Tensor = self.output(self.states)
        return logits

    @cached_property
    @torch.no_grad()
    def glimpse(self) -> Glimpse:
        """What an alignment needs of the output layer, a few rows at a time."""
        size = self.states.shape[1]
        rows, parts = max(1, chunk_rows(self.output.weight) // max(1, size)), []
        for states, ids in zip(torch.split(self.states, rows), torch.split(self.symbols, rows), strict=True):
            logits = self.output(states)
            # Where every path pays every position's normaliser, raw logits rank the paths alike.
            scores = logits.log_softmax(dim=2) if self.skips_positions else logits
            scores = at_least_fp32(scores.gather(2, ids[:, None].expand(-1, size, -1)))
            parts.append((best_tokens(logits, exact=False)[0], scores))
        return Glimpse(*map(torch.cat, zip(*parts, strict=True)))

    @abstractmethod
    def negative_log_likelihood(self) -> Tensor:
        """(batch,)"""

    @abstractmethod
    def best_alignment(self) -> Alignment: ...

    @abstractmethod
    def given(self, alignment: Alignment, revealed: Tensor) -> Self:
        """The same, from a network that was shown the alignment where `revealed` is True."""


@dataclass(frozen=True, kw_only=True)
class Positions(Prediction):
    """One independent token at each position of a canvas as long as the target."""

    kind = "positions"

    hidden: Tensor  # (batch, n) bool; the other positions are certain of their target token
    smoothing: float = 0.0

    @property
    def scored(self) -> Tensor:
        return self.hidden

    def scores_of(self, ids: Tensor) -> Tensor:
        given = (self.real & ~self.hidden)[..., None]
        return (
            super()
            .scores_of(ids)
            .masked_fill(given & (self.target.values[..., None] != ids[:, None]), RULED_OUT)
        )

    def cross_entropy(self) -> Tensor:
        states, tokens = self.states[self.hidden], self.target.values[self.hidden]
        losses = token_losses(states, self.output, tokens, smoothing=self.smoothing)
        return losses.new_zeros(self.hidden.shape).masked_scatter(self.hidden, losses).sum(dim=1)

    def negative_log_likelihood(self) -> Tensor:
        return -self.scores[..., 1:].diagonal(dim1=1, dim2=2).sum(dim=1)

    def best_alignment(self) -> Alignment:
        places = torch.arange(self.hidden.shape[1], device=self.hidden.device)
        return Alignment(self.target.values, places.where(self.hidden, -1))

    def given(self, alignment: Alignment, revealed: Tensor) -> Self:
        return replace(self, hidden=self.hidden & ~revealed)


@dataclass(frozen=True, kw_only=True)
class Chain(Positions):
    """A linear-chain CRF over each position's likeliest tokens."""

    kind = "chain"

    transitions: Callable[[Tensor, Tensor], Tensor]  # states and candidates to (batch, n - 1, K, K) scores
    candidates: int

    def negative_log_likelihood(self) -> Tensor:
        logits, gold = self.logits, self.target.values[..., None]
        # The target is candidate 0 everywhere. Were it left out, the loss could go below zero.
        ids = logits.detach().scatter(2, gold, torch.inf).topk(min(self.candidates, logits.shape[2])).indices
        rivals = torch.arange(ids.shape[2], device=ids.device) > 0
        nodes = at_least_fp32(logits.gather(2, ids)).masked_fill(~self.hidden[..., None] & rivals, ctc.DEAD)
        edges = at_least_fp32(self.transitions(self.states, ids))
        own = nodes[..., 0] + F.pad(edges[..., 0, 0], (1, 0))
        return chain.log_partition(nodes, edges, self.lengths) - own.where(self.real, 0).sum(dim=1)


@dataclass(frozen=True, kw_only=True)
class Frames(Prediction):
    """CTC: a token or a blank on each frame."""

    kind = "frames"

    imputing: bool = False  # only the paths that agree with what is revealed count
    forced: Tensor | None = None

    def negative_log_likelihood(self) -> Tensor:
        lattice = (self.scores, self.lengths, self.target.values, self.target.lengths)
        return -(ctc.log_sum(*lattice) if self.forced is None else ctc.forced_log_sum(*lattice, self.forced))

    def best_alignment(self) -> Alignment:
        nodes = ctc.viterbi(self.glimpse.scores, self.lengths, self.target.values, self.target.lengths)
        return Alignment(self.symbols.gather(1, ctc.columns_of(nodes)), nodes.where(self.real, -1))

    def given(self, alignment: Alignment, revealed: Tensor) -> Self:
        return replace(self, forced=alignment.nodes.where(revealed, -1)) if self.imputing else self


@dataclass(frozen=True, kw_only=True)
class Graph(Prediction):
    """A directed acyclic graph: a token on each vertex, and a distribution over the next vertex."""

    kind = "graph"
    skips_positions = True

    links: Tensor  # (batch, vertices, vertices) probabilities
    forced: Tensor | None = None  # (batch, vertices) the only token of the target that a vertex may write

    @cached_property
    def token_scores(self) -> Tensor:
        """(batch, vertices, n)"""
        scores = self.scores[..., 1:]
        if self.forced is None:
            return scores
        forced = self.forced[..., None]
        return scores.where(forced < 0, (forced != torch.arange(scores.shape[2]).to(forced)) * ctc.DEAD)

    def negative_log_likelihood(self) -> Tensor:
        return -dag.log_sum(self.token_scores, self.links, self.lengths, self.target.lengths)

    def best_alignment(self) -> Alignment:
        nodes = dag.viterbi(self.glimpse.scores[..., 1:], self.links, self.lengths, self.target.lengths)
        return Alignment(self.symbols.gather(1, nodes + 1), nodes)

    def given(self, alignment: Alignment, revealed: Tensor) -> Self:
        return replace(self, forced=alignment.nodes.where(revealed, -1))
