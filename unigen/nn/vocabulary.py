"""Token ids to vectors and back, through one shared matrix."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

BLOCKS = 32  # a vocabulary is padded so that its logits can be searched in this many equal blocks
SMALL_VOCABULARY = 1024  # up to here, searching in blocks costs more operators than it saves time
FORBIDDEN = -1e4  # a logit that never wins, and stays finite in half precision


class Embedding(nn.Embedding):
    def __init__(self, tokens: int, width: int) -> None:
        super().__init__(tokens, width)
        nn.init.normal_(self.weight, std=width**-0.5)

    def forward(self, ids: Tensor) -> Tensor:
        scale: float = self.embedding_dim**0.5
        return super().forward(ids) * scale


class OutputLayer(nn.Linear):
    """Logits from an embedding's matrix. A fixed bias rules out the ids that this layer may not write.

    Unless `tied`, the matrix is its own and the bias is saved, so that it can hold someone else's layer.
    """

    def __init__(self, embedding: Embedding, forbidden: Iterable[int], *, tied: bool = True) -> None:
        super().__init__(embedding.embedding_dim, embedding.num_embeddings, device="meta")
        self.weight = embedding.weight if tied else nn.Parameter(embedding.weight.detach().clone())
        bias = torch.zeros(embedding.num_embeddings)
        bias[list(forbidden)] = FORBIDDEN
        del self.bias
        self.register_buffer("bias", bias, persistent=not tied)

    def forward(self, states: Tensor, among: Tensor | None = None) -> Tensor:
        """Logits of every id, or of those in `among`: (words,) for all rows, or (batch, words)."""
        if among is None:
            return super().forward(states)
        logits = states @ torch.embedding(self.weight, among).transpose(-1, -2)
        return logits + self.bias[among].unsqueeze(-2)

    def adopt(self, weight: Tensor, bias: Tensor) -> None:
        """Take a layer that has the first of our ids. Those that are ruled out stay so."""
        with torch.no_grad():
            self.weight[: len(bias)] = weight
            self.bias[: len(bias)] = bias.where(self.bias[: len(bias)] > FORBIDDEN, FORBIDDEN)


def best_tokens(logits: Tensor, *, exact: bool = True) -> tuple[Tensor, Tensor]:
    """The likeliest id and its probability, for logits (..., vocabulary).

    Unless `exact`, the probability is normalised over only the winner's block and each other block's best.
    That is a little too high, ranks outputs about as well, and saves a pass over the vocabulary.
    """
    if logits.shape[-1] <= SMALL_VOCABULARY:
        return logits.argmax(dim=-1), logits.float().softmax(dim=-1).amax(dim=-1)
    # Engines vectorise a maximum but not an argmax, so find the best block first and then search only it.
    size = logits.shape[-1] // BLOCKS
    blocks = (logits.float().softmax(dim=-1) if exact else logits.float()).reshape(-1, size)
    peaks = blocks.amax(dim=1).reshape(-1, BLOCKS)  # (positions, BLOCKS)
    best = peaks.argmax(dim=1)
    winners = blocks.index_select(0, best + BLOCKS * torch.arange(best.shape[0], device=best.device))
    ids = best * size + winners.argmax(dim=1)
    if exact:
        probabilities = peaks.amax(dim=1)
    else:
        share = torch.cat([peaks, winners], dim=1).softmax(dim=1).amax(dim=1)  # counts the winner twice
        probabilities = (share / (1 - share)).clamp(max=1)
    return ids.reshape(logits.shape[:-1]), probabilities.reshape(logits.shape[:-1])


def best_listed(
    output: Callable[[Tensor, Tensor], Tensor],
    states: Tensor,  # (batch, time, width)
    common: Tensor,  # (words,) ids
    own: Tensor,  # (batch, words) ids, none of them common
) -> tuple[Tensor, Tensor]:
    """The likeliest id of a row's shortlist, and about its probability within that list."""
    shared, further = output(states, common).float(), output(states, own).float()
    places, share = best_tokens(shared, exact=False)
    peak = shared.gather(2, places[..., None])
    rival, place = further.max(dim=2)
    ids = torch.where(rival > peak[..., 0], own.gather(1, place), common[places])
    masses = torch.cat([peak - share.log()[..., None], further], dim=2).softmax(dim=2)  # common words first
    return ids, torch.maximum(masses[..., 0] * share, masses[..., 1:].amax(dim=2))
