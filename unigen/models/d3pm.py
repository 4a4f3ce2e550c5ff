"""Categorical diffusion in discrete time (D3PM)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from msgspec import Meta
from torch import Tensor, nn

from unigen.config import NonNegative
from unigen.losses.log_softmax import at_least_fp32
from unigen.model import Head, Lesson, Loss, Parts
from unigen.models.diffusion import Clock, Diffusing
from unigen.models.tokens import TokenHead
from unigen.nn.encoder import Memory
from unigen.nn.layers import within
from unigen.nn.noise import Noise
from unigen.nn.transformer import Context
from unigen.streams import Batch, Stream

CERTAIN = 60.0  # the logit that stands for an infinite one
TINY = 1e-30


class D3pmHead(TokenHead, Diffusing):
    """At time t each token has been replaced, with probability t, by a random token or by a mask."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        noise: Literal["uniform", "absorbing"] = "uniform"
        """What replaces a token: a random one, or a mask."""
        steps: Annotated[int, Meta(ge=1, le=100_000)] = 1000
        """Of the chain whose bound is the loss."""
        cross_entropy: NonNegative = 1.0
        """The weight of the clean token's cross-entropy, beside the bound."""

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        self.clock = Clock(parts.size.width)
        fillers = [self.codec.mask] if config.noise == "absorbing" else self.codec.ordinary
        self.fillers = nn.Buffer(torch.tensor(fillers), persistent=False)
        chances = torch.zeros(self.embedding.num_embeddings).index_fill(0, self.fillers, 1 / len(fillers))
        self.chances = nn.Buffer(chances, persistent=False)  # of each token, as a replacement

    def logits(
        self, tokens: Tensor, lengths: Tensor, times: Tensor, places: Tensor, condition: Sequence[Tensor]
    ) -> Tensor:
        """(places, vocabulary) of the clean token given the noisy ones, at flat indices into the canvas.

        The chain says how much likelier a token is for being the one that shows, so the network need not.
        """
        inputs = self.embedding(tokens) + self.clock(times)
        visible = within(lengths.clamp(min=1), tokens.shape[1])[:, None]
        states = self.run(inputs, visible, Context.of(condition)).flatten(0, 1).index_select(0, places)
        shown = tokens.flatten().index_select(0, places)[:, None]
        time = times[:, None].expand_as(tokens).flatten().index_select(0, places)[:, None]
        favour = (1 + (1 - time) / (time * self.chances[shown] + TINY)).log().clamp(max=CERTAIN)
        return at_least_fp32(self.output(states)).scatter_add(1, shown, favour)

    def _corrupt(self, gold: Tensor, noise: Noise) -> tuple[Tensor, Tensor]:
        """Noisy tokens, and each row's time."""
        times = ((noise.uniform(1)[:, 0] * self.config.steps).floor() + 1) / self.config.steps
        fillers = self.fillers[(noise.uniform(gold.shape[1]).double() * len(self.fillers)).long()]
        return gold.where(noise.uniform(gold.shape[1]) >= times[:, None], fillers), times

    def _back(self, clean: Tensor, shown: Tensor, time: Tensor) -> Tensor:
        """(n, vocabulary) the token one step earlier, for a distribution over the clean one."""
        before = (time - 1 / self.config.steps).clamp(min=0)
        stays, chance = (1 - time) / (1 - before), self.chances[shown]
        # Dividing by q(shown | clean) turns a posterior into the weights of the forward chain.
        kept = clean.gather(1, shown) / (1 - time + time * chance + TINY)
        others, scale = clean.scatter(1, shown, 0.0), (chance > 0) / (time * chance).where(chance > 0, 1)
        noised = before * (kept + scale * others.sum(dim=1, keepdim=True))
        moves = (1 - stays) * chance  # every factor is (n, 1) until here, to spare passes over the vocabulary
        earlier: Tensor = (others * ((1 - before) * scale * moves)).addcmul_(noised * moves, self.chances)
        return earlier.scatter_(1, shown, ((1 - before) * kept + noised * chance) * (moves + stays))

    def _terms(self, memory: Memory, target: Stream, noise: Noise) -> tuple[Tensor, Tensor]:
        """Each row's bound from one step of the chain, and its cross-entropy."""
        gold, (tokens, times) = target.values, self._corrupt(target.values, noise)
        rows, columns = within(target.lengths, gold.shape[1]).nonzero().unbind(1)
        places = rows * gold.shape[1] + columns
        logs = self.logits(tokens, target.lengths, times, places, self.condition(memory)).log_softmax(dim=1)
        clean, shown, time = gold[rows, columns, None], tokens[rows, columns, None], times[rows, None]
        with torch.no_grad():
            true = self._back(torch.zeros_like(logs).scatter_(1, clean, 1.0), shown, time)
        own = self._back(logs.exp(), shown, time)
        divergences = (true * ((true + TINY) / (own + TINY)).log()).sum(dim=1) * self.config.steps
        terms = torch.stack([divergences, -logs.gather(1, clean)[:, 0]], dim=1)
        bounds, entropies = terms.new_zeros(len(gold), 2).index_add(0, rows, terms).unbind(1)
        return bounds, entropies

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        bounds, entropies = self._terms(memory, batch[self.config.stream], lesson.noise)
        return Loss((bounds + self.config.cross_entropy * entropies).sum())

    def bound(self, memory: Memory, batch: Batch, lesson: Lesson) -> Tensor:
        return self._terms(memory, batch[self.config.stream], lesson.noise)[0]

    def noised(self, target: Stream, noise: Noise, table: Tensor) -> Tensor:
        return torch.embedding(table, self._corrupt(target.values, noise)[0])
