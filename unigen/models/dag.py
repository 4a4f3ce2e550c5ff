"""The directed acyclic graph head (DA-Transformer)."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from unigen.config import Options, Positive
from unigen.losses.log_softmax import at_least_fp32
from unigen.losses.predictions import Graph
from unigen.model import Parts
from unigen.models.stretched import StretchedHead
from unigen.nn.layers import zeroed
from unigen.streams import Batch, Stream

BOUNDARIES = 2  # the first and the last vertex write nothing
FARTHEST = -20.0  # the prior score of any long step
FAINTEST = 1e-30  # a link that underflowed could leave a target without a path


class DagHead(StretchedHead):
    """Writes a token on each vertex of a canvas, and links the vertices into likely paths."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(StretchedHead.Config):
        slack: Positive = 3.0

    predicts = Graph.kind
    usual_loss: ClassVar[dict[str, Options]] = {"dag": {}}

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        width, self.mixtures = parts.size.width, parts.size.attention_heads
        self.pairing = nn.Linear(2 * width, 2 * width)
        self.gate = zeroed(nn.Linear(2 * width, self.mixtures))

    def fit(self, sample: Iterable[tuple[Tensor, Batch]]) -> None:
        super().fit(sample)
        shortest = self.canvas_size(1)
        self.config = replace(self.config, extra=self.config.extra + max(0, BOUNDARIES - shortest))

    def needed(self, target: Stream) -> Tensor:
        vertices: Tensor = target.lengths + BOUNDARIES
        return vertices

    def predict(self, **common: Any) -> Graph:
        return Graph(links=self.links(common["states"], common["lengths"]), **common)

    def links(self, states: Tensor, sizes: Tensor) -> Tensor:
        """(batch, vertices, vertices) the probability of each next vertex. The last has none."""
        assert self.stack is not None
        vertices = torch.arange(states.shape[1], device=states.device)
        features = torch.cat([states, self.stack.positions(vertices * self.pace).expand_as(states)], dim=2)
        queries, keys = (
            part.unflatten(2, (self.mixtures, -1)).transpose(1, 2)  # (batch, mixtures, vertices, width)
            for part in self.pairing(features).chunk(2, dim=2)
        )
        steps = vertices - vertices[:, None]
        allowed = (steps > 0) & (vertices < sizes[:, None, None])
        prior = torch.where(allowed, (steps * -self.pace).clamp(min=FARTHEST), -1e9)  # short steps, at first
        scores = at_least_fp32(queries @ keys.mT) * keys.shape[3] ** -0.5 + prior[:, None]
        gates = at_least_fp32(self.gate(features)).softmax(dim=2).mT[..., None]
        links: Tensor = (scores.softmax(dim=3) * gates).sum(dim=1)
        return links.clamp(min=FAINTEST) * allowed
