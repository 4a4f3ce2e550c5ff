"""The head with a low-rank linear-chain CRF on its positions (NAT-CRF)."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from unigen.config import Count, Options
from unigen.errors import UserError
from unigen.losses.predictions import Chain
from unigen.model import Parts
from unigen.models.denoising import Corruption
from unigen.models.masked import MaskedHead
from unigen.nn.layers import zeroed


class LowRankTransitions(nn.Module):
    """A learnt score for each pair of neighbouring tokens."""

    def add_transitions(self, tokens: int, rank: int) -> None:
        self.leading, self.trailing = (nn.Embedding(tokens, rank) for _ in range(2))
        for table in (self.leading, self.trailing):
            nn.init.normal_(table.weight, std=rank**-0.5)

    def relate(self, states: Tensor, leading: Tensor) -> Tensor:
        return leading

    def transitions(self, states: Tensor, ids: Tensor) -> Tensor:
        """(batch, time - 1, K, K) for candidates (batch, time, K)."""
        scores: Tensor = self.relate(states, self.leading(ids[:, :-1])) @ self.trailing(ids[:, 1:]).mT
        return scores


class CrfHead(MaskedHead, LowRankTransitions):
    """Scores neighbouring tokens together."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(MaskedHead.Config):
        corruption: Corruption = "all"
        rank: Count = 32
        """Of the matrix of transitions between tokens."""
        candidates: Count = 64
        """Training normalises over this many tokens at each position."""
        dynamic: bool = False
        """A pair's score also depends on the two positions' states."""

        def __post_init__(self) -> None:
            super().__post_init__()
            if self.loss.keys() == {"ce"}:
                raise UserError("loss=ce alone would leave the transitions untrained; use loss=[crf,ce]")

    predicts = Chain.kind
    usual_loss: ClassVar[dict[str, Options]] = {"crf": {}, "ce": {"weight": 0.5}}

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        self.add_transitions(self.embedding.num_embeddings, config.rank)
        if config.dynamic:
            self.relation = zeroed(nn.Linear(2 * parts.size.width, config.rank**2))

    def relate(self, states: Tensor, leading: Tensor) -> Tensor:
        if not self.config.dynamic:
            return leading
        pairs, rank = torch.cat([states[:, :-1], states[:, 1:]], dim=2), self.config.rank
        related: Tensor = leading + leading @ self.relation(pairs).unflatten(2, (rank, rank)) / rank**0.5
        return related

    def predict(self, **fields: Any) -> Chain:
        own = {"transitions": self.transitions, "candidates": self.config.candidates}
        return Chain(**vars(super().predict(**fields)), **own)
