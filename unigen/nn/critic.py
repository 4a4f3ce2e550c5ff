"""A small convolutional classifier of sentences, through which a generator can be taught."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

WIDTH = 96


class Critic(nn.Module):
    def __init__(self, tokens: int, classes: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(tokens, WIDTH)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.window, self.output = nn.Linear(3 * WIDTH, WIDTH), nn.Linear(WIDTH, classes)

    def forward(self, ids: Tensor, shares: Tensor, real: Tensor) -> Tensor:
        """(batch, classes) logits. Each position is a mix of ids (batch, time, k), in these `shares`."""
        vectors = 4 * (self.embedding(ids) * shares[..., None]).sum(dim=2) * real[..., None]
        around = F.pad(vectors, (0, 0, 1, 1))
        features = F.relu(self.window(torch.cat([around[:, :-2], vectors, around[:, 2:]], dim=2)))
        logits: Tensor = self.output((features * real[..., None]).amax(dim=1)).float()
        return logits

    def lesson(self, ids: Tensor, real: Tensor, classes: Tensor) -> Tensor:
        """(batch,) its own loss on sentences (batch, time)."""
        return F.cross_entropy(self(ids[..., None], real[..., None].float(), real), classes, reduction="none")

    def verdict(self, ids: Tensor, shares: Tensor, real: Tensor) -> Tensor:
        """Logits whose gradient teaches a generator, and moves none of these weights."""
        fixed = {name: weight.detach() for name, weight in self.named_parameters()}
        logits: Tensor = torch.func.functional_call(self, fixed, (ids, shares, real))
        return logits
